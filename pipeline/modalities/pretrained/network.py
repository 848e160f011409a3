"""From frames to embeddings, on the fastest runtime that this machine has for the weights."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Literal

import numpy as np

from pipeline.errors import PipelineError
from pipeline.modalities.pretrained.weights import Weights, find_weights, require

Runtime = Literal["cpu int8", "cpu bfloat16", "cpu float32", "cuda bfloat16", "cuda float32"]


class Network:
    def __init__(self, weights: Weights, runtime: Runtime) -> None:
        self._weights = weights
        with _weights_errors(self._weights):
            self._run = _start(weights, runtime)

    def embed(self, frames: Sequence[np.ndarray]) -> np.ndarray:
        """An embedding of length 1 for each RGB frame. The frames are of one size."""
        with _weights_errors(self._weights):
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


@lru_cache(maxsize=3)  # Retrain may use those of the settings, of the current model and of the best
def load_network(name: str, revision: str | None, digest: str | None, runtime: Runtime) -> Network:
    """Loads once per process. It finds the weights afresh, since a cluster's worker has a hub cache of its own."""
    return Network(find_weights(name, revision, digest), runtime)


def choose_runtime(weights: Weights, precision: str) -> Runtime:
    """The fastest that this machine has. Each gives slightly other embeddings, so it is part of their key."""
    gpu = _has_gpu()
    with _weights_errors(weights):
        if precision == "fastest" and not gpu and weights.is_plain_dinov2():
            return "cpu int8"
    require("torch", "transformers")
    if precision == "fastest" and _has_bfloat16(gpu=gpu):
        return "cuda bfloat16" if gpu else "cpu bfloat16"
    return "cuda float32" if gpu else "cpu float32"


def _start(weights: Weights, runtime: Runtime) -> Callable[[np.ndarray], np.ndarray]:
    """A function from float32 (frames, 3, height, width) to (frames, dimensions)."""
    if runtime == "cpu int8":
        from pipeline.modalities.pretrained.int8_runtime import Int8Dinov2

        return Int8Dinov2(weights)
    from pipeline.modalities.pretrained.torch_runtime import TorchModel

    device, precision = runtime.split()
    return TorchModel(weights, device=device, half=precision == "bfloat16")


@contextmanager
def _weights_errors(weights: Weights) -> Iterator[None]:
    """Any other error would skip one video, and then every other one in turn."""
    try:
        yield
    except (PipelineError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise weights.unusable(f"it cannot be run ({type(error).__name__}): {error}") from error


def _has_bfloat16(*, gpu: bool) -> bool:
    """In hardware: emulated, it is slower than float32."""
    import torch

    if gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))


def _has_gpu() -> bool:
    if not shutil.which("nvidia-smi"):  # spares the seconds that importing PyTorch takes
        return False
    try:
        import torch
    except ImportError:
        return False
    return torch.cuda.is_available()
