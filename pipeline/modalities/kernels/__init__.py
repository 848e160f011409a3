"""Compiled inner loops. Volumes are ordered (time, y, x)."""
