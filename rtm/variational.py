"""The paper's E-step: coordinate ascent on the bound [17] over q(η), q(α) and q(t).

Shapes: M rows, C classes, F topics. Böhning's point ψ is always the best one, ⟨η⟩⟨r⟩ [20].
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, gammaln

from rtm.layers import rectified_moments, topic_posterior
from rtm.likelihoods import Targets
from rtm.validation import Array
from rtm.weight_posterior import WeightCovariance, weight_posterior

MEAN_ITERATIONS = 60
MEAN_TOLERANCE = 1e-5
TYPICAL_CURVATURE = 0.02
"""A typical p·(1 − p) of a fitted softmax. It only preconditions the search for ⟨η⟩."""
SWEEP_BLOCK = 32
"""Topics whose coupling to all the others is found by one matrix product. They also bound temporary arrays."""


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

    def expected_log_density(self, under: Gamma) -> Array:
        normaliser = self.shape * np.log(self.rate) - gammaln(self.shape)
        return normaliser + (self.shape - 1) * under.mean_log - self.rate * under.mean


class Posterior:
    """The variational posterior of the classifier and of the topics of the rows that it is fitted to.

    Args:
        beta: the topics' activations, (M, F).
        present: false where a row lacks the topic's modality, which holds r at 0, (M, F).
        hyperprior: over each weight's precision α [7, 8].
        precisions: the first q(α), (C, F).

    Attributes:
        weights: ⟨η⟩, (C, F).
        offsets: added to the scores, (C,). They are learned for tags, and 0 for classes.
    """

    covariance: WeightCovariance

    def __init__(self, targets: Targets, beta: Array, present: Array, hyperprior: Gamma, precisions: Gamma) -> None:
        self.targets, self.likelihood = targets, targets.likelihood
        self.present, self.hyperprior, self.precisions = present, hyperprior, precisions
        self.weights, self.offsets = np.zeros(precisions.rate.shape), targets.resting_scores()
        self.topics, self.topic_variances = np.empty(beta.shape, order="F"), np.empty(beta.shape[1])
        self.reset_topics(beta)

    def reset_topics(self, beta: Array) -> None:
        """Take new activations, and set q(t) to their prior N(β, I)."""
        self.beta = np.asfortranarray(beta)
        for block in self._topic_blocks():
            mean, variance = rectified_moments(self.beta[:, block].astype(np.float64))
            self.topics[:, block] = mean * self.present[:, block]
            self.topic_variances[block] = (variance * self.present[:, block]).sum(axis=0)
        self.topic_divergence = 0.0

    def update(self) -> Array:
        """Update every factor once, and return ⟨t⟩ − β."""
        self.update_weights()
        self.refine_mean()
        self.update_precisions()
        return self.update_topics()

    def update_weights(self) -> None:
        """Update q(η) [18, 21]."""
        linear_term, precisions = self._working_targets().T @ self.topics, self.precisions.mean
        self.weights, self.covariance = weight_posterior(self._scatter(), precisions, linear_term, self.likelihood)

    def refine_mean(self) -> None:
        """Maximise over ⟨η⟩ and ψ together, as alternating [20] and [21] crawls on separable data."""
        features, precisions = np.pad(self.topics, ((0, 0), (0, 1)), constant_values=1), self.precisions.mean
        curvatures = np.append(self.topics.var(axis=0), 1) * TYPICAL_CURVATURE * len(features)
        scale = (np.pad(precisions, ((0, 0), (0, 1))) + curvatures) ** -0.5
        start = np.column_stack([self.weights, self.offsets]) / scale

        def loss(scaled: Array) -> tuple[float, Array]:
            parameters = scaled.reshape(start.shape) * scale
            weights = parameters[:, :-1]
            value, slopes = self.targets.loss(features @ parameters.T)
            pull = precisions * weights + self.likelihood.times_curvature(weights, axis=0) * self.topic_variances
            gradient = slopes.T @ features
            gradient[:, :-1] += pull
            gradient[:, -1] *= not self.likelihood.exclusive
            return value + 0.5 * np.vdot(weights, pull), (gradient * scale).ravel()

        options = {"maxiter": MEAN_ITERATIONS, "ftol": MEAN_TOLERANCE, "maxcor": 5}
        best = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options).x.reshape(start.shape)
        self.weights, self.offsets = (best * scale)[:, :-1], (best * scale)[:, -1]

    def update_precisions(self) -> None:
        """Update q(α) [19, 22]."""
        self.precisions = Gamma(self.hyperprior.shape + 0.5, self.hyperprior.rate + self._squared_weights() / 2)

    def update_topics(self) -> Array:
        """Update q(t), one topic at a time [23, 28–32]. Return ⟨t⟩ − β, the bound's gradient with respect to β."""
        weights = self.weights
        coupling = self.covariance.curvature + weights.T @ self.likelihood.times_curvature(weights, axis=0)  # G
        working_targets = self._working_targets()
        shifts = np.empty_like(self.beta)
        self.topic_divergence = 0.0
        for block in self._topic_blocks():
            fields = weights[:, block].T @ working_targets.T - coupling[block] @ self.topics.T
            changes = np.zeros_like(fields)
            for offset, field in enumerate(fields):
                j = block.start + offset
                g, present, previous = coupling[j, j], self.present[:, j], self.topics[:, j]
                h = field + g * previous - coupling[j, block] @ changes
                q = topic_posterior(self.beta[:, j].astype(np.float64), h, g)
                mean = q.mean * present
                changes[offset] = mean - previous
                self.topics[:, j] = mean
                shifts[:, j] = q.shift * present
                self.topic_variances[j] = q.variance @ present
                self.topic_divergence += q.divergence @ present
        return shifts

    def bound(self) -> float:
        """Return the bound [17], less the intractable Σ log P(v)."""
        weights, q = self.weights, self.precisions
        likelihood = (
            -self.targets.loss(self.scores() + self.offsets)[0]
            - 0.5 * np.vdot(self.covariance.curvature, self._scatter())
            - 0.5 * np.vdot(weights * self.topic_variances, self.likelihood.times_curvature(weights, axis=0))
        )
        weight_terms = 0.5 * (q.mean_log + 1 - q.mean * self._squared_weights())
        precision_terms = self.hyperprior.expected_log_density(q) - q.expected_log_density(q)
        prior_terms = (weight_terms + precision_terms).sum() + 0.5 * self.covariance.log_determinant
        return float(likelihood + prior_terms - self.topic_divergence)

    def scores(self) -> Array:
        """Return ψ, (M, C)."""
        return self.topics @ self.weights.T

    def _topic_blocks(self) -> list[slice]:
        return [slice(start, start + SWEEP_BLOCK) for start in range(0, len(self.topic_variances), SWEEP_BLOCK)]

    def _working_targets(self) -> Array:
        """Return u = y + Aψ − softmax(ψ) [15]."""
        scores = self.scores()
        errors = self.targets.values - self.likelihood.probabilities(scores + self.offsets)
        return errors + self.likelihood.times_curvature(scores, axis=1)

    def _scatter(self) -> Array:
        """Return S, (F, F)."""
        return self.topics.T @ self.topics + np.diag(self.topic_variances)

    def _squared_weights(self) -> Array:
        return np.square(self.weights) + self.covariance.variances
