"""Sizes past which input is refused. Each lies well above real use."""

MAX_PIXELS = 8192 * 8192
MAX_HOURS = 24
MAX_TEXT_MEGABYTES = 100
MAX_VIDEOS = 500_000
MAX_CLASSES = 1000
SHORTEST_WINDOW = 0.25  # seconds
