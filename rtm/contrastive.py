"""The Replicated Softmax [1–3] and one step of contrastive divergence [24–26].

Shapes: M rows, N words, F topics.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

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

    def activations(self, counts: Matrix) -> Array:
        """Return β = Wᵀv + K·b, (M, F)."""
        return counts @ self.weights + np.outer(counts.sum(axis=1), self.topic_bias)

    def word_probabilities(self, topics: Array) -> Array:
        """Return softmax(a + Wr), (M, N)."""
        return softmax(topics @ self.weights.T + self.word_bias, axis=1)


class Units(NamedTuple):
    """How topics respond to their activations."""

    mean: Callable[[Array], Array]
    sample: Callable[[Array, np.random.Generator], Array]


RECTIFIED = Units(rectified_mean, lambda beta, rng: np.maximum(beta + rng.standard_normal(beta.shape, beta.dtype), 0))
BINARY = Units(expit, lambda beta, rng: (rng.random(beta.shape) < expit(beta)).astype(beta.dtype))


def reconstruct(layer: TopicLayer, counts: Array, topics: Array) -> Array:
    """Return the expected counts given the topics, at the rows' own lengths, which may be fractional."""
    return layer.word_probabilities(topics) * counts.sum(axis=1, keepdims=True)


def contrast(counts: Array, topics: Array, model_counts: Array, model_topics: Array) -> TopicLayer:
    """Return the mean of ⟨v rᵀ⟩, ⟨v⟩ and ⟨K r⟩ under the data minus that under the model."""
    data, model = topics / len(counts), model_topics / len(counts)
    return TopicLayer(
        weights=counts.T @ data - model_counts.T @ model,
        word_bias=counts.mean(axis=0) - model_counts.mean(axis=0),
        topic_bias=counts.sum(axis=1) @ (data - model),
    )


def contrastive_divergence(layer: TopicLayer, counts: Array, units: Units, rng: np.random.Generator) -> TopicLayer:
    """Estimate the gradient of the mean of log P(v) from one reconstruction of dense counts."""
    beta = layer.activations(counts)
    model_counts = reconstruct(layer, counts, units.sample(beta, rng))
    return contrast(counts, units.mean(beta), model_counts, units.mean(layer.activations(model_counts)))
