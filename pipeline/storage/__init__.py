"""Bytes alone: atomic files, archives, text, the cache and the results folder."""
