"""The errors that users can act on, and the limits on input. Any other exception is a bug and keeps its traceback."""

from collections.abc import Sequence

# Each limit lies well above real use.
MAX_PIXELS = 8192 * 8192
MAX_HOURS = 24
MAX_TEXT_MEGABYTES = 100
MAX_VIDEOS = 500_000
MAX_CLASSES = 1000
SHORTEST_WINDOW = 0.25  # seconds

_NAMED_AT_MOST = 10


class PipelineError(Exception):
    """Its message is one line that names the file, the cause and the fix."""


class PipelineWarning(UserWarning):
    """What a task would print as a warning, for callers of the Python interface."""


class BusyError(PipelineError):
    """Another run holds what this one needs."""


class UnreadableVideoError(PipelineError):
    """A verdict on a file's content: the same bytes would fail again."""


class WorkerLostError(PipelineError):
    """A call crashed or outlasted its limit. The machine may be to blame, so this is never cached."""


class DamagedCacheError(PipelineError):
    """A cached file is gone or fails its checksum, and has to be made again."""


def name_some(items: Sequence[object]) -> str:
    """The first few items, short enough for a one-line message."""
    named = ", ".join(map(str, items[:_NAMED_AT_MOST]))
    unnamed = len(items) - _NAMED_AT_MOST
    return f"{named} and {unnamed} more" if unnamed > 0 else named
