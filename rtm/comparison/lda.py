"""Latent Dirichlet allocation by variational EM, and LDA+SVM."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state

from rtm.comparison.e_step import e_step
from rtm.comparison.two_stage import Splitter, TwoStageClassifier
from rtm.tempering import normalise
from rtm.validation import Array, Block, Matrix, check_positive_integer

ALPHA = 0.5
WORD_SMOOTHING = 0.01
ROUNDS = 25
UPDATES_PER_ROUND = 4
"""Few are enough, since each round starts where the last one ended."""
UPDATES_FROM_COLD = 30


class TopicEM:
    """One LDA in training.

    Attributes:
        topics: each topic's word probabilities, (words, topics).
    """

    def __init__(self, counts: sparse.csr_array, seeds: Array, random: np.random.RandomState) -> None:
        """Each topic starts as the words of the whole collection plus its column of `seeds`, with a little noise."""
        self._counts = counts
        self._assignments = np.ones((counts.shape[0], seeds.shape[1]))
        overall = normalize(counts.sum(axis=0)[:, None] + WORD_SMOOTHING, "l1", axis=0)
        self.topics = normalize((overall + seeds) * random.gamma(100, size=seeds.shape), "l1", axis=0)

    def step(self, prior: Array | float, tilt: Array | float = 0.0) -> Array:
        """Do one round of EM, and return the videos' mean topic assignments."""
        self._assignments, word_counts = e_step(
            self._counts, self.topics, prior, tilt=tilt, start=self._assignments, max_iter=UPDATES_PER_ROUND
        )
        self.topics = normalize(word_counts + WORD_SMOOTHING, "l1", axis=0)
        return normalize(self._assignments, "l1")


class DirichletTopics:
    """An LDA for each modality. `transform` gives their mean topic assignments, side by side."""

    def __init__(self, n_components: int, split: Splitter, random_state: int | None) -> None:
        check_positive_integer("n_components", n_components)
        self.n_components = n_components
        self.split = split
        self.random_state = random_state

    def fit(self, counts: Matrix, labels: Array) -> Self:
        random = check_random_state(self.random_state)
        blocks = list(map(root_counts, self.split(counts)))
        models = [TopicEM(block, self._seeds(block, random), random) for block in blocks]
        tilts = np.zeros((counts.shape[0], len(models) * self.n_components))
        for _ in range(ROUNDS):
            own_tilts = np.hsplit(tilts, len(models))
            means = np.hstack([model.step(ALPHA, tilt) for model, tilt in zip(models, own_tilts, strict=True)])
            tilts = self._tilts(means, labels, blocks)
        self.topics_ = [model.topics for model in models]
        return self

    def transform(self, counts: Matrix) -> Array:
        blocks = list(map(root_counts, self.split(counts)))
        return np.hstack([mean_assignments(*pair) for pair in zip(blocks, self.topics_, strict=True)])

    def _tilts(self, means: Array, labels: Array, blocks: list[sparse.csr_array]) -> Array:
        """Return what the next E-step adds to log φ: nothing, as plain LDA takes no notice of labels."""
        return np.zeros_like(means)

    def _seeds(self, counts: sparse.csr_array, random: np.random.RandomState) -> Array:
        """Return the word frequencies of a random video for each topic."""
        rows = np.resize(random.permutation(counts.shape[0]), self.n_components)
        return normalize(counts[rows], "l1").toarray().T


class LDASVM(TwoStageClassifier):
    """`n_components` LDA topics per modality, learned from all rows without their labels, under a linear SVM."""

    def __init__(
        self,
        n_components: int = 40,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.random_state = random_state

    def _features(self) -> DirichletTopics:
        return DirichletTopics(self.n_components, self._blocks, self.random_state)


def root_counts(block: Block) -> sparse.csr_array:
    """Return counts square-rooted as RTM's are, so that a burst of one word cannot rule a video.

    A dense column becomes two words, its positive and its negative part, at about one occurrence between them.
    """
    if block.dense:
        values = normalise(block) * block.values.shape[1] ** 0.5
        return sparse.csr_array(np.maximum(np.hstack([values, -values]), 0), dtype=np.float32)
    return sparse.csr_array(block.values, dtype=np.float32).sqrt()


def mean_assignments(counts: sparse.csr_array, topics: Array) -> Array:
    """Return each video's share of words in each topic. A video without words has zeros."""
    return normalize(e_step(counts, topics, ALPHA, max_iter=UPDATES_FROM_COLD).assignments, "l1")
