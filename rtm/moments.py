"""What is kept of the training rows' topics: enough to tell a foreign row, and to do without a missing block.

Shapes: M rows, F topics, C classes. A row's topics are 0 exactly where it lacks the block.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from rtm.row_space import unit_rows
from rtm.validation import Array

WHITENING_RIDGE = 0.03
"""As a share of the topics' total variance."""
IMPUTING_RIDGE = 0.4
"""In rows' worth of that variance."""


def centred(topics: Array, mean: Array | None = None) -> Array:
    """Return one block's topics less their mean. A row that lacks the block stays 0."""
    return topics.any(axis=1, keepdims=True) * (topics - (_mean(topics) if mean is None else mean))


def _mean(topics: Array) -> Array:
    """Over the rows that have the block."""
    return topics.sum(axis=0) / max(topics.any(axis=1).sum(), 1)


class Moments(NamedTuple):
    mean: Array
    """Over the rows that have each block, (blocks, F / blocks)"""
    scatter: Array
    """Of all rows about that mean, labelled or not, (F, F)"""
    class_sums: Array
    """(C, F)"""
    n_rows: int

    @classmethod
    def of(cls, blocks: list[Array], members: Array) -> Self:
        """`members` is 1 where a row is known to be of a class, (M, C)."""
        mean = np.array([_mean(block) for block in blocks])
        deviations = np.hstack([centred(*pair).astype(np.float32) for pair in zip(blocks, mean, strict=True)])
        return cls(mean, deviations.T @ deviations, members.T @ deviations, len(deviations))

    def scaled(self, factors: Array) -> Self:
        """Return the moments of topics that are multiplied by a factor for each block."""
        each = np.repeat(factors, self.mean.shape[1])
        return self._replace(
            mean=self.mean * factors[:, None],
            scatter=self.scatter * np.outer(each, each),
            class_sums=self.class_sums * each,
        )

    def likeness(self, blocks: list[Array], own_class: Array | None = None, own_sums: Array | None = None) -> Array:
        """Return each row's cosine with the nearest class, (M,), or −1 for a row with no block.

        A class's direction is that of a ridge regression of it against all other rows, so what the class shares with
        the unlabelled pile counts for little. A training row's `own_sums` are left out of its `own_class`.
        """
        deviations, likeness = self._deviations(blocks), np.full(len(blocks[0]), -1.0)
        for rows, kept in self._patterns(blocks):
            units = unit_rows(deviations[np.ix_(rows, kept)])
            directions = unit_rows(self._regress(kept, self.class_sums.T, WHITENING_RIDGE).T)
            cosines = units @ directions.T
            if own_class is not None and own_sums is not None:
                others = self._regress(kept, (self.class_sums[own_class[rows]] - own_sums[rows]).T, WHITENING_RIDGE).T
                cosines[np.arange(len(rows)), own_class[rows]] = np.einsum("mf,mf->m", units, unit_rows(others))
            likeness[rows] = cosines.max(axis=1, initial=-1, where=directions.any(axis=1))
        return likeness

    def held_out_likeness(
        self, seen: list[Array], as_new: list[Array], members: Array, groups: Array, judged: slice
    ) -> Array:
        """Return the likeness of the `judged` labelled rows, each to classes that leave out its group."""
        own_class = members.argmax(axis=1)
        _, cells, sizes = np.unique(groups * members.shape[1] + own_class, return_inverse=True, return_counts=True)
        in_cell = sparse.csr_array((np.ones(len(cells), np.float32), (cells, np.arange(len(cells)))))
        cells, own_class = cells[judged], own_class[judged]
        wanted, places = np.unique(cells, return_inverse=True)
        sums = np.hstack([in_cell[wanted] @ centred(*pair) for pair in zip(seen, self.mean, strict=True)])
        likeness = self.likeness(as_new, own_class, sums[places])
        has_other_groups = sizes[cells] < members.sum(axis=0)[own_class]
        return likeness[has_other_groups]

    def with_stand_ins(self, blocks: list[Array], coef: Array, scores: Array) -> Array:
        """Return `scores`, (M, blocks, C), in which a row's blocks also speak for those that it lacks.

        They add the regression of the missing scores on their own topics, so a class gains nothing from an absence.
        What that regression leaves open lowers the confidence, by MacKay's approximation.
        """
        deviations, scores = self._deviations(blocks), scores.copy()
        for rows, kept in self._patterns(blocks):
            if kept.all():
                continue
            missing, present = (coef * ~kept).T, kept[:: self.mean.shape[1]]
            products, weights = self.scatter @ missing, np.zeros_like(missing)
            weights[kept] = self._regress(kept, products, IMPUTING_RIDGE / self.n_rows)
            parts = zip(np.hsplit(deviations[rows], len(blocks)), np.vsplit(weights, len(blocks)), strict=True)
            scores[rows] += np.stack([own @ own_weights for own, own_weights in parts], axis=1)
            scores[rows] += np.outer(present / present.sum(), self.mean.ravel() @ missing)
            unexplained = np.vdot(missing - weights, products) / (self.n_rows * len(coef))
            scores[rows] /= np.sqrt(1 + np.pi / 4 * max(unexplained, 0))
        return scores

    def _deviations(self, blocks: list[Array]) -> Array:
        return np.hstack(list(map(centred, blocks, self.mean, strict=True)))

    def _patterns(self, blocks: list[Array]) -> Iterator[tuple[Array, Array]]:
        """Yield the rows that have the same blocks, and those blocks' topics. A block never trained on is ignored."""
        present = np.column_stack([block.any(axis=1) for block in blocks]) & self.mean.any(axis=1)
        patterns, which = np.unique(present, axis=0, return_inverse=True)
        for index in np.flatnonzero(patterns.any(axis=1)):
            yield np.flatnonzero(which.ravel() == index), np.repeat(patterns[index], self.mean.shape[1])

    def _regress(self, kept: Array, products: Array, ridge: float) -> Array:
        scatter = self.scatter[np.ix_(kept, kept)].astype(np.float64)
        scatter += max(float(ridge * scatter.trace()), 1e-6) * np.eye(len(scatter))
        return linalg.cho_solve(linalg.cho_factor(scatter, check_finite=False), products[kept])


def familiarity(likeness: Array, known: Array) -> Array:
    """Return the share of `known` rows, which are sorted and were held out, that are less like their classes."""
    if len(known) < 2:
        return np.full(len(likeness), np.nan)
    # The next known row may well fall outside those seen, so the ends are a standard deviation further out.
    margin = known.std() + 1e-6
    return np.interp(likeness, [known[0] - margin, *known, known[-1] + margin], np.linspace(0, 1, len(known) + 2))
