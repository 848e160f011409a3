"""What the classifier is fitted to: the labelled rows alone, or every row with soft labels from its neighbours."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from rtm.evidence import log_evidence, modality_weights
from rtm.layers import TopicLayer
from rtm.row_space import RowSpace, reciprocal, unit_rows
from rtm.validation import UNLABELLED, Array

FULL_WEIGHT_FROM = 0.2
"""A modality with this share of the strongest one's weight counts fully in the graph of neighbours."""
LEAST_SUPPORT = 0.4
"""The share of its weight under soft labels that the strongest modality must keep under the true labels alone."""
EVIDENCE_MARGIN = 2.0
"""Nats of evidence by which another modality must then lead it: on a few labels, noise can lead by less."""
NEIGHBOURS = 7
CANDIDATES = 4096
"""Neighbours are sought among at most this many rows, which keeps the cost linear."""
CHUNK_ROWS = 1024
DIFFUSION = 0.75
"""The share of a row's smoothed features that comes from its neighbours."""
DIFFUSION_STEPS = 15
RIDGE = 0.2
LOGIT_SCALE = 3.0
"""Logits per standard deviation of the scores."""
CLUSTER_ROUNDS = 3
CLUSTER_SHARE = 0.6
BALANCE = 0.8
"""How firmly the classes keep their labelled shares: 0 is not at all, 1 exactly."""
BALANCE_STEPS = 20


class Targets(NamedTuple):
    rows: Array
    probabilities: Array
    """(rows, classes)"""

    def without(self, held_out: Array) -> "Targets":
        kept = ~held_out[self.rows]
        return Targets(self.rows[kept], self.probabilities[kept])


Labeller: TypeAlias = Callable[[Array], Targets]
"""Turns labels into targets. Inner validation calls it again with some of the labels hidden."""


def labelled_targets(labels: Array) -> Targets:
    rows = np.flatnonzero(labels != UNLABELLED)
    return Targets(rows, np.eye(labels.max() + 1)[labels[rows]])


def graph_labeller(
    spaces: Sequence[RowSpace], layers: Sequence[TopicLayer], labels: Array, rng: np.random.Generator
) -> Labeller | None:
    """Return a labeller that spreads labels over the rows' neighbours, as the spectral layers see them.

    Modalities count equally unless they are far weaker than the best. Weighting them in proportion would let the
    favourite of a few labels confirm its own mistakes. There is no labeller if the labels contradict the graph.
    """
    # One topic of each ± pair gives the row's coordinate on that axis.
    blocks = [unit_rows(space.activations(layer.weights[:, ::2])) for space, layer in zip(spaces, layers, strict=True)]
    smoothed = smooth_over_neighbours(np.hstack(blocks), rng)
    weights = modality_weights(blocks, soft_labels(smoothed, labels))
    if _contradicted(weights, blocks, labelled_targets(labels)):
        return None
    graph_weights = np.minimum(weights / (FULL_WEIGHT_FROM * weights.max()), 1)
    if graph_weights.min() < 1:
        weighted = [block * float(weight) ** 0.5 for block, weight in zip(blocks, graph_weights, strict=True)]
        smoothed = smooth_over_neighbours(np.hstack(weighted), rng)
    return lambda visible: Targets(np.arange(len(visible)), soft_labels(smoothed, visible))


def _contradicted(weights: Array, blocks: Sequence[Array], known: Targets) -> bool:
    """Return whether the labels reject the modality that their soft labels favour.

    The modality with the tightest clusters shapes the soft labels and then explains them best, even where its
    clusters are not classes. Only labels can tell, and only if they show what rows of one class have in common.
    """
    if len(known.rows) < 2 * known.probabilities.shape[1]:
        return False
    labelled, favourite = [block[known.rows] for block in blocks], weights.argmax()
    if modality_weights(labelled, known.probabilities)[favourite] >= LEAST_SUPPORT * weights[favourite]:
        return False
    evidence = [(known.probabilities.shape[1] - 1) * log_evidence(block, known.probabilities) for block in labelled]
    return bool(max(evidence) - evidence[favourite] > EVIDENCE_MARGIN)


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
    probabilities = softmax(LOGIT_SCALE * scores, axis=1) + 1e-12
    factors = np.ones_like(shares)
    for _ in range(BALANCE_STEPS):
        factors = (shares * len(scores) / (probabilities.T @ (1 / (probabilities @ factors)))) ** BALANCE
    probabilities *= factors
    return probabilities / probabilities.sum(axis=1, keepdims=True)
