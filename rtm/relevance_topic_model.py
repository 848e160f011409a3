"""The Relevance Topic Model (Zhao, Huang, Wang and Tan, NIPS 2013) as a scikit-learn classifier.

Numbers in brackets, here and throughout the package, are the paper's equations. docs/model.md derives the method.
"""

import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

from rtm.presets import PRESETS, Problem
from rtm.replicated_softmax import TopicsMixin
from rtm.validation import UNLABELLED, Array, BlockClassifier, check_choice, check_groups, check_labels


class RelevanceTopicModel(TopicsMixin, BlockClassifier):
    """Rectified topics for each modality of a bag of words, under one sparse Bayesian classifier.

    Args:
        n_components: topics per modality.
        modality_sizes: the width of each modality, in column order. None means one modality.
        dense_modalities: the indices of those that hold signed real values in place of counts.
        preset: "default", or "paper" for the printed priors and unweighted objective.
        max_iter: the most updates of the whole posterior.
        tol: the change in the bound, per row, at which they stop.
        random_state: the seed.

    Attributes:
        classes_: the sorted labels.
        coef_: the weights ⟨η⟩ at their calibrated scale, (classes, topics).
        relevance_: each weight's learned prior variance 1/⟨α⟩ at that scale, (classes, topics).
        topic_modality_: the index of each topic's modality.
        modality_weights_: each modality's share of the prior variance; they sum to 1.
        layers_: W, a and b of each modality.
        bound_history_: the variational bound after each update of the whole posterior.
        n_iter_: the number of those updates.
        converged_: whether the bound settled.
    """

    _stored_attributes = ("coef_", "relevance_", "modality_weights_", "bound_history_", "n_iter_", "converged_")

    def __init__(
        self,
        n_components: int = 180,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        preset: str = "default",
        max_iter: int = 50,
        tol: float = 1e-2,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.preset = preset
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Learn from dense or sparse counts, (rows, words).

        A label of -1 marks an unlabelled row. Inner validation never separates rows of one group.
        """
        fit_preset = check_choice("preset", self.preset, PRESETS)
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be a number, 0 or more, got {self.tol!r}.")
        counts = self._check_rows(X, reset=True)
        classes, labels = check_labels(y, counts)
        group_indices = check_groups(groups, counts)
        spaces, rng = self._start_fit(counts)

        # Numbering the classes by first appearance keeps their names out of every tie and random draw.
        ranks = np.argsort(np.argsort([np.argmax(labels == index) for index in range(len(classes))]))
        ranked = np.where(labels == UNLABELLED, UNLABELLED, ranks[labels])
        solution = fit_preset(Problem(spaces, ranked, group_indices, self.n_components, self.max_iter, self.tol, rng))

        self.classes_: Array = classes
        self.coef_: Array = solution.coef[ranks]
        self.relevance_ = solution.relevance[ranks]
        self.layers_ = solution.layers
        self.modality_weights_ = solution.modality_weights
        self.bound_history_: Array = np.array(solution.bounds)
        self.n_iter_ = len(solution.bounds)
        self.converged_ = solution.converged
        if not self.converged_:
            message = f"The bound did not settle within max_iter={self.max_iter}: raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each row's expected topics E[r], which are 0 in a modality that it lacks."""
        return self._topics(X, rectified=True)

    def modality_scores(self, X: ArrayLike) -> Array:
        """Return each modality's part of the class scores ⟨η⟩·E[r] [27], (rows, modalities, classes)."""
        topics = self._topics(X, rectified=True)
        pairs = zip(np.hsplit(topics, len(self.layers_)), np.hsplit(self.coef_, len(self.layers_)), strict=True)
        return np.stack([own_topics @ own_weights.T for own_topics, own_weights in pairs], axis=1)

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the class scores, or with two classes the log odds of the second."""
        scores = self.modality_scores(X).sum(axis=1)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the softmax of the class scores. A row with no words gets equal probabilities."""
        return softmax(self.modality_scores(X).sum(axis=1), axis=1)

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]
