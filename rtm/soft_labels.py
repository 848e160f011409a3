"""Class probabilities for unlabelled rows, from the labelled rows and the graph of nearest neighbours."""

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from rtm.tempering import reciprocal, unit_rows
from rtm.validation import UNLABELLED, Array

NEIGHBOURS = 7
CANDIDATES = 4096
"""Neighbours are sought among at most this many rows, which keeps the cost linear."""
CHUNK_ROWS = 1024
DIFFUSION = 0.75
"""The share of a row's smoothed features that comes from its neighbours."""
DIFFUSION_STEPS = 15
RIDGE = 0.2
SHARPNESS = 3.0
"""Logits per standard deviation of the scores."""
CLUSTER_ROUNDS = 3
CLUSTER_SHARE = 0.6
BALANCE = 0.8
"""How firmly the classes keep their labelled shares: 0 is not at all, 1 exactly."""
BALANCE_STEPS = 20


def smooth_over_neighbours(features: Array, rng: np.random.Generator) -> Array:
    """Return unit rows, each a mix of a row's features and of those that a short walk on the graph reaches."""
    features = unit_rows(features)
    graph = neighbour_graph(features, rng)
    smoothed = features
    for _ in range(DIFFUSION_STEPS):
        smoothed = DIFFUSION * (graph @ smoothed) + (1 - DIFFUSION) * features
    return unit_rows(smoothed)


def neighbour_graph(features: Array, rng: np.random.Generator) -> sparse.csr_array:
    """Return the symmetric, degree-normalised graph of unit rows' cosines with their nearest neighbours."""
    n_rows = len(features)
    candidates = rng.permutation(n_rows)[:CANDIDATES]
    n_neighbours, references = min(NEIGHBOURS, n_rows - 1), features[candidates]
    neighbours = np.empty((n_rows, n_neighbours), dtype=np.intp)
    cosines = np.empty(neighbours.shape, dtype=features.dtype)
    for rows in np.array_split(np.arange(n_rows), -(-n_rows // CHUNK_ROWS)):
        similarities = features[rows] @ references.T
        similarities[rows[:, None] == candidates] = -1
        nearest = np.argpartition(similarities, -n_neighbours, axis=1)[:, -n_neighbours:]
        neighbours[rows], cosines[rows] = candidates[nearest], np.take_along_axis(similarities, nearest, axis=1)
    row_starts = n_neighbours * np.arange(n_rows + 1)
    graph = sparse.csr_array((np.maximum(cosines, 0).ravel(), neighbours.ravel(), row_starts), (n_rows, n_rows))
    graph = graph + graph.T
    scale = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    return (scale @ graph @ scale).tocsr()


def soft_labels(smoothed: Array, labels: Array) -> Array:
    """Return class probabilities for every row, one-hot for the labelled ones. Every class needs a label.

    A ridge regression on the labelled rows gives the first scores; each round then moves them towards the cosine
    with the classes' centres, which the unlabelled rows help to place.
    """
    labelled = labels != UNLABELLED
    known = np.eye(labels.max() + 1, dtype=np.float32)[labels[labelled]]
    shares, anchors = known.mean(axis=0), smoothed[labelled]
    scatter = anchors.T @ anchors + RIDGE * np.eye(anchors.shape[1], dtype=np.float32)
    weights = linalg.cho_solve(linalg.cho_factor(scatter), anchors.T @ (known - shares))
    scores = regressed = _standardise(smoothed @ weights)
    targets = np.empty_like(scores)
    targets[labelled] = known
    for _ in range(CLUSTER_ROUNDS):
        targets[~labelled] = _balanced_softmax(scores, shares)[~labelled]
        clustered = _standardise(smoothed @ unit_rows(targets.T @ smoothed).T)
        scores = _standardise(CLUSTER_SHARE * clustered + (1 - CLUSTER_SHARE) * regressed)
    targets[~labelled] = _balanced_softmax(scores, shares)[~labelled]
    return targets.astype(np.float64)


def _standardise(scores: Array) -> Array:
    """Give each class's scores the same mean and spread, so that one with typical labels does not take every row."""
    return (scores - scores.mean(axis=0)) * reciprocal(scores.std(axis=0), floor=1e-6)


def _balanced_softmax(scores: Array, shares: Array) -> Array:
    """Return probabilities whose mean is drawn towards `shares`, by relaxed Sinkhorn scaling."""
    probabilities = softmax(SHARPNESS * scores, axis=1) + 1e-12
    factors = np.ones_like(shares)
    for _ in range(BALANCE_STEPS):
        factors = (shares * len(scores) / (probabilities.T @ (1 / (probabilities @ factors)))) ** BALANCE
    probabilities *= factors
    return probabilities / probabilities.sum(axis=1, keepdims=True)
