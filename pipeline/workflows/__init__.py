"""One module for each thing that a user asks for. Each calls its stages in order, top to bottom."""
