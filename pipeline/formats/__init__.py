"""The files that users keep, and their migrations from earlier formats."""
