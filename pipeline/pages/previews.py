"""Short copies that a report plays in place of videos in formats that browsers lack."""

import io
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import closing, suppress
from pathlib import Path
from time import monotonic

from pipeline.collection.clips import Clip
from pipeline.errors import UnreadableVideoError, WorkerLostError
from pipeline.execution.progress import QUIET_SECONDS
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Workers
from pipeline.stages.describing import is_unchanged
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.lookup import is_file

_SECONDS = 6  # of each, at most
_MOST_PREVIEWS = 250
_SECONDS_OF_WORK = 20.0  # an HD clip takes seconds, and results must not wait for hundreds of them
_SIDE, _TIME_LIMIT = 240, 60
_PLAYED = {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".ogv", ".wav", ".mp3", ".m4a", ".aac", ".flac", ".ogg", ".opus"}


class Previews:
    """Those of a report, or of all its further pages. The first cards come first, while the allowances last."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._names, self._seconds_left = workers, set[str](), _SECONDS_OF_WORK

    def name_of(self, clip: Clip) -> str:
        """Empty if a browser is likely to play the original, or if there is no room for another."""
        if not clip.path.suffix or clip.path.suffix.lower() in _PLAYED:
            return ""
        name = f"{key_of(clip.key, _SECONDS, _SIDE)}.mp4"
        if len(self._names) < _MOST_PREVIEWS:
            self._names.add(name)
        return name if name in self._names else ""

    def write(self, clips: Mapping[str, Clip], folder: Path, earlier: Path) -> None:
        """Those of an `earlier` run are used again. Where one is not made, the page names the original instead."""
        calls = {}
        with write_errors(folder):
            folder.mkdir(exist_ok=True)
            for name, clip in clips.items():
                if is_file(folder / name):  # another page has it too
                    continue
                if is_file(earlier / name):
                    (earlier / name).copy(folder / name)
                elif self._seconds_left > 0:
                    calls[name] = Call((clip,), seconds=_TIME_LIMIT)
        deadline = monotonic() + self._seconds_left
        with closing(self._workers.map("Previews", cut_preview, calls, quiet_seconds=QUIET_SECONDS)) as finished:
            for name, future in finished:
                with write_errors(folder):
                    if content := _content_of(future):
                        (folder / name).write_bytes(content)
                self._seconds_left = deadline - monotonic()
                if self._seconds_left <= 0:
                    break


def cut_preview(clip: Clip) -> bytes:
    from pipeline.media.container import open_media
    from pipeline.media.cutting import cut

    if not is_unchanged(clip.video):  # a camera that counts from 1 again gives an old name to another video
        return b""
    with open_media(clip.path) as media:
        start, end = clip.span or (0, media.stated_seconds or _SECONDS)
    cut(clip.path, start, min(end, start + _SECONDS), buffer := io.BytesIO(), short_side=_SIDE)
    return buffer.getvalue()


def _content_of(preview: Future[bytes]) -> bytes:
    with suppress(UnreadableVideoError, WorkerLostError, OSError):
        return preview.result()
    return b""
