"""From frames to embeddings, on the fastest runtime that this machine has for the weights."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from pipeline.errors import PipelineError
from pipeline.modalities.pretrained.extra import require
from pipeline.modalities.pretrained.weights import Weights, find_weights

Runtime = Callable[[np.ndarray], np.ndarray]  # float32 (frames, 3, height, width) to (frames, dimensions)


class Network:
    def __init__(self, weights: Weights, precision: str) -> None:
        self._weights = weights
        with self._blaming_the_weights():
            self._run = _choose_runtime(weights, precision)

    def embed(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """An embedding of length 1 for each RGB frame. The frames are of one size."""
        with self._blaming_the_weights():
            embeddings = self._run(self._pixels(frames))
        if embeddings.shape != (len(frames), self._weights.dimensions) or not np.isfinite(embeddings).all():
            raise self._weights.unusable(f"it does not turn a frame into {self._weights.dimensions} numbers")
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(1e-12)

    def _pixels(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """Each whole frame, stretched to a whole number of patches."""
        import cv2

        patch, levels = self._weights.config.get("patch_size", 1), self._weights.preprocessing
        height, width = (patch * max(1, round(side / patch)) for side in frames[0].shape[:2])
        images = np.stack([cv2.resize(frame, (width, height), interpolation=cv2.INTER_CUBIC) for frame in frames])
        mean, deviation = (
            255 * np.array(levels[key], np.float32).reshape(-1, 1, 1) for key in ("image_mean", "image_std")
        )
        return (np.ascontiguousarray(images.transpose(0, 3, 1, 2)) - mean) / deviation

    @contextmanager
    def _blaming_the_weights(self) -> Iterator[None]:
        """Any other error would be put down to the video, and then to every other one in turn."""
        try:
            yield
        except (PipelineError, ImportError):
            raise
        except Exception as error:
            raise self._weights.unusable(f"it cannot be run ({type(error).__name__}): {error}") from error


@lru_cache(maxsize=2)  # Retrain may use those of the settings and those of the current model
def load_network(name: str, revision: str | None, digest: str | None, precision: str) -> Network:
    """Loads once per process. It finds the weights afresh, since a cluster's worker has a hub cache of its own."""
    return Network(find_weights(name, revision, digest), precision)


def _choose_runtime(weights: Weights, precision: str) -> Runtime:
    from pipeline.modalities.pretrained.int8_runtime import Int8Dinov2

    gpu = _has_gpu()
    if precision == "fastest" and not gpu and Int8Dinov2.suits(weights):
        return Int8Dinov2(weights)
    require("torch", "transformers")
    from pipeline.modalities.pretrained.torch_runtime import TorchModel

    return TorchModel(weights, device="cuda" if gpu else "cpu", half=precision == "fastest")


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):  # spares each worker the seconds that importing PyTorch takes
        return False
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()
