"""gClassRBM (Larochelle, Mandel, Pascanu and Bengio, 2012): a Replicated Softmax that also generates the label.

The energy is the Replicated Softmax's with binary topics r, minus U_y·r + d_y. Shapes: C classes, F topics in all.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax

from rtm.layers import BINARY, TopicLayer, contrast
from rtm.pca import ROUNDING
from rtm.pretraining import BATCH_ROWS, STEP, paired_weights, start_layer
from rtm.replicated_softmax import TopicsMixin
from rtm.row_space import RowSpace, length_factors
from rtm.validation import UNLABELLED, Array, BlockClassifier, check_labels


@dataclass(eq=False, repr=False)
class GenerativeClassRBM(TopicsMixin, BlockClassifier):
    """Trained on P(v, y) by contrastive divergence, from RTM's start. Rows with y == -1 are ignored.

    Args:
        n_components: topics per modality.
        modality_sizes: the width of each modality, in column order. None means one modality.
        dense_modalities: the indices of those that hold signed real values in place of counts.
        label_rate: the learning rate of U. The larger, the more say labels have beside the many words.
        max_iter: steps of contrastive divergence.
        random_state: the seed.

    Attributes:
        layers_: W, a and b of each modality.
        label_weights_: U, (C, F).
        label_bias_: d, (C,).
    """

    _stored_attributes = ("label_weights_", "label_bias_", "n_iter_")

    n_components: int = 40
    _: KW_ONLY
    modality_sizes: Sequence[int] | None = None
    dense_modalities: Sequence[int] = ()
    label_rate: float = 2.0
    max_iter: int = 10
    random_state: int | None = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts = self._check_rows(X, reset=True)
        self.classes_, labels = check_labels(y, counts)
        spaces, rng = [RowSpace(*block) for block in self._blocks(counts[labels != UNLABELLED])], self._start_fit()
        targets = np.eye(len(self.classes_), dtype=np.float32)[labels[labels != UNLABELLED]]
        self.layers_ = [start_layer(s, paired_weights(s, self.n_components, rng), BINARY, rng) for s in spaces]
        self.label_weights_ = np.zeros((len(self.classes_), len(self.topic_modality_)), np.float32)
        self.label_bias_ = np.log(targets.mean(axis=0))
        for step in range(self.max_iter):
            rows = rng.permutation(len(targets))[:BATCH_ROWS]
            self._step(spaces, rows, targets[rows], rng, damping=1 - step / self.max_iter)
        self.n_iter_ = self.max_iter
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each topic's probability given the words alone, which is 0 in a modality that a row lacks."""
        return self._topics(X, rectified=False)

    def free_energies(self, X: ArrayLike) -> Array:
        """Return −d_y − Σ_j log(1 + exp(β_j + U_yj)) for each class, less a term that all classes share."""
        on = self.transform(X).astype(np.float64)
        # (1 + exp(β + U)) / (1 + exp β) = 1 + σ(β)·(exp U − 1), which is 1 for a missing modality.
        gains = [np.log1p(on * np.expm1(weights, dtype=np.float64)).sum(axis=1) for weights in self.label_weights_]
        return -self.label_bias_ - np.column_stack(gains)

    def predict(self, X: ArrayLike) -> Array:
        best = self.free_energies(X).argmin(axis=1)
        return self.classes_[best]

    def _step(
        self, spaces: list[RowSpace], rows: Array, targets: Array, rng: np.random.Generator, *, damping: float
    ) -> None:
        """Sample topics given words and label, reconstruct both, and move towards the data."""
        words = [
            _at_fixed_length(layer, space.dense_rows(rows)) for space, layer in zip(spaces, self.layers_, strict=True)
        ]
        lengths = [layer.lengths(block) for layer, block in zip(self.layers_, words, strict=True)]
        topics = self._topic_probabilities(words, lengths, targets)
        sampled = (rng.random(topics.shape) < topics).astype(np.float32)
        model_words = list(
            map(TopicLayer.reconstruct, self.layers_, lengths, np.hsplit(sampled, len(spaces)), strict=True)
        )
        model_targets = softmax(sampled @ self.label_weights_.T + self.label_bias_, axis=1)
        model_topics = self._topic_probabilities(model_words, lengths, model_targets)

        # Centred, so that a step of U does not shift the classes' shares.
        mean_topics = topics.mean(axis=0)
        gradient = targets.T @ (topics - mean_topics) - model_targets.T @ (model_topics - mean_topics)
        step = damping * self.label_rate * len(self.classes_) * gradient / len(rows)
        self.label_weights_ += step
        self.label_bias_ += damping * (targets - model_targets).mean(axis=0) - step @ mean_topics
        block_topics, block_model_topics = (np.hsplit(both, len(spaces)) for both in (topics, model_topics))
        gradients = map(contrast, words, lengths, block_topics, model_words, block_model_topics, strict=True)
        self.layers_ = [
            _moved(*parts, damping)
            for parts in zip(spaces, self.layers_, gradients, np.split(mean_topics, len(spaces)), strict=True)
        ]

    def _topic_probabilities(self, words: list[Array], lengths: list[Array], targets: Array) -> Array:
        beta = np.hstack(list(map(TopicLayer.activations, self.layers_, words, lengths, strict=True)))
        present = np.column_stack(lengths)[:, self.topic_modality_] > 0
        return expit(beta + targets @ self.label_weights_) * present


def _at_fixed_length(layer: TopicLayer, counts: Array) -> Array:
    return counts * length_factors(layer.activations(counts))[:, None]


def _moved(space: RowSpace, layer: TopicLayer, gradient: TopicLayer, mean_topics: Array, damping: float) -> TopicLayer:
    """Step W by a fixed share of its size, with a following so that the mean reconstruction stays."""
    direction = space.precondition(gradient.weights - np.outer(gradient.word_bias, mean_topics), gradient.topic_bias)
    step = direction * (damping * STEP * space.norm(layer.weights) / max(space.norm(direction), ROUNDING))
    return space.layer(layer.weights + step, layer.word_bias - step @ mean_topics)
