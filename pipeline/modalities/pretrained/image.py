"""Look, as an image network sees single frames. By default it is DINOv2 (Oquab et al., 2023)."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from pipeline.encoders.base import Encoder, Mean, unit
from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import Emit
from pipeline.modalities.pretrained.base import NetworkModality, as_pixels, is_blank
from pipeline.modalities.pretrained.network import Graph
from pipeline.modalities.pretrained.weights import Weights

if TYPE_CHECKING:
    from pipeline.media.picture import Picture


class Pretrained(NetworkModality):
    title = "look"
    sees = True
    skips_stillness_from = 10.0
    encoder_settings = NetworkModality.encoder_settings | {"split_signs"}
    advice = "set pretrained.weights to an image model in the transformers format, such as facebook/dinov2-small"

    weights: str = Field("facebook/dinov2-small", min_length=1)
    short_side: int = Field(168, ge=32, le=1080)
    frames_per_second: float = Field(0.5, gt=0, le=60)
    split_signs: bool = False

    def graph_of(self, weights: Weights) -> Graph:
        return Graph(weights, "image", self.precision == "fastest")

    def dimensions_of(self, config: dict[str, Any]) -> int:
        config = config.get("vision_config", config)
        return config["hidden_sizes"][-1] if config.get("hidden_sizes") else config["hidden_size"]

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _FrameConsumer(self, emit)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"mean": Mean(self.dimensions, self.sample, self.split_signs)}

    def embed(self, frame: np.ndarray) -> np.ndarray:
        """Of a whole RGB frame, stretched to a whole number of patches, at length 1."""
        import cv2

        weights = self.found
        patch = weights.config.get("vision_config", weights.config).get("patch_size", 1)
        height, width = (patch * max(2, round(side / patch)) for side in frame.shape[:2])
        stretched = cv2.resize(frame, (width, height), interpolation=cv2.INTER_CUBIC)
        embedding = self.network(as_pixels(stretched[None], weights.preprocessing))
        if embedding.shape != (1, self.dimensions):
            raise weights.unusable(f"it does not turn a frame into {self.dimensions} numbers")
        return unit(embedding[0])


class _FrameConsumer(PictureConsumer):
    """Frame by frame: a batch would overflow the processor's cache, and share one scale for its rounding."""

    def __init__(self, settings: Pretrained, emit: Emit) -> None:
        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit

    def see(self, time: float, picture: Picture) -> None:
        if not is_blank(frame := picture.rgb(self._settings.short_side)):
            self._emit(np.array([time]), self._settings.embed(frame)[None].astype(np.float16))
