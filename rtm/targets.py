"""What the classifier is fitted to: the labelled rows alone, or every row with soft labels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from rtm.contrastive import TopicLayer
from rtm.evidence import log_evidence, modality_weights
from rtm.soft_labels import smooth_over_neighbours, soft_labels
from rtm.tempering import unit_rows
from rtm.validation import UNLABELLED, Array
from rtm.word_space import WordSpace

FULL_VOICE = 0.2
"""A modality with this share of the strongest one's weight counts fully in the graph of neighbours."""
LEAST_SUPPORT = 0.4
"""The share of its weight under soft labels that the strongest modality must keep under the true labels alone."""
RIVAL_LEAD = 2.0
"""Nats of evidence by which another modality must then lead it: on a few labels, noise can lead by less."""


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
    spaces: Sequence[WordSpace], layers: Sequence[TopicLayer], labels: Array, rng: np.random.Generator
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
    voices = np.minimum(weights / (FULL_VOICE * weights.max()), 1)
    if voices.min() < 1:
        weighted = [block * float(voice) ** 0.5 for block, voice in zip(blocks, voices, strict=True)]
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
    return bool(max(evidence) - evidence[favourite] > RIVAL_LEAD)
