"""The E-step: coordinate ascent on the bound [17] over q(η), q(α) and q(t).

Shapes: M rows, C classes, F topics. Böhning's point ψ is always the best one, ⟨η⟩⟨r⟩ [20].
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln, log_softmax, softmax

from rtm.layers import rectified_moments, topic_posterior
from rtm.validation import Array
from rtm.weight_posterior import WeightCovariance, times_curvature, weight_posterior

MEAN_ITERATIONS = 60
MEAN_TOLERANCE = 1e-5
TYPICAL_CURVATURE = 0.02
"""A typical p·(1 − p) of a fitted softmax. It only preconditions the search for ⟨η⟩."""
SWEEP_BLOCK = 32
"""Topics whose coupling to all the others is found by one matrix product."""


class Gamma(NamedTuple):
    """A Gamma distribution over each precision α."""

    shape: float
    rate: Array

    @property
    def mean(self) -> Array:
        return self.shape / self.rate

    @property
    def mean_log(self) -> Array:
        return digamma(self.shape) - np.log(self.rate)

    def expected_log_density(self, under: "Gamma") -> Array:
        normaliser = self.shape * np.log(self.rate) - gammaln(self.shape)
        return normaliser + (self.shape - 1) * under.mean_log - self.rate * under.mean


class Posterior:
    """The variational posterior of the classifier and of the topics of the rows that it is fitted to.

    Args:
        targets: class probabilities, (M, C); one-hot for a labelled row.
        beta: the topics' activations, (M, F).
        present: false where a row lacks the topic's modality, which holds r at 0, (M, F).
        hyperprior: the prior of α.
        precisions: the first q(α), (C, F).
    """

    covariance: WeightCovariance

    def __init__(self, targets: Array, beta: Array, present: Array, hyperprior: Gamma, precisions: Gamma) -> None:
        self.targets = targets
        self.present = present
        self.hyperprior = hyperprior
        self.precisions = precisions
        self.weights = np.zeros_like(precisions.rate)
        self.reset_topics(beta)

    def reset_topics(self, beta: Array) -> None:
        """Take new activations, and set q(t) to their prior N(β, I)."""
        self.beta = np.asfortranarray(beta, dtype=np.float64)
        mean, variance = rectified_moments(self.beta)
        self.topics = np.asfortranarray(mean * self.present)
        self.topic_variances = (variance * self.present).sum(axis=0)
        self.topic_divergence = 0.0

    def update(self) -> Array:
        """Update every factor once, and return ⟨t⟩ − β."""
        self.update_weights()
        self.refine_mean()
        self.update_precisions()
        return self.update_topics()

    def update_weights(self) -> None:
        """Update q(η) [18, 21]."""
        linear_term = self._working_targets().T @ self.topics
        self.weights, self.covariance = weight_posterior(self._scatter(), self.precisions.mean, linear_term)

    def refine_mean(self) -> None:
        """Maximise over ⟨η⟩ and ψ together, as alternating [20] and [21] crawls on separable data."""
        precisions = self.precisions.mean
        scale = 1 / np.sqrt(precisions + TYPICAL_CURVATURE * len(self.topics) * self.topics.var(axis=0))

        def loss(scaled: Array) -> tuple[float, Array]:
            weights = scaled.reshape(scale.shape) * scale
            log_probabilities = log_softmax(weights @ self.topics.T, axis=0)
            pull = precisions * weights + times_curvature(weights, axis=0) * self.topic_variances
            gradient = pull - (self.targets.T - np.exp(log_probabilities)) @ self.topics
            value = 0.5 * np.vdot(weights, pull) - (self.targets.T * log_probabilities).sum()
            return value, (gradient * scale).ravel()

        options = {"maxiter": MEAN_ITERATIONS, "ftol": MEAN_TOLERANCE, "maxcor": 5}
        result = minimize(loss, (self.weights / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
        self.weights = result.x.reshape(scale.shape) * scale

    def update_precisions(self) -> None:
        """Update q(α) [19, 22]."""
        self.precisions = Gamma(self.hyperprior.shape + 0.5, self.hyperprior.rate + 0.5 * self._squared_weights())

    def update_topics(self) -> Array:
        """Update q(t), one topic at a time [23, 28–32]. Return ⟨t⟩ − β, the bound's gradient with respect to β."""
        coupling = self.covariance.curvature + self.weights.T @ times_curvature(self.weights, axis=0)  # G
        working_targets = self._working_targets()
        shifts = np.empty_like(self.beta)
        self.topic_divergence = 0.0
        for start in range(0, len(coupling), SWEEP_BLOCK):
            block = slice(start, start + SWEEP_BLOCK)
            fields = self.weights[:, block].T @ working_targets.T - coupling[block] @ self.topics.T
            changes = np.zeros_like(fields)
            for offset, field in enumerate(fields):
                j = start + offset
                g, present, previous = coupling[j, j], self.present[:, j], self.topics[:, j]
                q = topic_posterior(self.beta[:, j], field + g * previous - coupling[j, block] @ changes, g)
                mean = q.mean * present
                changes[offset] = mean - previous
                self.topics[:, j] = mean
                shifts[:, j] = q.shift * present
                self.topic_variances[j] = q.variance @ present
                self.topic_divergence += q.divergence @ present
        return shifts

    def bound(self) -> float:
        """Return the bound [17], less the intractable Σ log P(v)."""
        likelihood = (
            np.vdot(self.targets, log_softmax(self.scores(), axis=1))
            - 0.5 * np.vdot(self.covariance.curvature, self._scatter())
            - 0.5 * np.vdot(self.weights * self.topic_variances, times_curvature(self.weights, axis=0))
        )
        q = self.precisions
        weight_terms = 0.5 * (q.mean_log - q.mean * self._squared_weights() + 1)
        precision_terms = self.hyperprior.expected_log_density(q) - q.expected_log_density(q)
        prior_terms = (weight_terms + precision_terms).sum() + 0.5 * self.covariance.log_determinant
        return float(likelihood + prior_terms - self.topic_divergence)

    def scores(self) -> Array:
        """Return ψ, (M, C)."""
        return self.topics @ self.weights.T

    def _working_targets(self) -> Array:
        """Return u = y + Aψ − softmax(ψ) [15]."""
        scores = self.scores()
        return self.targets + times_curvature(scores, axis=1) - softmax(scores, axis=1)

    def _scatter(self) -> Array:
        return self.topics.T @ self.topics + np.diag(self.topic_variances)

    def _squared_weights(self) -> Array:
        return self.weights**2 + self.covariance.variances
