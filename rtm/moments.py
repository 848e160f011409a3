"""What is kept of the training rows' topics: enough to tell a foreign row, and to do without a missing block.

Shapes: M rows, F topics, C classes. A row's topics are 0 exactly where it lacks the block.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from rtm.row_space import reciprocal, unit_rows
from rtm.validation import Array

WHITENING_RIDGE = 0.03
"""As a share of the topics' total variance."""
IMPUTING_RIDGE = 0.4
"""In rows' worth of that variance."""
TAIL = 3.0
"""In standard deviations. A few labelled rows are often typical ones, and the next may fall far outside them."""
MOST_KNOWN_ROWS = 500
"""Enough for the quantiles that `familiarity` reads."""


class Moments(NamedTuple):
    mean: Array
    """Over the rows that have each block, (blocks, F / blocks)"""
    scatter: Array
    """Of the rows about that mean, labelled or not, (F, F)"""
    n_rows: int
    radius: Array
    """How far from the mean a row is in each block, with the part that no topic holds; or 0 to ignore that part"""
    class_sums: Array
    """Of the labelled rows' deviations, (C, F)"""

    @classmethod
    def of(cls, topics: Array, radius: Array) -> Self:
        blocks = topics.reshape(len(topics), len(radius), -1)
        mean = blocks.sum(axis=0, dtype=np.float64) / np.maximum(blocks.any(axis=2).sum(axis=0), 1)[:, None]
        moments = cls(mean.astype(np.float32), np.zeros(0), len(topics), radius, np.zeros((0, topics.shape[1])))
        deviations = moments.deviations(topics)
        return moments._replace(scatter=deviations.T @ deviations)

    def presence(self, topics: Array) -> Array:
        """Return which blocks each row has, (M, blocks). A block that no training row had is ignored."""
        return topics.reshape(len(topics), *self.mean.shape).any(axis=2) & self.mean.any(axis=1)

    def deviations(self, topics: Array, unit: float = 1.0) -> Array:
        """Return the topics less their mean, in that unit, and 0 for a block that a row lacks."""
        blocks = topics.reshape(len(topics), *self.mean.shape) - self.mean.astype(topics.dtype)
        blocks *= (self.presence(topics) / unit).astype(topics.dtype)[:, :, None]
        return blocks.reshape(topics.shape)

    def uncentred(self, coef: Array) -> Array:
        """Return weights that give topics the scores that `coef` gives deviations, by each block's constant topic."""
        blocks = coef.reshape(len(coef), *self.mean.shape).copy()
        blocks[:, :, -1] -= np.einsum("cbf,bf->cb", blocks, self.mean) * reciprocal(self.mean[:, -1].astype(float))
        return blocks.reshape(coef.shape)

    def similarity(
        self, topics: Array, trust: Array, classes: Array | None = None, left_out: Array | None = None
    ) -> Array:
        """Return each row's cosine with the nearest class, (M,), or −1 for a row with no block.

        A class's direction is that of a ridge regression of it against all other rows, so what the class shares with
        the unlabelled pile counts for little. For a training row, `left_out` is taken from the sum of its class.
        """
        emphasis = np.repeat(np.sqrt(trust), self.mean.shape[1]).astype(topics.dtype)
        deviations, similarity = self.deviations(topics) * emphasis, np.full(len(topics), -1.0)
        scatter = self.scatter * np.outer(emphasis, emphasis)
        for rows, present, kept in self._patterns(topics):
            regress, some = _regression(scatter, kept, WHITENING_RIDGE), deviations[rows][:, kept]
            directions = unit_rows(regress((self.class_sums * emphasis).T).T)
            products = some @ directions.T.astype(some.dtype)
            if classes is not None and left_out is not None:
                others = regress(((self.class_sums[classes[rows]] - left_out[rows]) * emphasis).T).T
                products[np.arange(len(rows)), classes[rows]] = np.einsum("mf,mf->m", some, unit_rows(others))
            lengths = np.maximum(np.linalg.norm(some, axis=1), np.sqrt((present * trust) @ self.radius**2))
            cosines = products * reciprocal(lengths)[:, None]
            similarity[rows] = cosines.max(axis=1, initial=-1, where=directions.any(axis=1))
        return similarity

    def held_out_similarity(self, topics: Array, trust: Array, members: Array, groups: Array) -> Array:
        """Return that of some labelled rows, each to classes that leave out its group."""
        classes = members.argmax(axis=1)
        _, cells, sizes = np.unique(groups * members.shape[1] + classes, return_inverse=True, return_counts=True)
        judged = np.flatnonzero(members.any(axis=1) & (sizes[cells] < members.sum(axis=0)[classes]))
        judged = judged[:: 1 + len(judged) // MOST_KNOWN_ROWS]
        mates = np.flatnonzero(np.isin(cells, cells[judged]) & members.any(axis=1))
        wanted, in_cell = np.unique(cells[mates], return_inverse=True)
        sums = np.zeros((len(wanted), topics.shape[1]), np.float32)
        np.add.at(sums, in_cell, self.deviations(topics[mates]))
        found = self.similarity(topics[judged], trust, classes[judged], sums[np.searchsorted(wanted, cells[judged])])
        return found[found > -1]

    def block_scores(self, topics: Array, coef: Array, *, with_stand_ins: bool) -> Array:
        """Return each block's part of the scores, (M, blocks, C). A row's blocks can speak for those that it lacks.

        They add the regression of the missing scores on their topics, so a class gains nothing from an absence. What
        that regression leaves open lowers the confidence, by MacKay's approximation.
        """
        scores = by_block(topics, coef.T, len(self.mean))
        for rows, present, kept in self._patterns(topics) if with_stand_ins else ():
            if (missing := (coef * ~kept).T).any():
                products, weights = self.scatter @ missing, np.zeros_like(missing)
                weights[kept] = _regression(self.scatter, kept, IMPUTING_RIDGE / self.n_rows)(products)
                scores[rows] += by_block(self.deviations(topics[rows]), weights, len(self.mean))
                scores[rows] += np.outer(present / present.sum(), self.mean.ravel() @ missing)
                unexplained = np.vdot(missing - weights, products) / (self.n_rows * len(coef))
                scores[rows] /= np.sqrt(1 + np.pi / 4 * max(unexplained, 0))
        return scores

    def _patterns(self, topics: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the rows that have the same blocks, those blocks, and their topics."""
        patterns, which = np.unique(self.presence(topics), axis=0, return_inverse=True)
        for index in np.flatnonzero(patterns.any(axis=1)):
            present = patterns[index]
            yield np.flatnonzero(which.ravel() == index), present, np.repeat(present, self.mean.shape[1])


def by_block(rows: Array, weights: Array, n_blocks: int) -> Array:
    """Return the terms of rows @ weights from each of that many equal blocks of columns, (M, blocks, C)."""
    pairs = zip(np.hsplit(rows, n_blocks), np.vsplit(weights, n_blocks), strict=True)
    return np.stack([block @ block_weights for block, block_weights in pairs], axis=1)


def _regression(scatter: Array, kept: Array, ridge: float) -> Callable[[Array], Array]:
    """Return the function from products with all topics to the weights of a ridge regression on the `kept` ones."""
    matrix = scatter[kept][:, kept].astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += max(float(ridge * matrix.trace()), 1e-6)
    factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    return lambda products: linalg.cho_solve(factor, products[kept], check_finite=False)


def quantiles(known: Array, tail: float = TAIL) -> Array:
    """Return the similarities at equal steps of familiarity from 0 to 1, or none if fewer than two rows are known."""
    if len(known) < 2:
        return np.zeros(0)
    margin = tail * known.std() + 1e-6
    return np.array([known.min() - margin, *np.sort(known), known.max() + margin])
