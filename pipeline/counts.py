"""A matrix of counts: a row per video, and the modalities' words side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Counts:
    matrix: "csr_array"  # float32
    widths: dict[str, int]  # by modality, in column order

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.widths.values())

    def rows(self, indices: Sequence[int] | np.ndarray) -> "Counts":
        return Counts(self.matrix[np.asarray(indices, int)], self.widths)

    def modality(self, name: str) -> "Counts":
        end = dict(zip(self.widths, accumulate(self.sizes), strict=True))[name]
        return Counts(self.matrix[:, end - self.widths[name] : end], {name: self.widths[name]})

    def has_evidence(self) -> np.ndarray:
        """Which rows hold any count at all."""
        return np.asarray(self.matrix.sum(axis=1) > 0)
