"""What a modality is: settings, a consumer that makes descriptors, and an encoder that makes counts of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from pipeline.media.consumers import Consumer

Arrays = dict[str, np.ndarray]
Emit = Callable[[np.ndarray, np.ndarray], None]  # seconds (n,), never decreasing, and descriptors (n, d)
Encoder = Callable[[Iterable[np.ndarray]], np.ndarray]  # blocks of descriptors to counts (width,)


class Section(BaseModel):
    """A table of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Modality(Section):
    version: ClassVar[int] = 1  # raise it when the same settings would give other descriptors or counts
    encoder_settings: ClassVar[frozenset[str]] = frozenset({"sample"})  # changing these needs no decoding

    sample: int = Field(60_000, ge=1, le=10_000_000)

    @property
    @abstractmethod
    def width(self) -> int:
        """The length of a vector of counts."""

    @abstractmethod
    def consumer(self, emit: Emit) -> Consumer:
        """A consumer for one video, which hands its descriptors to `emit` as it goes."""

    @abstractmethod
    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """Learn what `encoder` needs from up to `self.sample` training descriptors. There may be none."""

    @abstractmethod
    def encoder(self, fitted: Arrays) -> Encoder: ...

    def resolved(self) -> Self:
        """These settings with whatever they refer to pinned down. Called before any key is made, so keep it quick."""
        return self

    def descriptor_identity(self) -> list[Any]:
        return [type(self).__name__, self.version, self.model_dump(exclude=set(self.encoder_settings))]

    def identity(self) -> list[Any]:
        return [type(self).__name__, self.version, self.model_dump()]


class CodebookModality(Modality):
    """A modality whose local descriptors vote for the words of a k-means codebook."""

    encoder_settings = frozenset({"sample", "words", "dimensions", "iterations"})
    standardise: ClassVar[bool] = False

    words: int = Field(5000, ge=1, le=100_000)
    dimensions: int = Field(48, ge=1)
    iterations: int = Field(3, ge=1, le=1000)

    @property
    def width(self) -> int:
        return self.words

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        from pipeline.codebook import fit_codebook

        return fit_codebook(
            sample,
            words=self.words,
            dimensions=self.dimensions,
            standardise=self.standardise,
            iterations=self.iterations,
            seed=seed,
            threads=threads,
        )

    def encoder(self, fitted: Arrays) -> Encoder:
        from pipeline.codebook import SoftWeighting

        return SoftWeighting(fitted, self.words)
