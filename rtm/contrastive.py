"""The Replicated Softmax [1–3] and one step of contrastive divergence [24–26].

Shapes: M rows, N words, F topics.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp, softmax

from rtm.rectified import rectified_mean
from rtm.validation import Array, Matrix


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
        return rows @ self.weights + np.outer(self.lengths(rows) if lengths is None else lengths, self.topic_bias)

    def reconstruct(self, lengths: Array, topics: Array) -> Array:
        """Return E[v] given the topics, (M, N). The lengths may be fractional."""
        return self.visible_mean(topics @ self.weights.T + self.word_bias) * lengths[:, None]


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


RECTIFIED = Units(rectified_mean, lambda beta, rng: np.maximum(beta + rng.standard_normal(beta.shape, beta.dtype), 0))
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
