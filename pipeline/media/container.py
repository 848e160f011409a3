"""Opening a media file safely and choosing its streams."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import av
from av.container import InputContainer

from pipeline.errors import MAX_HOURS, MAX_PIXELS, UnreadableVideoError


@dataclass(frozen=True)
class Media:
    """An open file and the streams that stand for its picture and its sound."""

    container: InputContainer
    picture: av.VideoStream | None
    sound: av.AudioStream | None

    @property
    def timestamps_may_jump(self) -> bool:
        """Broadcast formats restart their clock at will, so their stated duration is a guess."""
        return bool(self.container.format.flags & cast(int, av.format.Flags.ts_discont.value))

    @property
    def stated_seconds(self) -> float:
        """At least this long. Some formats count their duration from time zero, not from a late start."""
        duration, start = max(self.container.duration or 0, 0), self.container.start_time or 0
        return (duration - start if 0 < start < duration else duration) / av.time_base

    @property
    def pixels(self) -> int:
        return self.picture.width * self.picture.height if self.picture else 0


@contextmanager
def open_media(path: Path) -> Iterator[Media]:
    """Raises `OSError` when the file cannot be read and `UnreadableVideoError` when its content is at fault."""
    # FFmpeg gets a nameless file and no protocols: a name can never be taken for an address or a pattern,
    # and a playlist cannot make it open anything else.
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            raise UnreadableVideoError("the file is empty")
        options = {"protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
        try:
            container = av.open(_NamelessFile(file), "r", options=options, metadata_errors="replace")
        except MemoryError:
            raise
        except av.FFmpegError as error:
            raise UnreadableVideoError(f"not a video, or damaged beyond use ({error.strerror})") from error
        with container:
            yield _choose_streams(container)


def check_duration(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableVideoError(f"longer than the limit of {MAX_HOURS} hours; cut it into parts")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableVideoError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels; scale it down")


def _choose_streams(container: InputContainer) -> Media:
    cover_art = av.stream.Disposition.attached_pic
    pictures = [s for s in container.streams.video if s.codec_context and not s.disposition & cover_art]
    sounds = [s for s in container.streams.audio if s.codec_context]
    picture = max(pictures, key=lambda stream: stream.width * stream.height, default=None)
    media = Media(container, picture, next(iter(sounds), None))
    if not pictures and not sounds:
        raise UnreadableVideoError("it has no picture or sound in a known format")
    if picture:
        check_size(picture.width, picture.height)
    if not media.timestamps_may_jump:
        check_duration(media.stated_seconds)
    return media


class _NamelessFile:
    """Raises a fault of the disk once, which PyAV passes on, and then ends: FFmpeg would try again for ever."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell

    def read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except (OSError, MemoryError):
            self._file = io.BytesIO()
            raise

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, OverflowError, ValueError) as error:
            if not isinstance(error, OSError) or error.errno == errno.EINVAL:
                return -1  # a damaged index asked for an impossible place, which is no fault of the disk
            self._file = io.BytesIO()
            raise
