"""From raw counts to topics, in training and prediction alike.

The Replicated Softmax sees the square roots of a row's counts, at the length that gives its activations a fixed
size. Bursts of one word then weigh less, and neither a video's duration nor the counts' unit matters.
"""

import numpy as np
from scipy import sparse

from rtm.contrastive import RECTIFIED, Units
from rtm.validation import Array, Block, Matrix, to_array

ACTIVATION_RMS = 5.0
"""The size of β, in units of the topics' noise."""
RESTING_ACTIVATION = 5.0
"""Added to a rectified topic's β. A weak topic, whose |β| is mostly noise, then stays in its linear range."""

RAISED_RECTIFIED = Units(
    lambda beta: RECTIFIED.mean(beta + RESTING_ACTIVATION),
    lambda beta, rng: RECTIFIED.sample(beta + RESTING_ACTIVATION, rng),
)


def normalise(block: Block) -> Matrix:
    """Return rows of unit length, as an array or a CSR array: dense values, or the square roots of frequencies."""
    counts = block.values
    if block.dense:
        return unit_rows(to_array(counts))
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


def length_factors(activations: Array, rms: float = ACTIVATION_RMS) -> Array:
    """Return the factor on each row's counts, and so on its activations, that brings those to `rms`."""
    return rms * reciprocal(np.sqrt(np.mean(activations**2, axis=1)), floor=1e-9)


def fix_length(activations: Array, rms: float = ACTIVATION_RMS) -> Array:
    return activations * length_factors(activations, rms)[:, None]
