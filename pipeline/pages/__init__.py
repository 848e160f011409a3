"""The reports, which have no scripts and make no requests, and the labelling page."""
