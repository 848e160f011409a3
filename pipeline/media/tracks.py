"""From one stream's decoded frames to its consumers' steady rates."""

import math
from collections.abc import Sequence

import av
import numpy as np

from pipeline.media.clock import Clock
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.container import Media
from pipeline.media.picture import Picture

# Seconds. A frame that stays up longer is no new evidence, and must not outweigh the rest of the video.
_LONGEST_HOLD = 2.0
_LONGEST_SOUND_GAP = 0.5
_ROUNDING = 0.002  # many containers keep timestamps in milliseconds
_USUAL_FRAME_RATE = 25


class PictureTrack:
    """At each tick of a consumer's rate, shows it the frame that a viewer would see then."""

    def __init__(self, media: Media, stream: av.VideoStream, consumers: Sequence[PictureConsumer]) -> None:
        self.clock = Clock(media)
        self._consumers = consumers
        self._time_base = float(stream.time_base or 0)
        self._frame_seconds = 1 / float(stream.guessed_rate or _USUAL_FRAME_RATE)
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._shown: av.VideoFrame | None = None
        self._shown_since = self._first_tick = 0.0

    def add(self, frame: av.VideoFrame) -> None:
        ticks = frame.best_effort_timestamp
        time = self.clock.place(None if ticks is None else ticks * self._time_base, self._frame_seconds)
        if time - self._shown_since > _LONGEST_HOLD:
            self.flush()
        if self._shown is None:
            self._first_tick = time
        else:
            self._show(self._shown, until=time)
        self._shown, self._shown_since = frame, time

    def flush(self) -> None:
        if self._shown is not None:
            self._show(self._shown, until=self._shown_since + min(max(self._frame_seconds, 0.01), _LONGEST_HOLD))
        self._shown = None
        for consumer in self._consumers:
            consumer.flush()

    def _show(self, frame: av.VideoFrame, until: float) -> None:
        picture = Picture(frame, self._pixel_aspect)
        start, end = (max(0.0, time - self._first_tick - _ROUNDING) for time in (self._shown_since, until))
        for consumer in self._consumers:
            for tick in range(math.ceil(start * consumer.rate), math.ceil(end * consumer.rate)):
                consumer.see(self._first_tick + tick / consumer.rate, picture)


class SoundTrack:
    """Mixes down and resamples, starting afresh wherever the format changes or the sound breaks off."""

    def __init__(self, media: Media, consumers: Sequence[SoundConsumer]) -> None:
        self.clock = Clock(media)
        self._consumers = consumers
        self._feeds: list[_Feed] = []
        self._format: tuple[str, str, int] | None = None

    def add(self, frame: av.AudioFrame) -> None:
        expected = self.clock.end
        time = self.clock.place(frame.time, frame.samples / frame.sample_rate)
        sound_format = frame.format.name, frame.layout.name, frame.sample_rate
        if sound_format != self._format or time - expected > _LONGEST_SOUND_GAP:
            self.flush()
            self._format, self._feeds = sound_format, [_Feed(consumer, time) for consumer in self._consumers]
        for feed in self._feeds:
            feed.play(frame)

    def flush(self) -> None:
        for feed in self._feeds:
            feed.play(None)
        self._format, self._feeds = None, []
        for consumer in self._consumers:
            consumer.flush()


class _Feed:
    """One unbroken stretch of sound, at one consumer's sample rate."""

    def __init__(self, consumer: SoundConsumer, time: float) -> None:
        self._consumer, self._time = consumer, time
        # Integer output makes FFmpeg normalise the mix, so that stereo and 5.1 are as loud as mono.
        self._resampler = av.AudioResampler("s16", "mono", consumer.sample_rate, frame_size=consumer.sample_rate)

    def play(self, frame: av.AudioFrame | None) -> None:
        for resampled in self._resampler.resample(frame):
            self._consumer.hear(self._time, resampled.to_ndarray()[0] * np.float32(1 / 32768))
            self._time += resampled.samples / self._consumer.sample_rate
