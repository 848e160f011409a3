"""MedLDA (Zhu, Ahmed and Xing, 2012): LDA whose topics are pulled towards a large margin between classes."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from rtm.comparison.lda import DirichletTopics
from rtm.comparison.svm import TopicSVM
from rtm.comparison.two_stage import Splitter, TwoStageClassifier
from rtm.validation import UNLABELLED, Array


class MedLDA(TwoStageClassifier):
    """Alternates LDA's EM with a multi-class SVM on mean topic assignments. Unlabelled rows get plain LDA.

    The SVM's duals add (1/K_d)·Σ_y μ_dy·(η_{y_d} − η_y) to log φ. That term grows with the square of the margin
    that the SVM asks for, and fades with a video's length K_d, so no one margin suits both text and video. Each round
    takes the margin at which the term's root mean square is `strength`. With a strength of 0 this is LDA+SVM.

    The final SVM is fitted to assignments inferred without that term, as those of new videos are.
    """

    def __init__(
        self,
        n_components: int = 40,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        strength: float = 0.3,
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.strength = strength
        self.random_state = random_state

    def _features(self) -> DirichletTopics:
        return MaxMarginTopics(self.n_components, self._blocks, self.random_state, self.strength)


class MaxMarginTopics(DirichletTopics):
    def __init__(self, n_components: int, split: Splitter, random_state: int | None, strength: float) -> None:
        super().__init__(n_components, split, random_state)
        self.strength = strength

    def _tilts(self, means: Array, labels: Array, blocks: list[sparse.csr_array]) -> Array:
        labelled = labels != UNLABELLED
        weights, duals = TopicSVM().fit(means[labelled], labels[labelled]).hyperplanes_
        lengths = np.column_stack([block.sum(axis=1) for block in blocks]).repeat(self.n_components, axis=1)
        tilts = np.zeros_like(means)
        tilts[labelled] = duals @ weights[:, :-1]
        tilts = np.divide(tilts, lengths, out=np.zeros_like(tilts), where=lengths > 0)
        return self.strength * tilts / (np.sqrt(np.mean(tilts[labelled] ** 2)) or 1.0)
