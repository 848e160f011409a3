"""A matrix with a row per clip, and its blocks side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Blocks:
    matrix: np.ndarray  # float32; a clip that lacks a block has zeros in its columns
    widths: dict[str, int]  # by block, in column order
    dense: frozenset[str] = frozenset()  # the blocks of signed values; the others hold counts

    @property
    def layout(self) -> dict[str, Any]:
        """The columns, as the estimators of `rtm` take them."""
        dense = tuple(index for index, name in enumerate(self.widths) if name in self.dense)
        return {"modality_sizes": tuple(self.widths.values()), "dense_modalities": dense}

    def rows(self, indices: Sequence[int] | np.ndarray) -> Blocks:
        return replace(self, matrix=self.matrix[np.asarray(indices, int)])

    def block(self, name: str) -> Blocks:
        end = dict(zip(self.widths, accumulate(self.widths.values()), strict=True))[name]
        return Blocks(self.matrix[:, end - self.widths[name] : end], {name: self.widths[name]}, self.dense & {name})

    def has_evidence(self) -> np.ndarray:
        """Which rows have any block at all."""
        return np.asarray(self.matrix.any(axis=1))

    def presence(self) -> np.ndarray:
        """(rows, blocks): which has which."""
        return np.column_stack([self.block(name).has_evidence() for name in self.widths])
