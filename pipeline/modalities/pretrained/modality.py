"""The settings, the frames that the network is shown, and the counts made of its embeddings."""

from collections.abc import Iterable
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field

from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import Arrays, Emit, Encoder, Modality
from pipeline.modalities.pretrained.network import load_network
from pipeline.modalities.pretrained.weights import find_weights

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

BATCH_FRAMES = 8
_BLANK_DEVIATION = 1.0  # in levels of 255: above the noise of compression, below any visible detail


class Pretrained(Modality):
    # The digest stands for the weights, wherever they lie.
    encoder_settings = frozenset({"sample", "weights", "revision"})

    weights: str = Field("facebook/dinov2-small", min_length=1)
    short_side: int = Field(168, ge=32, le=1080)
    frames_per_second: float = Field(0.5, gt=0, le=60)
    precision: Literal["fastest", "float32"] = "fastest"

    # `resolved` fills these in.
    revision: str | None = Field(None, min_length=1)
    digest: str | None = Field(None, min_length=1)
    dimensions: int = Field(384, ge=1)

    def resolved(self) -> Self:
        found = find_weights(self.weights, self.revision, self.digest)
        pins = {"weights": found.name, "revision": found.revision, "digest": found.digest}
        return self.model_copy(update=pins | {"dimensions": found.dimensions})

    @property
    def width(self) -> int:
        return 2 * self.dimensions

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _EmbeddingConsumer(self, emit)

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        return {"mean": sample.mean(axis=0, dtype=np.float64)} if len(sample) else {}

    def encoder(self, fitted: Arrays) -> Encoder:
        return partial(_signed_parts, mean=fitted["mean"]) if fitted else lambda _: np.zeros(self.width)


def _signed_parts(blocks: Iterable[np.ndarray], *, mean: np.ndarray) -> np.ndarray:
    """Two words per dimension: how far the frames lie above the training mean, and how far below.

    They are squared because the models take square roots, and so get back the embedding's own geometry.
    """
    frames, offset = 0, np.zeros_like(mean)
    for block in blocks:
        frames += len(block)
        offset += (block - mean).sum(axis=0)
    parts = np.maximum(np.concatenate([offset, -offset]), 0) ** 2
    return frames * parts / (parts.sum() or 1)


class _EmbeddingConsumer(PictureConsumer):
    """A batch never mixes videos, so that no video's descriptors depend on which others share the run."""

    def __init__(self, settings: Pretrained, emit: Emit) -> None:
        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit
        self._times: list[float] = []
        self._frames: list[np.ndarray] = []

    def see(self, time: float, picture: "Picture") -> None:
        import cv2

        frame = picture.rgb(self._settings.short_side)
        if cv2.meanStdDev(frame)[1].max() < _BLANK_DEVIATION:
            return
        if len(self._frames) == BATCH_FRAMES or (self._frames and frame.shape != self._frames[-1].shape):
            self.flush()
        self._times.append(time)
        self._frames.append(frame)

    def flush(self) -> None:
        if self._frames:
            settings = self._settings
            network = load_network(settings.weights, settings.revision, settings.digest, settings.precision)
            self._emit(np.array(self._times), network.embed(self._frames).astype(np.float16))
        self._times, self._frames = [], []
