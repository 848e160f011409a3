"""A matrix with a row per clip, and its blocks side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True)
class Blocks:
    matrix: "csr_array"  # float32, with no stored zeros; a clip that lacks a block has nothing in its columns
    widths: dict[str, int]  # by block, in column order
    dense: frozenset[str] = frozenset()  # the blocks of signed values; the others hold counts

    @property
    def layout(self) -> dict[str, Any]:
        """The columns, as the estimators of `rtm` take them."""
        dense = tuple(index for index, name in enumerate(self.widths) if name in self.dense)
        return {"modality_sizes": tuple(self.widths.values()), "dense_modalities": dense}

    def rows(self, indices: Sequence[int] | np.ndarray) -> "Blocks":
        return replace(self, matrix=self.matrix[np.asarray(indices, int)])

    def block(self, name: str) -> "Blocks":
        end = dict(zip(self.widths, accumulate(self.widths.values()), strict=True))[name]
        return Blocks(self.matrix[:, end - self.widths[name] : end], {name: self.widths[name]}, self.dense & {name})

    def has_evidence(self) -> np.ndarray:
        """Which rows have any block at all."""
        return np.diff(self.matrix.indptr) > 0
