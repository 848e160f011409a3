"""Cutting a span out of a video, as an MP4 file that ordinary players and browsers play."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np

from pipeline.errors import UnreadableVideoError
from pipeline.media.clock import Clock
from pipeline.media.container import Media, decode_packet, open_media, read_packets
from pipeline.media.picture import UPRIGHT, Picture
from pipeline.media.tracks import can_mix, display_matrix, first_channel

NEAR_ENOUGH = 0.25  # seconds between a span's start and a key frame from which it may be copied
_COPIED = {"h264", "hevc", "aac", "mp3float"}
_RUN_UP = 1.0  # seconds read before and after, since streams are stored out of step and frames out of order
_SAMPLE_RATE = 48_000
_MILLISECOND = Fraction(1, 1000)


class _Timed(NamedTuple):
    packet: av.Packet
    time: float  # when it is shown
    offset: float  # from its stream's timestamps to such times


def cut(path: Path, start: float, end: float, file: BinaryIO, *, short_side: int | None = None) -> None:
    """It is copied where that is exact enough. With a `short_side`, it is a preview: always H.264, and no larger."""
    if short_side is None:
        with suppress(av.FFmpegError), _cutting(path, start, end, file) as (media, first, packets, output):
            if _can_copy(media, first, start):  # MP4 may yet refuse its timestamps
                return _copy(media, packets, first.time if media.picture else start, end, output)
    with _cutting(path, start, end, file) as (media, _, packets, output):
        return _encode(media, packets, start, end, output, short_side)


@contextmanager
def _cutting(
    path: Path, start: float, end: float, file: BinaryIO
) -> Iterator[tuple[Media, _Timed, Iterator[_Timed], Any]]:
    file.seek(0)
    file.truncate()
    with open_media(path) as media, av.open(file, "w", format="mp4") as output:
        packets = _packets(media, start, end)
        if (first := next(packets, None)) is None:
            raise UnreadableVideoError(f"nothing could be read from {start:g} to {end:g} seconds")
        yield media, first, chain([first], packets), output


def _packets(media: Media, start: float, end: float) -> Iterator[_Timed]:
    """From the last key frame that is not after the start, or is nearly at it, to a little after the end."""
    streams: list[Any] = [stream for stream in (media.picture, media.sound) if stream]
    clocks = {stream: Clock(media) for stream in streams}
    # Where timestamps jump, only reading from the top tells the time.
    if not media.timestamps_may_jump and media.container.start_time is not None and start > 2 * _RUN_UP:
        with suppress(av.FFmpegError):
            media.container.seek(media.container.start_time + int((start - _RUN_UP) * av.time_base))
            for clock in clocks.values():
                clock.end = start
    held: list[_Timed] = []
    has_started, ended = False, set()
    for packet in filter(None, read_packets(media.container, streams)):
        stream, unit = packet.stream, float(packet.time_base or 0)
        clock, stamp = clocks[stream], packet.dts if packet.dts is not None else packet.pts
        time = clock.place(None if stamp is None else stamp * unit, (packet.duration or 0) * unit)
        timed = _Timed(packet, time if packet.pts is None else packet.pts * unit + clock.offset, clock.offset)
        if not has_started and stream is streams[0]:
            if packet.is_keyframe and timed.time <= start + (NEAR_ENOUGH if media.picture else -NEAR_ENOUGH):
                sounds = [own for own in held if own.packet.stream is not stream and own.time > timed.time - _RUN_UP]
                held = [timed, *sounds]
                continue
            if has_started := time > start + NEAR_ENOUGH:
                yield from held
        if not has_started:
            held.append(timed)
        elif time < end + _RUN_UP:
            yield timed
        else:
            ended.add(stream)
            if len(ended) == len(streams) or time > end + 10 * _RUN_UP:
                return
    yield from () if has_started else held


def _can_copy(media: Media, first: _Timed, start: float) -> bool:
    codecs = {stream.cctx.name for stream in (media.picture, media.sound) if stream}
    if not codecs <= _COPIED or media.timestamps_may_jump or "avi" in media.container.format.name:
        return False
    is_near = first.packet.is_keyframe and first.packet.pts is not None and abs(first.time - start) <= NEAR_ENOUGH
    return not media.picture or (first.packet.stream is media.picture and is_near)


def _copy(media: Media, packets: Iterator[_Timed], start: float, end: float, output: Any) -> None:
    copies: dict[Any, Any] = {own: output.add_stream_from_template(own) for own in (media.picture, media.sound) if own}
    for own, copy in copies.items():
        if own.cctx.name == "hevc":
            copy.cctx.codec_tag = "hvc1"  # Apple's players know no other
    late: list[av.Packet] = []  # shown after the end, but needed if an earlier frame is stored after them
    for packet, time, offset in packets:
        if time < start or packet.pts is None or (time >= end and packet.stream is not media.picture):
            continue
        is_picture, shift = packet.stream is media.picture, round((start - offset) / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, None if packet.dts is None else packet.dts - shift
        packet.stream = copies[packet.stream]
        if not is_picture:
            output.mux(packet)
            continue
        late.append(packet)
        if time < end:
            output.mux(late)
            late = []


def _encode(media: Media, packets: Iterator[_Timed], start: float, end: float, output: Any, side: int | None) -> None:
    writers: dict[Any, _PictureWriter | _SoundWriter] = {}
    if media.picture:
        writers[media.picture] = _PictureWriter(output, media.picture, end - start, side)
    if media.sound:
        writers[media.sound] = _SoundWriter(output, end - start)
    encoded: list[av.Packet] = []
    offsets, times = dict.fromkeys(writers, 0.0), dict[Any, float]()

    def play(stream: Any, packet: av.Packet | None) -> None:
        for frame in decode_packet(stream, packet) or ():
            stamp = frame.best_effort_timestamp if stream is media.picture else frame.pts
            time = times[stream] if stamp is None else stamp * stream.time_base + offsets[stream]
            times[stream] = time + writers[stream].seconds_of(frame)
            encoded.extend(writers[stream].add(frame, time - start))
        if all(writer.has_begun for writer in writers.values()):  # the header needs the picture's size
            output.mux(encoded)
            encoded.clear()

    for packet, time, offset in packets:
        offsets[packet.stream] = offset
        times.setdefault(packet.stream, time)
        play(packet.stream, packet)
    for stream, writer in writers.items():
        play(stream, None)
        encoded.extend(writer.finish())
    output.mux(encoded)
    if not any(writer.has_written for writer in writers.values()):
        raise UnreadableVideoError(f"nothing could be decoded from {start:g} to {end:g} seconds")


class _PictureWriter:
    """Upright, with square pixels and ordinary levels, as a player would show the original."""

    def __init__(self, output: Any, source: av.VideoStream, seconds: float, short_side: int | None) -> None:
        quality = {"preset": "ultrafast", "crf": "26"} if short_side else {"preset": "veryfast", "crf": "20"}
        self._frame_seconds = 1 / float(source.guessed_rate or 25)
        self._stream = output.add_stream("libx264", source.guessed_rate or 25, quality | {"threads": "1"})
        self._stream.cctx.time_base = _MILLISECOND
        self._aspect, self._matrix = float(source.sample_aspect_ratio or 1), UPRIGHT
        self._seconds, self._short_side = seconds, short_side
        self._held: Picture | None = None
        self._last_tick = -1

    @property
    def has_written(self) -> bool:
        return self._last_tick >= 0

    has_begun = has_written  # its first picture gives the stream a size

    def seconds_of(self, frame: av.VideoFrame) -> float:
        return self._frame_seconds

    def add(self, frame: av.VideoFrame, time: float) -> list[av.Packet]:
        """The frame that is up at the start may have appeared long before it."""
        self._matrix = display_matrix(frame) or self._matrix
        before, self._held = self._held, Picture(frame, time, self._aspect, self._matrix)
        return self._write(before) if before and time > self._frame_seconds / 2 else []

    def finish(self) -> list[av.Packet]:
        return (self._write(self._held) + self._stream.encode(None)) if self._held else []

    def _write(self, picture: Picture) -> list[av.Packet]:
        tick, stream = max(0, round(1000 * picture.since)), self._stream
        if tick <= self._last_tick or picture.since > self._seconds - self._frame_seconds / 2:
            return []
        frame = picture.frame
        side = min(self._short_side or frame.height, frame.height, round(frame.width * self._aspect))
        if not picture.is_plain:
            frame = av.VideoFrame.from_ndarray(picture.rgb(side), "rgb24")
        if not self.has_begun:
            scale = side / min(frame.width, frame.height)
            stream.cctx.width, stream.cctx.height = (
                2 * max(1, round(scale * own / 2)) for own in (frame.width, frame.height)
            )
            stream.cctx.colorspace = stream.cctx.color_primaries = stream.cctx.color_trc = 1
        colours = {"src_color_range": frame.color_range, "dst_color_range": "MPEG", "dst_colorspace": "ITU709"}
        frame = frame.reformat(stream.cctx.width, stream.cctx.height, "yuv420p", threads=1, **colours)  # type: ignore[arg-type]
        frame.pts, frame.time_base, frame.pict_type = tick, _MILLISECOND, av.video.frame.PictureType.NONE
        self._last_tick = tick
        return stream.encode(frame)


class _SoundWriter:
    has_begun = True

    def __init__(self, output: Any, seconds: float) -> None:
        self._stream = output.add_stream("aac", _SAMPLE_RATE, layout="stereo")
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._length, self._written = round(seconds * _SAMPLE_RATE), 0

    @property
    def has_written(self) -> bool:
        return self._written > 0

    def seconds_of(self, frame: av.AudioFrame) -> float:
        return frame.samples / frame.sample_rate

    def add(self, frame: av.AudioFrame, time: float) -> list[av.Packet]:
        frame = frame if can_mix(frame.layout.name) else first_channel(frame)
        frame.pts, kind = None, (frame.format.name, frame.layout.name, frame.sample_rate)
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
        parts = [part.to_ndarray() for part in self._resamplers[kind].resample(frame)]
        samples = np.hstack([np.zeros((2, 0), np.float32), *parts])
        early = self._written - min(round(time * _SAMPLE_RATE), self._length)
        if not self._written or abs(early) > NEAR_ENOUGH * _SAMPLE_RATE:  # less is the rounding of timestamps
            samples = np.pad(samples, ((0, 0), (max(-early, 0), 0)))[:, max(early, 0) :]
        samples = np.ascontiguousarray(samples[:, : self._length - self._written], np.float32)
        if not samples.size:
            return []
        whole = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        whole.sample_rate, whole.pts, whole.time_base = _SAMPLE_RATE, self._written, Fraction(1, _SAMPLE_RATE)
        self._written += whole.samples
        return self._stream.encode(whole)

    def finish(self) -> list[av.Packet]:
        return self._stream.encode(None) if self.has_written else []
