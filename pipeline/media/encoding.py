"""Encoding a span anew, as H.264 and AAC."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
import numpy as np
from av.filter import Graph
from av.video.frame import PictureType

from pipeline.media.clock import Clock, TimedPacket
from pipeline.media.container import Media, decode_packet
from pipeline.media.levels import is_hdr
from pipeline.media.picture import UPRIGHT, Picture
from pipeline.media.tracks import can_mix, display_matrix, first_channel

_SAMPLE_RATE = 48_000
_MILLISECOND = Fraction(1, 1000)
SLIVER = 0.005  # seconds. A frame that is in the span for less is there by rounding.
_IN_SYNC = 0.04  # seconds by which sound may be out. Less goes unnoticed, and may be the jitter of timestamps.
_BT_709, _UNSPECIFIED = 1, 2  # of ITU-T H.273
_LARGE_PIXELS = 4_000_000  # beyond it, each frame that the encoder looks ahead takes tens of megabytes
_HD_WIDTH, _SD_HEIGHT = 1280, 576


def encode_span(
    media: Media,
    packets: Iterator[TimedPacket],
    start: float,
    end: float,
    output: Any,
    *,
    first_frame_by: float,
    short_side: int | None,
) -> bool:
    """Gives up if the packets' first frame comes too late, and tells whether it wrote the clip."""
    writers: dict[Any, Any] = {}
    if media.picture:
        writers[media.picture] = _PictureWriter(output, media.picture, end - start, short_side)
    if media.sound:
        writers[media.sound] = _SoundWriter(output, end - start)
    encoded: list[av.Packet] = []
    is_found = first_frame_by >= end  # whatever there is will do
    for stream, frame, time in _frames(media, packets):
        if not is_found and stream is media.streams[0] and not (is_found := time <= first_frame_by):
            return False
        encoded += writers[stream].add(frame, time - start)
        if writers[media.streams[0]].has_written:  # the header needs the picture's size
            output.mux(encoded)
            encoded.clear()
    if not is_found:
        return False
    output.mux(encoded + [packet for writer in writers.values() for packet in writer.finish()])
    return any(writer.has_written for writer in writers.values())


def _frames(media: Media, packets: Iterator[TimedPacket]) -> Iterator[tuple[Any, Any, float]]:
    """Each with its stream, and the time that `decode` gives it."""
    clocks: dict[Any, Clock] = {}

    def play(stream: Any, packet: av.Packet | None) -> Iterator[tuple[Any, Any, float]]:
        for frame in decode_packet(stream, packet) or ():
            if stream is media.picture:
                ticks, seconds = frame.best_effort_timestamp, media.frame_seconds
            else:
                ticks, seconds = frame.pts, frame.samples / frame.sample_rate
            yield (
                stream,
                frame,
                clocks[stream].advance(None if ticks is None else float(ticks * stream.time_base), seconds),
            )

    for packet, time, _ in packets:
        if packet.stream not in clocks:
            clocks[packet.stream] = Clock(media, max(time, 0.0))
        yield from play(packet.stream, packet)
    for stream in clocks:
        yield from play(stream, None)


class _PictureWriter:
    """Upright and progressive, with square pixels and ordinary levels, as a player would show the original."""

    def __init__(self, output: Any, source: av.VideoStream, seconds: float, short_side: int | None) -> None:
        quality = {"preset": "ultrafast", "crf": "26"} if short_side else {"preset": "veryfast", "crf": "20"}
        if source.cctx.width * source.cctx.height > _LARGE_PIXELS:
            quality |= {"rc-lookahead": "2", "bf": "1"}
        self._stream = output.add_stream(
            "libx264", source.guessed_rate or 25, quality | {"threads": "1", "flags": "+frame_duration"}
        )
        self._stream.cctx.time_base = _MILLISECOND
        self._aspect, self._matrix = float(source.sample_aspect_ratio or 1), UPRIGHT
        self._seconds, self._short_side = seconds, short_side
        self._deinterlacer = _Deinterlacer()
        self._held: av.VideoFrame | None = None  # until the next one tells how long it stays up
        self._tick = 0
        self.has_written = False

    def add(self, frame: av.VideoFrame, time: float) -> list[av.Packet]:
        if time > self._seconds - SLIVER:
            return []
        packets = self._show_held(until=time) if time > SLIVER else []
        self._held, self._matrix = frame, display_matrix(frame) or self._matrix
        return packets

    def finish(self) -> list[av.Packet]:
        packets = self._show_held(until=self._seconds) + self._write(self._deinterlacer.flush())
        return packets + self._stream.encode(None) if self.has_written else []

    def _show_held(self, until: float) -> list[av.Packet]:
        frame, tick = self._held, round(until / _MILLISECOND)
        if frame is None or tick <= self._tick:
            return []
        frame.time_base = _MILLISECOND
        frame.pts, frame.duration, self._tick = self._tick, tick - self._tick, tick
        return self._write(self._deinterlacer.add(frame))

    def _write(self, frames: list[av.VideoFrame]) -> list[av.Packet]:
        return [packet for frame in frames for packet in self._stream.encode(self._convert(frame))]

    def _convert(self, source: av.VideoFrame) -> av.VideoFrame:
        if source.colorspace == _UNSPECIFIED and (source.width >= _HD_WIDTH or source.height > _SD_HEIGHT):
            source.colorspace = _BT_709  # as players assume, whereas FFmpeg's scaler assumes BT.601
        picture, codec = Picture(source, 0.0, self._aspect, self._matrix), self._stream.cctx
        side = min(self._short_side or source.height, source.height, round(source.width * self._aspect))
        frame = source if picture.is_plain else av.VideoFrame.from_numpy_buffer(picture.rgb(side), "rgb24")
        if not self.has_written:
            scale, self.has_written = side / min(frame.width, frame.height), True
            codec.width, codec.height = (2 * max(1, round(scale * size / 2)) for size in (frame.width, frame.height))
            codec.colorspace = _BT_709
            # Only the matrix is converted, unless the tones are mapped.
            codec.color_primaries, codec.color_trc = (
                _BT_709 if tag <= _UNSPECIFIED or is_hdr(source.color_trc) else tag
                for tag in (source.color_primaries, source.color_trc)
            )
        colours = {"src_color_range": frame.color_range, "dst_color_range": "MPEG", "dst_colorspace": "ITU709"}
        frame = frame.reformat(codec.width, codec.height, "yuv420p", threads=1, **colours)  # type: ignore[arg-type]
        frame.time_base, frame.pict_type = source.time_base, PictureType.NONE
        frame.pts, frame.duration = source.pts, source.duration
        return frame


