"""What the classifier is fitted to: one class per row under a softmax [5], or a sigmoid for each of several tags.

Shapes: M rows, C classes or tags.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_expit, log_softmax, logit

from rtm.validation import Array

SMOOTHING = 0.25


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

    def smoothed(self) -> Self:
        """Return classes that are not quite certain. A softmax then draws on all rows, and not only the hardest."""
        return self._replace(
            values=self.values + self.likelihood.exclusive * SMOOTHING * (1 / self.values.shape[1] - self.values)
        )

    def weights(self, power: float = 1.0) -> Array:
        """Return weights of mean 1 that give every class the same total, since labels are seldom a random sample."""
        if not self.likelihood.exclusive or not len(self.rows):
            return np.ones(len(self.rows))
        weights = (self.values @ self.values.sum(axis=0)) ** -power
        return weights / weights.mean()

    def rarest(self) -> Array:
        """Return each row's class, or its rarest tag, or C for a row with none."""
        sizes = np.where(self.values, self.values.sum(axis=0), np.inf)
        return np.where(self.values.any(axis=1), sizes.argmin(axis=1), self.values.shape[1])

    def resting_scores(self) -> Array:
        """Return the scores of a row about which nothing is known, (C,)."""
        shares = (self.values.sum(axis=0) + 0.5) / (len(self.rows) + 1)
        return np.zeros_like(shares) if self.likelihood.exclusive else logit(shares)

    def loss(self, scores: Array, weights: Array) -> tuple[float, Array]:
        """Return the weighted log loss, and its gradient with respect to the scores."""
        logs = self.likelihood.log_probabilities(scores)
        # log(1 − p) is log p less the score.
        terms = self.values * logs if self.likelihood.exclusive else logs - (1 - self.values) * scores
        return -float(weights @ terms.sum(axis=1)), weights[:, None] * (np.exp(logs) - self.values)
