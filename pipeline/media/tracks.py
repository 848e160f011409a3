"""From one stream's decoded frames to its consumers' steady rates."""

import math
import struct
from collections import deque
from collections.abc import Sequence
from functools import cache

import av
import numpy as np
from av.sidedata.sidedata import SideDataContainer

from pipeline.media.clock import MOST_REORDERED, Clock
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.container import Media
from pipeline.media.picture import UPRIGHT, Matrix, Picture

# Seconds. A frame that stays up longer is no new evidence, and must not outweigh the rest of the video.
_LONGEST_HOLD = 2.0
_LONGEST_SOUND_GAP = 0.25  # of all gaps together, since each makes the sound after it early
_CANCELLING = 4  # times the power in the channels' difference as in their sum
_ROUNDING = 0.002  # many containers keep timestamps in milliseconds


class PictureTrack:
    """At each tick of a consumer's rate, shows it the frame that a viewer would see then."""

    def __init__(
        self, media: Media, stream: av.VideoStream, consumers: Sequence[PictureConsumer], start: float | None = None
    ) -> None:
        """Given a `start`, ticks count from the video's own, so they do not depend on where decoding began."""
        self.clock, self._is_excerpt = Clock(media, start or 0.0), start is not None
        self._consumers = consumers
        self._rates = sorted({consumer.rate for consumer in consumers}, reverse=True)
        self._time_base = float(stream.time_base or 0)
        self._frame_seconds = media.frame_seconds
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._matrix = UPRIGHT
        self._shown: Picture | None = None
        self._first_tick = 0.0
        self._due: list[int] = []  # the number of each consumer's next tick
        self._recent_timestamps: deque[int] = deque(maxlen=MOST_REORDERED)

    def may_skip(self, packet: av.Packet) -> bool:
        """Whether no tick can fall on its frame. It is known for B-frames, which are stored after a later frame."""
        if packet.pts is None or self._shown is None or self._shown.frame.interlaced_frame:
            return False
        following = min((pts for pts in self._recent_timestamps if pts > packet.pts), default=None)
        self._recent_timestamps.append(packet.pts)
        if following is None:
            return False
        start, end = (pts * self._time_base + self.clock.offset for pts in (packet.pts, following))
        unbroken = self._shown.since < start < end < self._shown.since + _LONGEST_HOLD / 2
        return unbroken and not any(self._ticks(rate, start, end) for rate in self._rates)

    def add(self, frame: av.VideoFrame) -> None:
        ticks = frame.best_effort_timestamp
        time = self.clock.advance(None if ticks is None else ticks * self._time_base, self._frame_seconds)
        if self._shown and time - self._shown.since > _LONGEST_HOLD:
            self.flush()
        if self._shown is None:
            self._first_tick = 0.0 if self._is_excerpt else time
            self._due = [self._ticks(consumer.rate, time, time).start for consumer in self._consumers]
        else:
            self._show(self._shown, until=time)
        if frame.key_frame or self._shown is None:
            self._matrix = display_matrix(frame) or self._matrix  # one that comes in the stream holds until the next
        self._shown = Picture(frame, time, self._pixel_aspect, self._matrix)

    def flush(self) -> None:
        if self._shown is not None:
            self._show(self._shown, until=self._shown.since + min(max(self._frame_seconds, 0.01), _LONGEST_HOLD))
        self._shown = None
        for consumer in self._consumers:
            consumer.flush()

    def _show(self, picture: Picture, until: float) -> None:
        elapsed = until - (self._first_tick + _ROUNDING)
        for index, consumer in enumerate(self._consumers):
            while self._due[index] < elapsed * consumer.rate:
                consumer.see(self._first_tick + self._due[index] / consumer.rate, picture)
                self._due[index] += 1

    def _ticks(self, rate: float, start: float, end: float) -> range:
        origin = self._first_tick + _ROUNDING
        return range(max(0, math.ceil((start - origin) * rate)), math.ceil((end - origin) * rate))