class _Deinterlacer:
    """Frames pass straight through until one is interlaced. From then on it holds one back."""

    def __init__(self) -> None:
        self._graph: Graph | None = None
        self._format: tuple[int, int, str] | None = None

    def add(self, frame: av.VideoFrame) -> list[av.VideoFrame]:
        picture_format = frame.width, frame.height, frame.format.name
        earlier = self.flush() if picture_format != self._format else []
        if self._graph is None and frame.interlaced_frame:
            self._graph, self._format = (graph := Graph()), picture_format
            graph.threads = 1
            source, bwdif = graph.add_buffer(frame), graph.add("bwdif", mode="send_frame", deint="interlaced")
            graph.link_nodes(source, bwdif, graph.add("buffersink")).configure()
        return earlier + (self._filter(frame) if self._graph else [frame])

    def flush(self) -> list[av.VideoFrame]:
        frames, self._graph = self._filter(None), None
        return frames

    def _filter(self, frame: av.VideoFrame | None) -> list[av.VideoFrame]:
        frames = []
        if self._graph:
            self._graph.vpush(frame)
            with suppress(av.error.BlockingIOError, av.error.EOFError):
                while True:
                    frames.append(self._graph.vpull())
        return frames


class _SoundWriter:
    """Keeps each sound at its time, by filling gaps with silence and dropping what overlaps."""

    def __init__(self, output: Any, seconds: float) -> None:
        self._stream = output.add_stream("aac", _SAMPLE_RATE, layout="stereo")
        self._resamplers: dict[tuple[str, str, int], av.AudioResampler] = {}
        self._length, self._written = round(seconds * _SAMPLE_RATE), 0

    @property
    def has_written(self) -> bool:
        return self._written > 0

    def add(self, frame: av.AudioFrame, time: float) -> list[av.Packet]:
        frame = frame if can_mix(frame.layout.name) else first_channel(frame)
        frame.pts, kind = None, (frame.format.name, frame.layout.name, frame.sample_rate)
        if kind not in self._resamplers:
            self._resamplers[kind] = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE)
        parts = [part.to_ndarray() for part in self._resamplers[kind].resample(frame)]
        samples = np.hstack([np.zeros((2, 0), np.float32), *parts])
        gap = min(round(time * _SAMPLE_RATE), self._length) - self._written
        if self._written and abs(gap) <= _IN_SYNC * _SAMPLE_RATE:
            gap = 0
        silence = (np.zeros((2, min(left, _SAMPLE_RATE))) for left in range(gap, 0, -_SAMPLE_RATE))
        return [packet for part in silence for packet in self._write(part)] + self._write(samples[:, max(-gap, 0) :])

    def finish(self) -> list[av.Packet]:
        return self._stream.encode(None) if self.has_written else []

    def _write(self, samples: np.ndarray) -> list[av.Packet]:
        samples = np.ascontiguousarray(samples[:, : self._length - self._written], np.float32)
        if not samples.size:
            return []
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate, frame.pts, frame.time_base = _SAMPLE_RATE, self._written, Fraction(1, _SAMPLE_RATE)
        self._written += frame.samples
        return self._stream.encode(frame)
