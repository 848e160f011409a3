"""A matrix that is read a few rows at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from rtm.row_space import in_fastest_format
from rtm.validation import Array, Matrix

BATCH_ROWS = 512
PROBED_ROWS = 50


@dataclass(frozen=True)
class LazyRows:
    """For an HDF5 dataset, this is `LazyRows(dataset.shape, dataset.__getitem__)`."""

    shape: tuple[int, int]
    read: Callable[[Array], Matrix]
    """From indices, which ascend unless there are `places`, to those rows"""
    places: Array | None = None
    """Where each row is stored. Neighbours are read together."""

    def subset(self, kept: Array) -> Self:
        places = None if self.places is None else self.places[kept]
        return replace(self, shape=(len(kept), self.shape[1]), read=lambda rows: self.read(kept[rows]), places=places)

    def values_per_row(self) -> float:
        """Return the memory that a row takes, in values: its width or, if rows are sparse, a few rows' mean."""
        some = in_fastest_format(self.read(np.arange(0, self.shape[0], 1 + self.shape[0] // PROBED_ROWS)))
        return max(1, 2 * some.nnz / some.shape[0]) if sparse.issparse(some) else self.shape[1]

    def whole(self, *, as_sparse: bool = False) -> Matrix:
        if not as_sparse:
            return self.read(np.arange(self.shape[0]))
        indices, parts = zip(*((rows, sparse.csr_array(batch)) for rows, batch in self.batches()), strict=True)
        return sparse.vstack(parts, "csr")[np.argsort(np.concatenate(indices))]

    def batches(self) -> Iterator[tuple[Array, Matrix]]:
        """Yield every row once, with its index."""
        order = np.arange(self.shape[0]) if self.places is None else np.argsort(self.places, kind="stable")
        for rows in np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS)):
            yield rows, self.read(rows)
