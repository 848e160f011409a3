"""Rows that are too many to hold: each is read once, and kept as its coordinates on the leading axes of a sample.

Topics are then learned within those axes, so a row's coordinates give the same activations as its counts would.
Shapes: M rows, N words, K axes.
"""

from collections.abc import Callable, Sequence

import numpy as np

from rtm.layers import TopicLayer
from rtm.lazy_rows import LazyRows
from rtm.pretraining import leading_axes
from rtm.row_space import RowSpace, reciprocal
from rtm.validation import Array, Block, Matrix

VALUES_HELD, LEAST_ROWS_HELD = 80_000_000, 2000
"""Up to the larger of these, rows are fitted as they are. That is also the size of the sample."""
AXES = 1800
"""Over all modalities"""
MOST_UNLABELLED = 20_000
SUBSPACE_ITERATIONS = 2
"""The axes need only span the strong directions, and most of them are spare."""


class ProjectedSpace(RowSpace):
    """A sample's space, in which projected rows take the sample's place.

    Attributes:
        axes: orthonormal in the metric's geometry, (N, K).
        coordinates: X·axes, (M, K).
    """

    def __init__(self, sample: RowSpace, n_rows: int, n_axes: int, rng: np.random.Generator) -> None:
        vars(self).update(vars(sample), rows=None, _gram=None)  # each method that would use those is overridden
        self.axes = leading_axes(sample, n_axes, np.ones(len(sample.lengths)), rng, SUBSPACE_ITERATIONS)
        self.coordinates = np.zeros((n_rows, self.axes.shape[1]), np.float32)
        self.lengths, self.present = np.zeros(n_rows, np.float32), np.zeros(n_rows, bool)

    def project(self, indices: Array, block: Block) -> None:
        rows, lengths = self._normalised(block)
        self.present[indices] = lengths > 0
        rows, self.lengths[indices] = self._scaled(rows, lengths)
        self.coordinates[indices] = rows @ self.axes - np.outer(self.lengths[indices], self.frequencies @ self.axes)

    def dense_rows(self, indices: Array) -> Array:
        deviations = self.coordinates[indices] @ self.axes.T * reciprocal(self.metric)
        return deviations + np.outer(self.lengths[indices], self.frequencies)

    def activations(self, weights: Array) -> Array:
        return self.coordinates @ (self.axes.T @ (weights * reciprocal(self.metric)[:, None]))

    def precondition(self, weight_gradient: Array, bias_gradient: Array) -> Array:
        return self.axes @ (self.axes.T @ (weight_gradient - np.outer(self.frequencies, bias_gradient)))

    def combine(self, coefficients: Array) -> Array:
        return self.axes @ (self.coordinates.T @ coefficients.astype(np.float32, copy=False))

    def combined_activations(self, coefficients: Array) -> Array:
        return self.coordinates @ (self.coordinates.T @ coefficients.astype(np.float32, copy=False))

    def _squared_norms(self) -> Array:
        return np.einsum("mk,mk->m", self.coordinates, self.coordinates)

    def _centred(self, indices: Array) -> Array:
        return self.coordinates[indices]


def rows_to_fit(labelled: Array, rng: np.random.Generator) -> Array:
    """Return every labelled row, and enough of the others to show their neighbourhoods."""
    others = np.flatnonzero(~labelled)
    if len(others) > MOST_UNLABELLED:
        others = rng.choice(others, MOST_UNLABELLED, replace=False)
    return np.union1d(np.flatnonzero(labelled), others)


def spaces_of(
    rows: LazyRows,
    labelled: Array,
    blocks_of: Callable[[Matrix], Sequence[Block]],
    kind: type[TopicLayer],
    n_topics: int,
    rng: np.random.Generator,
) -> Sequence[RowSpace]:
    """Return each modality's space: of the rows themselves if they are few enough, or else of their projections."""
    n_rows, width = rows.shape
    size = rows.values_per_row() if n_rows * width > VALUES_HELD else width
    n_held = max(LEAST_ROWS_HELD, int(VALUES_HELD / size))
    if n_rows <= n_held:
        return [RowSpace(*block, kind) for block in blocks_of(rows.whole(as_sparse=size < width))]
    shuffled = rng.permutation(n_rows)
    # Half of the sample is kept for labelled rows, or rare classes would get no axes.
    first = labelled[shuffled] & (labelled[shuffled].cumsum() <= n_held // 2)
    sample = rows.subset(np.sort(shuffled[np.argsort(~first, kind="stable")[:n_held]]))
    blocks = blocks_of(sample.whole(as_sparse=size < width))
    n_axes = max(AXES // len(blocks), 2 * n_topics)
    spaces = [ProjectedSpace(RowSpace(*block, kind), n_rows, n_axes, rng) for block in blocks]
    del blocks
    for indices, batch in rows.batches():
        for space, block in zip(spaces, blocks_of(batch), strict=True):
            space.project(indices, block)
    return spaces
