"""From raw counts to topics, in training and prediction alike.

The Replicated Softmax sees the square roots of a row's counts, at the length that gives its activations a fixed
size. Bursts of one word then weigh less, and neither a video's duration nor the counts' unit matters.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rtm.contrastive import RECTIFIED, TopicLayer, Units
from rtm.validation import Array, Matrix, split_modalities

ACTIVATION_RMS = 5.0
"""The size of β, in units of the topics' noise."""
RESTING_ACTIVATION = 5.0
"""Added to a rectified topic's β. A weak topic, whose |β| is mostly noise, then stays in its linear range."""
CHUNK_ROWS = 1024

RAISED_RECTIFIED = Units(
    lambda beta: RECTIFIED.mean(beta + RESTING_ACTIVATION),
    lambda beta, rng: RECTIFIED.sample(beta + RESTING_ACTIVATION, rng),
)


def root_frequencies(counts: Matrix) -> Matrix:
    """Return the square roots of each row's frequencies, as a dense array or a CSR array."""
    counts = sparse.csr_array(counts) if sparse.issparse(counts) else counts
    roots = counts.sqrt() if sparse.issparse(counts) else np.sqrt(counts)
    return scale_rows(roots, reciprocal(np.sqrt(counts.sum(axis=1, dtype=np.float64))))


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    scaled = matrix * factors.astype(matrix.dtype)[:, None]
    return scaled.tocsr() if sparse.issparse(scaled) else scaled


def reciprocal(values: Array, *, floor: float = 0.0) -> Array:
    """Return 1/values, and 0 for values at or below the floor."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > floor)


def unit_rows(values: Array) -> Array:
    return values * reciprocal(np.linalg.norm(values, axis=1, keepdims=True))


def length_factors(activations: Array) -> Array:
    """Return the factor on each row's counts, and so on its activations, that brings those to ACTIVATION_RMS."""
    return ACTIVATION_RMS * reciprocal(np.sqrt(np.mean(activations**2, axis=1)), floor=1e-9)


def fix_length(activations: Array) -> Array:
    return activations * length_factors(activations)[:, None]


def expected_topics(counts: Matrix, layers: Sequence[TopicLayer], units: Units) -> Array:
    """Return E[r] of every modality side by side, and 0 for a modality that a row lacks."""
    sizes = [len(layer.weights) for layer in layers]
    chunks = []
    for start in range(0, counts.shape[0], CHUNK_ROWS):
        # Double precision keeps a row's result the same in any batch.
        blocks = split_modalities(counts[start : start + CHUNK_ROWS].astype(np.float64), sizes)
        topics = []
        for layer, roots in zip(layers, map(root_frequencies, blocks), strict=True):
            topics.append(units.mean(fix_length(layer.activations(roots))) * (roots.sum(axis=1) > 0)[:, None])
        chunks.append(np.hstack(topics))
    return np.vstack(chunks)
