"""A matrix that is read a few rows at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from rtm.row_space import in_fastest_format
from rtm.validation import Array, Matrix

BATCH_ROWS = 512
PROBED_ROWS = 50
VALUES_HELD, LEAST_ROWS_HELD, MOST_ROWS_HELD = 60_000_000, 2000, 12_000
"""Bounds on a sample: by memory, and by the time that finding each row's neighbours takes."""


@dataclass(frozen=True)
class LazyRows:
    """For an HDF5 dataset, this is `LazyRows(dataset.shape, dataset.__getitem__)`."""

    shape: tuple[int, int]
    read: Callable[[Array], Matrix]
    """From indices, which ascend unless there are `positions`, to those rows"""
    positions: Array | None = None
    """Where each row is stored. Neighbours are read together."""

    def subset(self, kept: Array) -> Self:
        positions = None if self.positions is None else self.positions[kept]
        return type(self)((len(kept), self.shape[1]), lambda rows: self.read(kept[rows]), positions)

    def sample(self, rng: np.random.Generator) -> Array:
        """Return as many rows as can be held, in order."""
        n_rows = self.shape[0]
        n_held = int(np.clip(VALUES_HELD / self._values_per_row(), LEAST_ROWS_HELD, MOST_ROWS_HELD))
        return np.sort(rng.permutation(n_rows)[:n_held])

    def whole(self) -> Matrix:
        if self._values_per_row() == self.shape[1]:
            return self.read(np.arange(self.shape[0]))
        indices, parts = zip(*((rows, sparse.csr_array(batch)) for rows, batch in self.batches()), strict=True)
        return sparse.vstack(parts, "csr")[np.argsort(np.concatenate(indices))]

    def batches(self) -> Iterator[tuple[Array, Matrix]]:
        """Yield every row once, with its index."""
        order = np.arange(self.shape[0]) if self.positions is None else np.argsort(self.positions, kind="stable")
        for rows in np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS)):
            yield rows, self.read(rows)

    def _values_per_row(self) -> float:
        """Return the memory that a row takes, in values: its width or, if rows are many and sparse, a few's mean."""
        n_rows, width = self.shape
        if n_rows * width <= VALUES_HELD:
            return width
        some = in_fastest_format(self.read(np.arange(0, n_rows, 1 + n_rows // PROBED_ROWS)))
        return max(1, 2 * some.nnz / some.shape[0]) if sparse.issparse(some) else width
