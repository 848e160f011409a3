"""What is kept of the training rows' topics: enough to tell a foreign row, and to do without a missing block.

Shapes: M rows, F topics, C classes. A row's topics are 0 exactly where it lacks the block.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from rtm.group_folds import stratified_group_folds
from rtm.row_space import reciprocal, unit_rows
from rtm.validation import Array

WHITENING_RIDGE = 0.03
"""As a share of the topics' total variance."""
IMPUTING_RIDGE = 0.4
"""In rows' worth of that variance."""
FOLDS, ENOUGH_KNOWN_ROWS = 5, 150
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

    def with_classes(self, topics: Array, members: Array) -> Self:
        """`members` is 1 where a row is known to be of a class, (M, C)."""
        return self._replace(class_sums=members.T.astype(np.float32) @ self.deviations(topics))

    def similarity(self, topics: Array, trust: Array) -> Array:
        """Return each row's cosine with the nearest class, (M,), or −1 for a row with no block.

        A class's direction is that of a ridge regression of it against all other rows, so what the class shares with
        the unlabelled pile counts for little.
        """
        emphasis = np.repeat(np.sqrt(trust), self.mean.shape[1]).astype(topics.dtype)
        deviations, similarity = self.deviations(topics) * emphasis, np.full(len(topics), -1.0)
        scatter, sums = self.scatter * np.outer(emphasis, emphasis), (self.class_sums * emphasis).T
        for rows, present, kept in self._patterns(topics):
            directions, some = unit_rows(_regress(scatter, kept, sums, WHITENING_RIDGE).T), deviations[rows][:, kept]
            lengths = np.maximum(np.linalg.norm(some, axis=1), np.sqrt((present * trust) @ self.radius**2))
            cosines = some @ directions.T * reciprocal(lengths)[:, None]
            similarity[rows] = cosines.max(axis=1, initial=-1, where=directions.any(axis=1))
        return similarity

    def held_out_similarity(self, topics: Array, trust: Array, members: Array, groups: Array) -> Array:
        """Return that of some labelled rows, each under moments that leave out its group altogether."""
        sizes, found = defaultdict[int, Counter[int]](Counter), [np.zeros(0)]
        for row, column in zip(*members.nonzero(), strict=True):
            sizes[groups[row]][column] += 1
        names = sorted(sizes, key=lambda group: -sizes[group].total())
        for fold in stratified_group_folds([sizes[group] for group in names], FOLDS):
            kept = ~np.isin(groups, [names[index] for index in fold])
            judged = ~kept & members[:, members[kept].any(axis=0)].any(axis=1)
            if judged.any() and sum(map(len, found)) < ENOUGH_KNOWN_ROWS:
                sample = np.random.default_rng(0).permutation(np.flatnonzero(kept))[: self.n_rows]  # as ours were
                moments = Moments.of(topics[sample], self.radius).with_classes(topics[kept], members[kept])
                found.append(moments.similarity(topics[judged], trust))
        return (similarity := np.concatenate(found))[similarity > -1]

    def block_scores(self, topics: Array, coef: Array, *, with_stand_ins: bool) -> Array:
        """Return each block's part of the scores, (M, blocks, C). A row's blocks can speak for those that it lacks.

        They add the regression of the missing scores on their topics, so a class gains nothing from an absence. What
        that regression leaves open lowers the confidence, by MacKay's approximation.
        """
        scores = by_block(topics, coef.T, len(self.mean))
        for rows, present, kept in self._patterns(topics) if with_stand_ins else ():
            if (missing := (coef * ~kept).T).any():
                products, weights = self.scatter @ missing, np.zeros_like(missing)
                weights[kept] = _regress(self.scatter, kept, products, IMPUTING_RIDGE / self.n_rows)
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


def _regress(scatter: Array, kept: Array, products: Array, ridge: float) -> Array:
    """Return the weights of a ridge regression on the `kept` topics, given the targets' products with all topics."""
    matrix = scatter[kept][:, kept].astype(np.float64)
    matrix[np.diag_indices_from(matrix)] += max(float(ridge * matrix.trace()), 1e-6)
    return linalg.cho_solve(linalg.cho_factor(matrix, overwrite_a=True, check_finite=False), products[kept])


def quantiles(known: Array) -> Array:
    """Return the similarities at equal steps of familiarity from 0 to 1, or none if fewer than two rows are known."""
    if len(known) < 2:
        return np.zeros(0)
    # The next known row may well fall outside those seen, so the ends are a standard deviation further out.
    margin = known.std() + 1e-6
    return np.array([known.min() - margin, *np.sort(known), known.max() + margin])
