"""What the classifier is fitted to: one class per row under a softmax [5], or a sigmoid for each of several tags.

Shapes: M rows, C classes or tags.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax, logit

from rtm.validation import UNLABELLED, Array, Matrix, check_labels, check_tags


class Likelihood(NamedTuple):
    log_probabilities: Callable[[Array], Array]
    curvature: float
    """No eigenvalue of the Hessian is larger, which gives Böhning's bound [14–16]."""
    exclusive: bool
    """Whether the classes compete, so that only differences between scores matter."""

    def probabilities(self, scores: Array) -> Array:
        return np.exp(self.log_probabilities(scores))

    def times_curvature(self, values: Array, *, axis: int) -> Array:
        """Multiply by A along the axis of classes: ½(I − 11ᵀ/C), or ¼I for tags."""
        return self.curvature * (values - self.exclusive * values.mean(axis=axis, keepdims=True))


SOFTMAX = Likelihood(lambda scores: log_softmax(scores, axis=1), 0.5, exclusive=True)
SIGMOID = Likelihood(log_expit, 0.25, exclusive=False)


class Targets(NamedTuple):
    """The labelled rows."""

    rows: Array
    values: Array
    """0 or 1, (M, C)"""
    likelihood: Likelihood

    def subset(self, kept: Array) -> Self:
        return self._replace(rows=self.rows[kept], values=self.values[kept])

    def weights(self, power: float) -> Array:
        """Return weights of mean 1. At a power of 1, they give every class the same total."""
        if not self.likelihood.exclusive or not len(self.rows):
            return np.ones(len(self.rows))
        weights = (self.values @ self.values.sum(axis=0)) ** -power
        return weights / weights.mean()

    def can_be_held_out(self, groups: Array) -> Array:
        """Return whether other groups have labels of a row's class, or of any of its tags. One with no tag can be."""
        order = np.argsort(groups, kind="stable")
        _, starts, cells = np.unique(groups[order], return_index=True, return_inverse=True)
        in_others = self.values.any(axis=0) & (np.add.reduceat(self.values[order], starts) < self.values.sum(axis=0))
        judged = ~self.values.any(axis=1)
        judged[order] |= (in_others[cells] & (self.values[order] > 0)).any(axis=1)
        return judged

    def resting_scores(self) -> Array:
        """Return the scores of a row about which nothing is known, (C,)."""
        shares = (self.values.sum(axis=0) + 0.5) / (len(self.rows) + 1)
        return np.zeros_like(shares) if self.likelihood.exclusive else logit(shares)

    def loss(self, scores: Array, weights: Array | float = 1.0) -> tuple[float, Array]:
        """Return the weighted log loss, and its gradient with respect to the scores."""
        logs = self.likelihood.log_probabilities(scores)
        # log(1 − p) is log p less the score.
        terms = self.values * logs if self.likelihood.exclusive else logs - (1 - self.values) * scores
        column = np.reshape(weights, (-1, 1))
        return -float((column * terms).sum()), column * (np.exp(logs) - self.values)


def targets_of(y: ArrayLike, rows: Matrix, classes: ArrayLike | None = None) -> tuple[Array, Targets]:
    """Return the sorted classes, or the tags' indices, and the targets. Given `classes` need no label."""
    shape = np.asarray(y).shape
    if shape[1:] > (1,) or (len(shape) == 2 and classes is not None):
        labelled, values = check_tags(y, rows, may_be_empty=classes is not None)
        return np.arange(values.shape[1]), Targets(labelled, values, SIGMOID)
    names, labels = check_labels(y, rows, classes)
    labelled = np.flatnonzero(labels != UNLABELLED)
    return names, Targets(labelled, np.eye(len(names))[labels[labelled]], SOFTMAX)
