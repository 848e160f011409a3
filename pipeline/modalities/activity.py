"""Activity: whether anything happens before a fixed camera, and how large and how fast it is."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from pipeline.activity.events import COLUMNS, HEIGHT, SPEED, SWERVE, WIDTH, Box, state_of
from pipeline.encoders.base import Arrays, Encode, Encoder
from pipeline.modalities.base import Emit, Modality

if TYPE_CHECKING:
    from pipeline.activity.finder import ActivityFinder

Share = Annotated[float, Field(ge=0, le=1)]
_OCTAVES = np.arange(-9, 3)  # of a size or a speed, in frames
_GAIT_BINS = np.arange(-4, 5) / 2, np.arange(7) / 2, np.arange(-3, 6), np.arange(-4, 3)  # in octaves
_MEASURES, _LEAST = [WIDTH, HEIGHT, SPEED, SWERVE], 1e-3


class Activity(Modality):
    title = "activity"
    trust = 4.0
    encoder_settings = Modality.encoder_settings | {"follow", "gait"}

    follow: bool = True
    sensitivity: float = Field(1.0, ge=0.25, le=4)
    mask: tuple[tuple[Share, Share, Share, Share], ...] = Field((), max_length=100)
    sound: bool = True
    gait: bool = True

    def consumer(self, emit: Emit) -> ActivityFinder:
        from pipeline.activity.finder import ActivityFinder

        return ActivityFinder(emit, self.sensitivity, [Box(*box) for box in self.mask], sound=self.sound)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"summary": Summary()} | ({"gait": Gait()} if self.gait else {})


@dataclass(frozen=True)
class Summary(Encoder):
    """Nothing, something seen or something heard, which is the same at any camera; then histograms of what is seen."""

    kind = "dense"

    def __post_init__(self) -> None:
        vars(self).update(width=3 + 4 * len(_OCTAVES), sample=1)

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        return self.standalone()

    def standalone(self) -> Arrays:
        return {"octaves": _OCTAVES}

    def load(self, fitted: Arrays) -> Encode:
        def summarise(batches: Iterable[np.ndarray]) -> np.ndarray:
            samples = np.concatenate([np.zeros((0, COLUMNS)), *batches])
            seen, state = samples[samples[:, WIDTH] > 0], state_of(samples)
            octaves = np.log2(np.maximum(seen[:, _MEASURES], 2.0 ** fitted["octaves"][0]))
            return np.append(state, state.is_seen * _histograms(octaves.T, [fitted["octaves"]] * 4))

        return summarise


@dataclass(frozen=True)
class Gait(Summary):
    """Histograms of what does not depend on a subject's distance.

    They are of its width over its height, how much its outline beats, its speed in its own lengths, and its swerve
    over its speed.
    """

    def __post_init__(self) -> None:
        vars(self).update(width=sum(map(len, _GAIT_BINS)), sample=1)

    def load(self, fitted: Arrays) -> Encode:
        def summarise(batches: Iterable[np.ndarray]) -> np.ndarray:
            samples = np.concatenate([np.zeros((0, COLUMNS)), *batches])
            is_seen = samples[:, WIDTH] > 0
            width, height, speed, swerve = np.log2(samples[is_seen][:, _MEASURES].T.clip(0) + _LEAST)
            beats = (np.abs(np.diff(width)) + np.abs(np.diff(height)))[np.diff(np.flatnonzero(is_seen)) == 1]
            values = width - height, beats, speed - (width + height) / 2, swerve - speed
            clipped = (some.clip(bins[0], bins[-1]) for some, bins in zip(values, _GAIT_BINS, strict=True))
            return state_of(samples).is_seen * _histograms(clipped, _GAIT_BINS)

        return summarise


def _histograms(values: Iterable[np.ndarray], bins: Sequence[np.ndarray]) -> np.ndarray:
    """The roots of the shares, at unit length together. A value is shared between its two nearest bins."""
    shares = (
        np.maximum(1 - np.abs(some[:, None] - centres) / (centres[1] - centres[0]), 0).sum(0) / max(len(some), 1)
        for some, centres in zip(values, bins, strict=True)
    )
    return np.sqrt(np.concatenate(list(shares)) / len(bins))
