"""Unsupervised learning of one modality's topics: a spectral start, then contrastive divergence."""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar

from rtm.layers import TopicLayer, Units, contrastive_divergence
from rtm.pca import ROUNDING, whitening
from rtm.row_space import RowSpace, fix_length, length_factors, unit_rows
from rtm.validation import Array

SUBSPACE_ITERATIONS = 3
SPARE_AXES = 20
STRONG_TOPICS = 24
ROTATIONS = 10
LINEAR_RESTING_ACTIVATION = 20.0
"""The default's β is this times 1 + cosine. Its topics do not come in ± pairs, so none may be cut off."""
BATCH_ROWS = 512
SCALE_ROWS = 48
"""Rows enough to fit one number, the weights' scale."""
STEP = 0.05
"""The size of a step of contrastive divergence, as a share of the weights' size."""


def leading_axes(space: RowSpace, n_axes: int, rng: np.random.Generator) -> Array:
    """Return the rows' leading singular vectors, (N, axes), up to their rank."""
    n_rows, n_words = space.rows.shape
    image = rng.standard_normal((n_rows, min(n_axes + SPARE_AXES, n_rows, n_words)), dtype=np.float32)
    for _ in range(1 if image.shape[1] == n_rows else SUBSPACE_ITERATIONS):
        span = linalg.qr(image, mode="economic", check_finite=False)[0]
        image = space.combined_activations(span)
    return space.combine(span @ whitening(span.T @ image, n_axes))


def paired_weights(space: RowSpace, n_topics: int, rng: np.random.Generator) -> Array:
    """Return ± the leading axes, so that a pair of rectified topics keeps all of one. Spare topics get no weights."""
    axes = leading_axes(space, (n_topics + 1) // 2, rng)
    pairs = np.stack([axes, -axes], axis=2).reshape(len(axes), -1)[:, :n_topics]
    return np.pad(pairs, ((0, 0), (0, n_topics - pairs.shape[1])))


def principal_layer(space: RowSpace, n_topics: int, rng: np.random.Generator) -> TopicLayer:
    """Return the leading axes as topics. The last gets no weights, which makes it constant, and so do spare ones.

    The strongest are turned among themselves so that each is high on a few like rows and near 0 on the others. That
    changes no score, and lets a person recognise them.
    """
    axes = leading_axes(space, n_topics - 1, rng)
    coordinates = unit_rows(space.activations(axes[:, :STRONG_TOPICS]))
    rotation = np.diag(np.copysign(1, (coordinates**3).sum(axis=0)))
    for _ in range(ROTATIONS if len(rotation) else 0):  # each raises the sum of the cubes
        left, _, right = linalg.svd(coordinates.T @ np.maximum(coordinates @ rotation, 0) ** 2)
        rotation = left @ right
    axes[:, :STRONG_TOPICS] = axes[:, :STRONG_TOPICS] @ rotation
    weights = np.pad(LINEAR_RESTING_ACTIVATION * axes, ((0, 0), (0, n_topics - axes.shape[1])))
    return space.layer(weights, space.start_bias)


def start_layer(space: RowSpace, weights: Array, units: Units, rng: np.random.Generator) -> TopicLayer:
    """Return a layer with these weights, at the scale that best reconstructs the words.

    The scale leaves the topics alone, as their length is fixed. At a wrong one, contrastive divergence would spend
    its steps on correcting it.
    """
    if not weights.any():
        return space.layer(weights, space.start_bias)
    topics = units.mean(fix_length(space.activations(weights)))
    mean_topics = topics[space.present].mean(axis=0)
    rows = _draw_rows(space, SCALE_ROWS, rng)
    counts, logits = space.dense_rows(rows), (topics[rows] - mean_topics) @ weights.T
    spread = max(float(logits.std()), ROUNDING)

    def cross_entropy(log_spread: float) -> float:
        scaled = (space.start_bias + float(np.exp(log_spread)) / spread * logits).astype(np.float64)
        return float(space.kind.lengths(counts) @ space.kind.log_partition(scaled) - np.vdot(counts, scaled))

    best = minimize_scalar(cross_entropy, bounds=(-5, 2), method="bounded", options={"xatol": 0.05})
    weights *= np.exp(best.x) / spread
    return space.layer(weights, space.start_bias - weights @ mean_topics)


def contrastive_step(
    space: RowSpace,
    layer: TopicLayer,
    units: Units,
    rng: np.random.Generator,
    *,
    supervised: Array | float = 0.0,
    damping: float = 1.0,
) -> TopicLayer:
    """Move the layer along one batch's contrastive divergence, plus any `supervised` direction for W.

    The step has a fixed size beside the weights, so it suits any vocabulary and length and cannot diverge.
    """
    if not layer.weights.any():
        return layer
    counts = space.dense_rows(_draw_rows(space, BATCH_ROWS, rng))
    activations = layer.activations(counts)
    counts *= length_factors(activations)[:, None]
    gradient = contrastive_divergence(layer, counts, units, rng)
    # Centring the topics too keeps their common mean, which the word bias explains, out of the step.
    mean_topics = units.mean(fix_length(activations)).mean(axis=0)
    centred = gradient.weights - np.outer(gradient.word_bias, mean_topics)
    direction = space.precondition(centred, gradient.topic_bias) + supervised
    step = direction * (damping * STEP * space.norm(layer.weights) / max(space.norm(direction), ROUNDING))
    # A diagonal Newton step for a, damped and kept within the range where the softmax is near its tangent.
    newton = gradient.word_bias / (layer.lengths(counts).mean() * space.curvature + ROUNDING)
    return space.layer(layer.weights + step, layer.word_bias + 0.5 * np.clip(newton, -1, 1) - step @ mean_topics)


def _draw_rows(space: RowSpace, n_rows: int, rng: np.random.Generator) -> Array:
    return rng.permutation(np.flatnonzero(space.lengths))[:n_rows]
