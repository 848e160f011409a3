"""What an encoder is, the simplest one, and the projection that the others share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from rtm.pca import principal_components

type Arrays = dict[str, np.ndarray]
type Encode = Callable[[Iterable[np.ndarray]], np.ndarray]  # one clip's batches of descriptors to its block, (width,)
type Permutation = tuple[int, ...]  # the order of columns that gives a descriptor's mirror image; empty for none


class Encoder(ABC):
    """Subclasses are frozen dataclasses, whose fields are all that determines the output. Zeros mean no block."""

    kind: ClassVar[Literal["counts", "dense"]] = "counts"
    version: ClassVar[int] = 1  # raise it when the same fields and descriptors would give another block

    width: int
    sample: int  # the most training descriptors that `fit` wants

    @abstractmethod
    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """Learn what `load` needs from one or more training descriptors."""

    @abstractmethod
    def load(self, fitted: Arrays) -> Encode: ...

    def standalone(self) -> Arrays | None:
        """What `load` needs for a block that depends on its clip alone, if this encoder can do without training."""
        return None

    def identity(self) -> list[Any]:
        return [type(self).__name__, self.version, vars(self)]


@dataclass(frozen=True)
class Mean(Encoder):
    """The direction in which a clip's descriptors lie from those of training, at unit length."""

    kind = "dense"

    dimensions: int
    sample: int
    split_signs: bool  # positive parts, and then negative parts

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", self.dimensions * (2 if self.split_signs else 1))

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        return {"mean": sample.mean(axis=0, dtype=np.float64)}

    def standalone(self) -> Arrays:
        return {"mean": np.zeros(self.dimensions)}

    def load(self, fitted: Arrays) -> Encode:
        def direction(batches: Iterable[np.ndarray]) -> np.ndarray:
            offset = sum(((batch - fitted["mean"]).sum(axis=0) for batch in batches), np.zeros(self.dimensions))
            offset = unit(offset)
            return np.maximum(np.concatenate([offset, -offset]), 0) if self.split_signs else offset

        return direction


def unit(values: np.ndarray) -> np.ndarray:
    """At length 1 along the last axis. Zeros stay zeros."""
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-12)


def principal_axes(sample: np.ndarray, dimensions: int, *, standardise: bool = False) -> Arrays:
    """The mean and the leading axes, for `project`. Standardising first gives every column the same variance."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = sample.astype(np.float32) - mean
    covariance = (centred.T @ centred).astype(np.float64) / len(centred)
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-4)) if standardise else np.ones(len(covariance))
    axes = principal_components(covariance * np.outer(scale, scale), dimensions)[1]
    return {"mean": mean, "projection": np.ascontiguousarray(scale[:, None] * axes, np.float32)}


def project(descriptors: np.ndarray, fitted: Arrays) -> np.ndarray:
    return (descriptors.astype(np.float32) - fitted["mean"]) @ fitted["projection"]
