"""Streaming decoding: a file goes in, upright pictures and mono sound come out."""
