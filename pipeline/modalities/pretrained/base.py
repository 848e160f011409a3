"""What the pretrained modalities share: their weights, their network and their encoder."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from pipeline.encoders.base import Encoder, Mean
from pipeline.errors import PipelineError
from pipeline.modalities.base import Device, Modality
from pipeline.modalities.pretrained.network import Graph, Network, load_network, prepare
from pipeline.modalities.pretrained.weights import CONFIG, FILES, Weights, find_weights
from pipeline.storage.releases import EXTRACTING, NETWORKS

_BLANK_DEVIATION = 1.0  # in levels of 255: above the noise of compression, below any visible detail
_IMAGENET_LEVELS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


class NetworkModality(Modality):
    encoder_settings = frozenset({"sample", "weights", "revision"})  # the digest stands for the weights
    libraries = EXTRACTING + NETWORKS
    files: ClassVar[tuple[str, ...]] = FILES
    advice: ClassVar[str]

    weights: str
    precision: Literal["fastest", "float32"] = "fastest"

    # `resolved` fills these in.
    revision: str | None = Field(None, min_length=1)
    digest: str | None = Field(None, min_length=1)
    dimensions: int = Field(1, ge=1)

    _device: Device = "cpu"

    @abstractmethod
    def graph_of(self, weights: Weights) -> Graph: ...

    @abstractmethod
    def dimensions_of(self, config: dict[str, Any]) -> int: ...

    def resolved(self) -> Self:
        found = self._find()
        try:
            dimensions = int(self.dimensions_of(found.config))
        except (LookupError, TypeError, ValueError) as error:
            raise found.unusable(f"its {CONFIG} gives no {error.args[0]}") from None
        pins = {"weights": found.name, "revision": found.revision, "digest": found.digest, "dimensions": dimensions}
        return self.model_copy(update=pins)

    def prepared(self, device: Device) -> Self:
        prepare(self.graph_of(self._find()), device)
        ready = self.model_copy()
        ready._device = device
        return ready

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"mean": Mean(self.dimensions, self.sample, split_signs=False)}

    @property
    def found(self) -> Weights:
        """Each process finds them for itself, since a cluster's worker has a hub cache of its own."""
        return _find_once(self)

    @property
    def network(self) -> Network:
        return load_network(self.graph_of(self.found), self._device)

    def _find(self) -> Weights:
        found = find_weights(self.weights, self.revision, self.files, self.advice)
        if self.digest and self.digest != found.digest:
            raise PipelineError(
                f"{found.folder} holds other weights (digest {found.digest}) than the model or the settings name "
                f"({self.digest}); put those back, or train again with these"
            )
        return found


_find_once = lru_cache(maxsize=8)(NetworkModality._find)


def is_blank(frame: np.ndarray) -> bool:
    import cv2

    return bool(cv2.meanStdDev(frame)[1].max() < _BLANK_DEVIATION)


def as_pixels(frames: np.ndarray, preprocessing: dict[str, Any]) -> np.ndarray:
    """From uint8 (frames, height, width, 3) to the levels that a network was trained on, (frames, 3, height, width)."""
    rules = _IMAGENET_LEVELS | preprocessing
    pixels = np.ascontiguousarray(frames.transpose(0, 3, 1, 2), np.float32)
    if rules.get("do_rescale", True):
        pixels *= rules.get("rescale_factor", 1 / 255)
    if rules.get("do_normalize", True):
        pixels -= np.reshape(rules["image_mean"], (-1, 1, 1)).astype(np.float32)
        pixels /= np.reshape(rules["image_std"], (-1, 1, 1)).astype(np.float32)
    return pixels
