"""The Replicated Softmax [1–3], its Gaussian counterpart, and one step of contrastive divergence [24–26].

Rectified topics are r = max(0, t) with t ~ N(β, 1) [4]; their posterior is [23, 28–32]. Shapes: M rows, N words,
F topics.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, logsumexp, ndtr, softmax

from rtm.validation import Array, Matrix

RESTING_ACTIVATION = 5.0
"""Added to a rectified topic's β. A weak topic, whose |β| is mostly noise, then stays in its linear range."""


class TopicPosterior(NamedTuple):
    """Moments of q(t) ∝ N(t | β, 1)·exp(h·r − ½g·r²)."""

    mean: Array
    """⟨r⟩"""
    variance: Array
    """⟨r²⟩ − ⟨r⟩²"""
    shift: Array
    """⟨t⟩ − β, the gradient of the bound with respect to β"""
    divergence: Array
    """KL(q ‖ N(β, 1))"""


def rectified_moments(beta: Array) -> tuple[Array, Array]:
    """Return the mean of r, β·Φ(β) + φ(β), and its variance, from E[r²] = β·E[r] + Φ(β)."""
    active = ndtr(beta)
    mean = beta * active + np.exp(-0.5 * beta**2) / math.sqrt(2 * math.pi)
    return mean, np.maximum(mean * (beta - mean) + active, 0)


def rectified_mean(beta: Array) -> Array:
    return rectified_moments(beta)[0]


def topic_posterior(beta: Array, h: Array, g: Array | float) -> TopicPosterior:
    """Return the moments of q(t): a Gaussian truncated to t > 0 joined to the prior truncated to t < 0."""
    variance = 1 / (1 + g)
    deviation = np.sqrt(variance)
    centre = variance * (beta + h)
    z = centre / deviation
    # ½z² − ½β², expanded so that nothing large cancels when β is in the hundreds.
    exponent = 0.5 * variance * (h * (2 * beta + h) - g * beta**2)
    log_active = np.log(deviation) + exponent + log_ndtr(z)
    log_inactive = log_ndtr(-beta)
    active = expit(log_active - log_inactive)
    active_mean = centre + deviation * _inverse_mills_ratio(z)
    mean = active * active_mean
    second_moment = active * (variance + centre * active_mean)
    # Integrating q's derivative by parts gives ⟨t⟩ − β = h·P(t > 0) − g·⟨r⟩.
    shift = h * active - g * mean
    divergence = h * mean - 0.5 * g * second_moment - np.logaddexp(log_active, log_inactive)
    return TopicPosterior(mean, second_moment - mean**2, shift, divergence)


def _inverse_mills_ratio(x: Array) -> Array:
    """Return φ(x)/Φ(x)."""
    return math.sqrt(2 / math.pi) / erfcx(x / -math.sqrt(2))


class TopicLayer(NamedTuple):
    """One modality's parameters, or a gradient with respect to them."""

    weights: Array
    """W, (N, F)"""
    word_bias: Array
    """a, (N,)"""
    topic_bias: Array
    """b, (F,)"""

    @staticmethod
    def lengths(rows: Matrix) -> Array:
        """Return K, (M,)."""
        return rows.sum(axis=1)

    @classmethod
    def bias_lengths(cls, rows: Matrix) -> Array:
        """Return what multiplies b, (M,)."""
        return cls.lengths(rows)

    @staticmethod
    def visible_mean(logits: Array) -> Array:
        """Return E[v]/K, given a + Wr."""
        return softmax(logits, axis=1)

    @staticmethod
    def log_partition(logits: Array) -> Array:
        """Return the function of a + Wr whose gradient is `visible_mean`, (M,)."""
        return logsumexp(logits, axis=1)

    def activations(self, rows: Matrix, lengths: Array | None = None) -> Array:
        """Return β = Wᵀv + K·b, (M, F). A reconstruction passes the lengths of the rows that it stands for."""
        return rows @ self.weights + np.outer(self.bias_lengths(rows) if lengths is None else lengths, self.topic_bias)

    def reconstruct(self, lengths: Array, topics: Array) -> Array:
        """Return E[v] given the topics, (M, N). The lengths may be fractional."""
        return self.visible_mean(topics @ self.weights.T + self.word_bias) * lengths[:, None]


class EuclideanLayer(TopicLayer):
    """b goes with a row's Euclidean length in place of K, so that how widely its words are spread is evidence too."""

    @classmethod
    def bias_lengths(cls, rows: Matrix) -> Array:
        return np.sqrt((rows * rows).sum(axis=1))


class GaussianLayer(TopicLayer):
    """For a dense block: v is the sum of K draws from N(a + Wr, I), and K is taken as its root mean square."""

    @staticmethod
    def lengths(rows: Matrix) -> Array:
        return np.sqrt(np.mean(rows**2, axis=1))

    @staticmethod
    def visible_mean(logits: Array) -> Array:
        return logits

    @staticmethod
    def log_partition(logits: Array) -> Array:
        return 0.5 * np.sum(logits**2, axis=1)


class Units(NamedTuple):
    """How topics respond to their activations."""

    mean: Callable[[Array], Array]
    sample: Callable[[Array, np.random.Generator], Array]


RECTIFIED = Units(
    lambda beta: rectified_mean(beta + RESTING_ACTIVATION),
    lambda beta, rng: np.maximum(beta + RESTING_ACTIVATION + rng.standard_normal(beta.shape, beta.dtype), 0),
)
BINARY = Units(expit, lambda beta, rng: (rng.random(beta.shape) < expit(beta)).astype(beta.dtype))


def contrast(counts: Array, lengths: Array, topics: Array, model_counts: Array, model_topics: Array) -> TopicLayer:
    """Return the mean of ⟨v rᵀ⟩, ⟨v⟩ and ⟨K r⟩ under the data minus that under the model."""
    data, model = topics / len(counts), model_topics / len(counts)
    return TopicLayer(
        weights=counts.T @ data - model_counts.T @ model,
        word_bias=counts.mean(axis=0) - model_counts.mean(axis=0),
        topic_bias=lengths @ (data - model),
    )


def contrastive_divergence(layer: TopicLayer, counts: Array, units: Units, rng: np.random.Generator) -> TopicLayer:
    """Estimate the gradient of the mean of log P(v) from one reconstruction of dense counts."""
    lengths, beta = layer.lengths(counts), layer.activations(counts)
    model_counts = layer.reconstruct(lengths, units.sample(beta, rng))
    model_topics = units.mean(layer.activations(model_counts, lengths))
    return contrast(counts, lengths, units.mean(beta), model_counts, model_topics)
