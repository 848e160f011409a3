"""Unsupervised learning of one modality's topics: a spectral start, then contrastive divergence."""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize_scalar

from rtm.layers import TopicLayer, Units, contrastive_divergence
from rtm.row_space import ROUNDING, RowSpace, fix_length, length_factors, unit_rows
from rtm.validation import Array

SUBSPACE_ITERATIONS = 5
SPARE_AXES = 20
ROTATIONS = 10
ROTATION_ROWS = 3000
TIE_BREAK = 1e-3
"""Well above float32's rounding, and well below a real skew."""
BATCH_ROWS = 512
SCALE_ROWS = 48
"""Rows enough to fit one number, the weights' scale."""
STEP = 0.05
"""The size of a step of contrastive divergence, as a share of the weights' size."""


def leading_axes(
    space: RowSpace, n_axes: int, emphasis: Array, rng: np.random.Generator, n_iterations: int = SUBSPACE_ITERATIONS
) -> Array:
    """Return the leading singular vectors, (N, axes), of rows that count `emphasis` times, up to their rank."""
    roots = np.sqrt(emphasis, dtype=np.float32)[:, None]
    image = rng.standard_normal((len(space.lengths), n_axes + SPARE_AXES), dtype=np.float32)
    for _ in range(n_iterations):
        basis = linalg.qr(image, mode="economic", check_finite=False)[0]
        image = roots * space.combined_activations(roots * basis)
    variances, rotation = linalg.eigh((basis.T @ image).astype(np.float64))
    kept = np.flatnonzero(variances > ROUNDING * max(variances[-1], 1))[::-1][:n_axes]
    coordinates = basis @ rotation[:, kept]
    # An eigenvector's sign is left to rounding. Each axis points along its long tail, and row order breaks a tie.
    skews = (coordinates**3).sum(axis=0) + TIE_BREAK * np.cos(np.arange(len(basis))) @ coordinates
    return space.combine(roots * coordinates * np.copysign(variances[kept] ** -0.5, skews))


def paired_weights(space: RowSpace, n_topics: int, rng: np.random.Generator) -> Array:
    """Return ± the leading axes, so that a pair of rectified topics keeps all of one. Spare topics get no weights."""
    axes = leading_axes(space, (n_topics + 1) // 2, np.ones(len(space.lengths)), rng)
    pairs = np.stack([axes, -axes], axis=2).reshape(len(axes), -1)[:, :n_topics]
    return np.pad(pairs, ((0, 0), (0, n_topics - pairs.shape[1])))


def rotated_weights(space: RowSpace, n_topics: int, emphasis: Array, rng: np.random.Generator) -> Array:
    """Return the leading axes, turned so that each is high on a few like rows and near 0 on the others.

    Such a topic loses little by being rectified, and a person can recognise it. The last gets no weights, which
    makes it constant, and so do spare ones.
    """
    axes = leading_axes(space, n_topics - 1, emphasis, rng)
    coordinates = unit_rows(space.activations(axes)[_draw_rows(space, ROTATION_ROWS, rng)])
    rotation = np.eye(axes.shape[1], dtype=np.float32)
    for _ in range(ROTATIONS if len(rotation) else 0):  # each raises the sum of the cubes
        left, _, right = linalg.svd(coordinates.T @ np.maximum(coordinates @ rotation, 0) ** 2)
        rotation = left @ right
    return np.pad(axes @ rotation, ((0, 0), (0, n_topics - len(rotation))))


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
