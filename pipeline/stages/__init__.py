"""The cached steps from files to a model. Each does only what the cache lacks, and returns a typed result."""
