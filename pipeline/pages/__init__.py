"""Self-contained HTML pages: no scripts, no requests, and charts in SVG and CSS."""
