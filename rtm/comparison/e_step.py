"""The mean-field E-step of latent Dirichlet allocation (Blei, Ng and Jordan, 2003), compiled with numba.

Shapes: D videos, N words, F topics.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from rtm.validation import Array

SMALLEST_WEIGHT = 1e-15
"""Relative to a video's largest. Products of smaller ones are subnormal in float32, which is many times slower."""


class Expectations(NamedTuple):
    assignments: Array
    """Σ_w v_dw·φ_dwk = γ_dk − α_dk, (D, F)"""
    word_counts: Array
    """Σ_d v_dw·φ_dwk, (N, F)"""


def e_step(
    counts: sparse.csr_array,
    topics: Array,
    prior: Array | float,
    *,
    tilt: Array | float = 0.0,
    start: Array | float = 1.0,
    max_iter: int,
    tol: float = 1e-3,
) -> Expectations:
    """Iterate φ_dwk ∝ topics_wk·exp(digamma(γ_dk) + tilt_dk) and γ_dk = prior_dk + Σ_w v_dw·φ_dwk.

    Args:
        counts: (D, N).
        topics: each topic's word probabilities, (N, F).
        prior: α. Where it is 0, the video cannot use the topic: SLAS's constraint.
        tilt: MedLDA's pull towards a larger margin.
        start: the assignments to start from. Like `prior` and `tilt`, it is broadcast to (D, F).
        max_iter: updates per video, at most.
        tol: a video is done once an update moves less than this share of its words.
    """
    shape = counts.shape[0], topics.shape[1]
    priors, tilts, assignments = (np.full(shape, value, np.float64) for value in (prior, tilt, start))
    topics = np.ascontiguousarray(topics, np.float32)
    rows = counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False)
    ratios = _update(
        *rows, counts.data.astype(np.float32, copy=False), topics, priors, tilts, assignments, max_iter, tol
    )
    return Expectations(assignments, ratios * topics)


@numba.njit(cache=True, error_model="numpy", nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _update(
    row_starts: Array,
    words: Array,
    counts: Array,
    topics: Array,
    priors: Array,
    tilts: Array,
    assignments: Array,
    max_iter: int,
    tol: float,
) -> Array:
    """Update `assignments` in place, and return Σ_d v_dw·φ_dwk / topics_wk. φ itself is never stored."""
    n_topics = topics.shape[1]
    word_ratios = np.zeros_like(topics)
    scales = np.empty(len(topics), np.float32)
    totals = np.empty(n_topics, np.float32)
    for row in range(len(assignments)):
        own = slice(row_starts[row], row_starts[row + 1])
        own_words, own_counts = words[own], counts[own]
        for _ in range(max_iter):
            weights = _topic_weights(priors[row], assignments[row], tilts[row])
            totals[:] = 0
            for entry in range(len(own_words)):
                word, normaliser = own_words[entry], np.float32(1e-30)
                for topic in range(n_topics):
                    normaliser += topics[word, topic] * weights[topic]
                scales[entry] = own_counts[entry] / normaliser
            for entry in range(len(own_words)):
                word, scale = own_words[entry], scales[entry]
                for topic in range(n_topics):
                    totals[topic] += scale * topics[word, topic]
            updated = totals * weights
            moved = np.abs(updated - assignments[row]).sum()
            assignments[row] = updated
            if moved <= tol * updated.sum():
                break
        for entry in range(len(own_words)):
            word, scale = own_words[entry], scales[entry]
            for topic in range(n_topics):
                word_ratios[word, topic] += scale * weights[topic]
    return word_ratios


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _topic_weights(prior: Array, assignments: Array, tilt: Array) -> Array:
    """Return exp(digamma(γ) + tilt), scaled so that the largest is 1."""
    logs = np.full(len(prior), -np.inf)
    for topic in range(len(prior)):
        if prior[topic] > 0:
            logs[topic] = _digamma(prior[topic] + assignments[topic]) + tilt[topic]
    weights = np.exp(logs - logs.max())
    return np.where(weights > SMALLEST_WEIGHT, weights, 0).astype(np.float32)


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _digamma(x: float) -> float:
    """The recurrence up to 6, then the asymptotic series: good to 1e-8."""
    shift = 0.0
    while x < 6:
        shift += 1 / x
        x += 1
    r = 1 / (x * x)
    return np.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252)) - shift
