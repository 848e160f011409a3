"""Activity: whether anything happens before a fixed camera, and how large and how fast it is."""

from collections.abc import Iterable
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


class Activity(Modality):
    title = "activity"
    trust = 4.0
    encoder_settings = Modality.encoder_settings | {"follow"}

    follow: bool = True
    sensitivity: float = Field(1.0, ge=0.25, le=4)
    mask: tuple[tuple[Share, Share, Share, Share], ...] = Field((), max_length=100)
    sound: bool = True

    def consumer(self, emit: Emit) -> ActivityFinder:
        from pipeline.activity.finder import ActivityFinder

        return ActivityFinder(emit, self.sensitivity, [Box(*box) for box in self.mask], sound=self.sound)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"summary": Summary()}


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
            octaves = np.log2(np.maximum(seen[:, [WIDTH, HEIGHT, SPEED, SWERVE]], 2.0 ** fitted["octaves"][0]))
            shares = np.maximum(1 - np.abs(octaves[:, :, None] - fitted["octaves"]), 0).sum(axis=0) / max(len(seen), 1)
            return np.append(state, state[1] * np.sqrt(shares.ravel() / 4))

        return summarise


def is_empty(summaries: np.ndarray) -> np.ndarray:
    """For each row of the block, whether nothing happens in its clip."""
    return summaries[:, 0] > 0
