"""The errors that users can act on, and the limits on input. Any other exception is a bug and keeps its traceback."""

import os
import traceback
from collections.abc import Sequence
from pathlib import Path

# Each limit lies well above real use.
MAX_PIXELS = 8192 * 8192
MAX_HOURS = 24
MAX_TEXT_MEGABYTES = 100
MAX_VIDEOS = 1_000_000
MAX_CLASSES = 1000
MAX_CLIPS_TO_LABEL = 100_000
SHORTEST_WINDOW = 0.25  # seconds

MISSING = "the file is missing"
NOT_ITS_FAULT = "the file may well be fine, but"
OUT_OF_MEMORY = "memory ran out; free some, or lower --jobs"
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


def explain(error: BaseException) -> str:
    """Why a video is skipped. Only a fault in its own bytes is put down to it. A fault that stops the run is raised."""
    if isinstance(error, UnreadableVideoError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return MISSING
    if isinstance(error, WorkerLostError):
        return f"{NOT_ITS_FAULT} {error}"
    if isinstance(error, PipelineError):
        raise error
    if isinstance(error, ImportError):
        raise PipelineError(f"a library cannot be loaded ({error}); install video-rtm again") from error
    if isinstance(error, MemoryError):
        return f"{NOT_ITS_FAULT} {OUT_OF_MEMORY}"
    if isinstance(error, OSError) and type(error).__module__ == "builtins":  # PyAV has errors of this kind too
        return f"{NOT_ITS_FAULT} it cannot be read ({error.strerror})"
    return f"{NOT_ITS_FAULT} this program or one of its libraries failed on it ({error!r})"


def cause_of(error: Exception) -> str:
    """Of a step that the run can do without. A bug's traceback is printed."""
    if isinstance(error, MemoryError):
        return OUT_OF_MEMORY
    if not isinstance(error, PipelineError | OSError):
        traceback.print_exception(error)
        return repr(error)
    return forbidden_folder(error) or str(error)


def forbidden_folder(error: Exception) -> str:
    """The system names the file that was wanted, though the cause may be a folder further up."""
    if isinstance(error, PermissionError) and isinstance(error.filename, str):
        path = Path(os.path.realpath(error.filename))
        for folder in reversed([path, *path.parents]):
            if folder.is_dir() and not os.access(folder, os.X_OK | os.R_OK * (folder == path)):
                return f"{folder}: this account may not enter that folder ({error.strerror})"
    return ""


def name_some(items: Sequence[object], most: int = _NAMED_AT_MOST) -> str:
    """The first few items, short enough for a one-line message."""
    named = ", ".join(map(str, items[:most]))
    unnamed = len(items) - most
    return f"{named} and {unnamed} more" if unnamed > 0 else named
