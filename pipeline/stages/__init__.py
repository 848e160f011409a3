"""The cached steps from a collection to a fitted model: Scan, Extract, Codebook, Quantise and Fit."""
