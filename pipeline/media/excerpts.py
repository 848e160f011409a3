"""Showing consumers only some spans of a video, or only a part of its frame."""

from collections.abc import Callable, Sequence

from pipeline.media.consumers import PictureConsumer
from pipeline.media.picture import Picture

type Crop = Callable[[float, float], tuple[float, float, float, float]]  # a time and the frame's aspect, to shares
_LEAST_RATE = 12


class Excerpts(PictureConsumer):
    """Passes on the pictures of some `spans`, which are sorted and apart, each cropped if it has a `Crop`."""

    def __init__(self, consumer: PictureConsumer, spans: Sequence[tuple[float, float, Crop | None]]) -> None:
        self._consumer, self._spans, self._index = consumer, spans, 0
        # Each span starts the consumer's ticks afresh, or a slow one would miss a short event.
        self.rate, self._due = max(consumer.rate, _LEAST_RATE), 0.0

    def see(self, time: float, picture: Picture) -> None:
        while self._index < len(self._spans) and time >= self._spans[self._index][1]:
            self._consumer.flush()
            self._index, self._due = self._index + 1, 0.0
        if self._index == len(self._spans):
            return
        start, end, crop = self._spans[self._index]
        step = 1 / self._consumer.rate
        self._due = self._due or start + min(step, end - start) / 2 - 1 / self.rate
        if time >= max(start, self._due):
            self._due = max(self._due + step, time + step - 1 / self.rate)
            self._consumer.see(time, picture.within(*crop(time, picture.aspect)) if crop else picture)

    def flush(self) -> None:
        self._consumer.flush()
