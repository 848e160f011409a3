"""Opening a media file safely and choosing its streams."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from pipeline.errors import MAX_HOURS, MAX_PIXELS, UnreadableVideoError

_READ_FAILURES_IN_A_ROW = 20
_PROBED_PACKETS = 30_000  # about ten minutes of sound
_USUAL_FRAME_RATE = 25
_AUDIBLE = 1e-3  # of full scale, from peak to peak


@dataclass(frozen=True)
class Media:
    """An open file and the streams that stand for its picture and its sound."""

    container: InputContainer
    picture: av.VideoStream | None
    sound: av.AudioStream | None
    first_timestamp: float | None  # in seconds; a bare stream has none

    @property
    def origin(self) -> float:
        return self.first_timestamp or 0.0

    @property
    def streams(self) -> list[Any]:
        """The picture first."""
        return [stream for stream in (self.picture, self.sound) if stream]

    @cached_property
    def frame_seconds(self) -> float:
        return 1 / float((self.picture and self.picture.guessed_rate) or _USUAL_FRAME_RATE)

    @property
    def timestamps_may_jump(self) -> bool:
        """Broadcast formats restart their clock at will, so their stated duration is a guess."""
        return bool(self.container.format.flags & cast(int, av.format.Flags.ts_discont.value))

    @property
    def stated_seconds(self) -> float:
        """At least this long. Some formats count their duration from time zero, not from a late start."""
        duration = max(self.container.duration or 0, 0) / av.time_base
        return duration - self.origin if 0 < self.origin < duration else duration

    @property
    def pixels(self) -> int:
        return self.picture.cctx.width * self.picture.cctx.height if self.picture else 0


@contextmanager
def open_media(path: Path) -> Iterator[Media]:
    """Raises `OSError` when the file cannot be read and `UnreadableVideoError` when its content is at fault."""
    with _open(path) as container:
        pictures, sounds = _candidates(container)
        if not pictures and not sounds:
            raise UnreadableVideoError("it has no picture or sound in a known format")
        media = Media(container, _choose(path, pictures), _choose(path, sounds), _first_timestamp(path, container))
        if media.picture:
            check_size(media.picture.cctx.width, media.picture.cctx.height)
        if not media.timestamps_may_jump:
            check_duration(media.stated_seconds)
        yield media


def check_duration(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise UnreadableVideoError(f"longer than the limit of {MAX_HOURS} hours; cut it into parts")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableVideoError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels; scale it down")


def read_packets(container: InputContainer, streams: list[Any]) -> Iterator[av.Packet | None]:
    """The streams' packets, and `None` for each place that cannot be read."""
    failures = 0
    while streams and failures < _READ_FAILURES_IN_A_ROW:
        try:
            for packet in container.demux(streams):
                if packet.size:
                    failures = 0
                    yield packet
            return
        except IndexError:
            return  # PyAV's, after the last packet, when damage has passed for a new stream
        except MemoryError:
            raise
        except av.FFmpegError:
            failures += 1
            yield None


def decode_packet(stream: Any, packet: av.Packet | None) -> list[Any] | None:
    """Its frames, or `None` if it is damaged. No packet drains the decoder."""
    try:
        return stream.decode(packet)
    except MemoryError:
        raise
    except av.FFmpegError:
        return None


@contextmanager
def _open(path: Path) -> Iterator[InputContainer]:
    # FFmpeg gets a nameless file and no protocols: a name can never be taken for an address or a pattern,
    # and a playlist cannot make it open anything else.
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size == 0:
            raise UnreadableVideoError("the file is empty")
        try:
            container = av.open(
                _NamelessFile(file), "r", options={"protocol_whitelist": "none", "max_pixels": MAX_PIXELS}
            )
        except MemoryError:
            raise
        except av.FFmpegError as error:
            raise UnreadableVideoError(f"not a video, or damaged beyond use ({error.strerror})") from error
        with container:
            yield container


def _first_timestamp(path: Path, container: InputContainer) -> float | None:
    if container.start_time is not None:
        return container.start_time / av.time_base
    with _open(path) as again:  # FFmpeg's probe ends too soon to find it in Matroska at a low frame rate
        packet = next(filter(None, read_packets(again, list(again.streams))), None)
        return None if packet is None or packet.pts is None else float(packet.pts * packet.time_base)


def _candidates(container: InputContainer) -> tuple[list[av.VideoStream], list[av.AudioStream]]:
    """Best first: default tracks, then larger pictures."""
    pictures = [s for s in container.streams.video if s.cctx and not s.disposition & Disposition.attached_pic]
    sounds = [s for s in container.streams.audio if s.cctx]
    pictures.sort(
        key=lambda stream: (not stream.disposition & Disposition.default, -stream.cctx.width * stream.cctx.height)
    )
    sounds.sort(key=lambda stream: not stream.disposition & Disposition.default)
    return pictures, sounds


def _choose[Stream: (av.VideoStream, av.AudioStream)](path: Path, streams: list[Stream]) -> Stream | None:
    if len(streams) < 2:
        return next(iter(streams), None)
    return next((stream for stream in streams if _has_content(path, stream.index)), streams[0])


def _has_content(path: Path, index: int) -> bool:
    """Whether a picture stream has a second frame, or a sound stream is heard. It reads only that far."""
    with _open(path) as container:
        stream = container.streams[index]
        packets = (packet for packet in read_packets(container, [stream]) if packet)
        if stream.type == "video":
            return len(list(islice(packets, 2))) == 2
        frames = (frame for packet in islice(packets, _PROBED_PACKETS) for frame in decode_packet(stream, packet) or ())
        return any(map(_is_audible, frames))


def _is_audible(frame: av.AudioFrame) -> bool:
    samples = frame.to_ndarray()
    full_scale = 1 if samples.dtype.kind == "f" else 2 ** (frame.format.bits - 1)
    return bool(samples.size) and float(samples.max()) - float(samples.min()) > _AUDIBLE * full_scale


class _NamelessFile:
    """Raises a fault of the disk once, which PyAV passes on, and then ends: FFmpeg would try again for ever."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.tell = file, file.tell

    def read(self, size: int) -> bytes:
        try:
            return self._file.read(size)
        except OSError, MemoryError:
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