def display_matrix(frame: av.VideoFrame) -> Matrix | None:
    # `frame.side_data` would tie the frame up in a cycle, and its memory with it.
    stored = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    return None if stored is None else struct.unpack_from("2i4x2i", bytes(stored))


class SoundTrack:
    """Mixes down and resamples, starting afresh wherever the format changes or the sound breaks off."""

    def __init__(self, media: Media, consumers: Sequence[SoundConsumer]) -> None:
        self.clock = Clock(media)
        self._consumers = consumers
        self._by_rate = {c.sample_rate: [o for o in consumers if o.sample_rate == c.sample_rate] for c in consumers}
        self._feeds: list[_Feed] = []
        self._format: tuple[str, str, int] | None = None
        self._expected = 0.0  # the time that the feeds will give the next frame
        self._held = av.AudioFifo()  # resampling a second at a time costs half as much as a packet at a time

    def add(self, frame: av.AudioFrame) -> None:
        seconds = frame.samples / frame.sample_rate
        time = self.clock.advance(frame.time, seconds)
        sound_format = frame.format.name, frame.layout.name, frame.sample_rate
        if sound_format != self._format or time - self._expected > _LONGEST_SOUND_GAP:
            self.flush()
            self._format, self._feeds = sound_format, [_Feed(consumers, time) for consumers in self._by_rate.values()]
            self._expected = time
        self._expected += seconds
        frame.pts = None
        self._held.write(frame if can_mix(sound_format[1]) else first_channel(frame))
        if self._held.samples >= frame.sample_rate:
            self._play(self._held.read())

    def flush(self) -> None:
        if self._held.samples:
            self._play(self._held.read())
        self._play(None)
        self._format, self._feeds, self._held = None, [], av.AudioFifo()
        for consumer in self._consumers:
            consumer.flush()

    def _play(self, frame: av.AudioFrame | None) -> None:
        for feed in self._feeds:
            feed.play(frame)


class _Feed:
    """One unbroken stretch of sound, for consumers of one sample rate."""

    def __init__(self, consumers: Sequence[SoundConsumer], time: float) -> None:
        self._consumers, self._time = consumers, time
        self._resampler: av.AudioResampler | None = None

    def play(self, frame: av.AudioFrame | None) -> None:
        rate = self._consumers[0].sample_rate
        if self._resampler is None:
            # Integer output makes FFmpeg normalise the mix, so that 5.1 is as loud as stereo.
            layout = "mono" if frame and frame.layout.nb_channels == 1 else "stereo"
            self._resampler = av.AudioResampler("s16p", layout, rate, frame_size=rate, threads=1)
        for resampled in self._resampler.resample(frame):
            samples = _mix(resampled.to_ndarray() * np.float32(1 / 32768))
            for consumer in self._consumers:
                consumer.hear(self._time, samples.copy())
            self._time += resampled.samples / rate


def _mix(channels: np.ndarray) -> np.ndarray:
    """The mean of one or two channels, with one turned over where they would cancel."""
    mid, side = (channels[0] + channels[-1]) / 2, (channels[0] - channels[-1]) / 2
    return side if side @ side > _CANCELLING * (mid @ mid) else mid


@cache
def can_mix(layout: str) -> bool:
    """FFmpeg has no mix for ambisonics, or for many channels that have no stated positions."""
    try:
        probe = av.AudioFrame("s16", layout, 1)
        probe.sample_rate = SoundConsumer.sample_rate
        av.AudioResampler("s16", "stereo", frame_size=1, threads=1).resample(probe)
    except ValueError:
        return False
    return True


def first_channel(frame: av.AudioFrame) -> av.AudioFrame:
    """In ambisonics it is the sound from all directions."""
    samples: np.ndarray = frame.to_ndarray()[:1, :: 1 if frame.format.is_planar else frame.layout.nb_channels]
    mono = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), frame.format.name, "mono")
    mono.sample_rate = frame.sample_rate
    return mono
