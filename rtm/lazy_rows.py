"""A matrix that is read a few rows at a time, so that it need not fit in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rtm.validation import Array, Matrix

BATCH_ROWS = 512


@dataclass(frozen=True)
class LazyRows:
    """For an HDF5 dataset, this is `LazyRows(dataset.shape, dataset.__getitem__)`."""

    shape: tuple[int, int]
    read: Callable[[Array], Matrix]
    """From indices, which ascend unless there are `places`, to those rows"""
    places: Array | None = None
    """Where each row is stored. Neighbours are read together."""
    values_per_row: float | None = None
    """Of sparse rows"""

    def subset(self, kept: Array) -> Self:
        places = None if self.places is None else self.places[kept]
        return replace(self, shape=(len(kept), self.shape[1]), read=lambda rows: self.read(kept[rows]), places=places)

    def whole(self) -> Matrix:
        return self.read(np.arange(self.shape[0]))

    def batches(self) -> Iterator[tuple[Array, Matrix]]:
        """Yield every row once, with its index."""
        order = np.arange(self.shape[0]) if self.places is None else np.argsort(self.places, kind="stable")
        for rows in np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS)):
            yield rows, self.read(rows)
