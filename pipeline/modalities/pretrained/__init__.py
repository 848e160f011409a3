"""Look, as a frozen pretrained image network sees it. Only a run that uses it needs the `pretrained` extra."""

from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field

from pipeline.encoders.base import Encoder, Mean
from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import Emit, Modality
from pipeline.modalities.pretrained.network import Runtime, choose_runtime, load_network
from pipeline.modalities.pretrained.weights import find_weights

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

BATCH_FRAMES = 8
_BLANK_DEVIATION = 1.0  # in levels of 255: above the noise of compression, below any visible detail


class Pretrained(Modality):
    title = "look"
    # The digest stands for the weights, wherever they lie, and the runtime for the precision.
    encoder_settings = frozenset({"sample", "split_signs", "weights", "revision", "precision"})

    weights: str = Field("facebook/dinov2-small", min_length=1)
    short_side: int = Field(168, ge=32, le=1080)
    frames_per_second: float = Field(0.5, gt=0, le=60)
    precision: Literal["fastest", "float32"] = "fastest"
    split_signs: bool = False

    # `resolved` fills these in.
    revision: str | None = Field(None, min_length=1)
    digest: str | None = Field(None, min_length=1)
    dimensions: int = Field(384, ge=1)
    runtime: Runtime = "cpu float32"

    def resolved(self) -> Self:
        found = find_weights(self.weights, self.revision, self.digest)
        pins = {"weights": found.name, "revision": found.revision, "digest": found.digest}
        runtime = choose_runtime(found, self.precision)
        return self.model_copy(update=pins | {"dimensions": found.dimensions, "runtime": runtime})

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _EmbeddingConsumer(self, emit)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"mean": Mean(self.dimensions, self.sample, self.split_signs)}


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
            network = load_network(settings.weights, settings.revision, settings.digest, settings.runtime)
            self._emit(np.array(self._times), network.embed(self._frames).astype(np.float16))
        self._times, self._frames = [], []
