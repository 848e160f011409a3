"""Other tools' label files. Each tool has a module with a `NAME`, `recognises` and `read`."""
