"""The two attribute models of Fu, Hospedales, Xiang and Gong (2012). They learn from labelled rows only.

Their `fit` takes `attributes`: a row of 0 or 1 for each row of X. New videos need none.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from rtm.comparison.lda import ALPHA, ROUNDS, TopicEM, mean_assignments, root_counts
from rtm.comparison.tuning import Tuned
from rtm.comparison.two_stage import Splitter, TwoStageClassifier
from rtm.row_space import normalise
from rtm.validation import UNLABELLED, Array, Matrix, to_array


class _AttributeClassifier(TwoStageClassifier):
    def _classifier(self) -> Tuned:
        regression = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        grid = {"logisticregression__alpha": (0.1, 1.0, 10.0, 0.01), "standardscaler__with_std": (False, True)}
        return Tuned(regression, grid)


@dataclass(eq=False, repr=False)
class AttributeSVMs(_AttributeClassifier):
    """SVM-UD+LR: a Hellinger SVM for each user-defined attribute, then logistic regression on their scores."""

    modality_sizes: Sequence[int] | None = None
    _: KW_ONLY
    dense_modalities: Sequence[int] = ()
    C: float = 1.0

    def _features(self) -> AttributeScores:
        return AttributeScores(self._blocks, self.C)


@dataclass(eq=False, repr=False, kw_only=True)
class SLAS(_AttributeClassifier):
    """SLAS+LR: logistic regression in a semi-latent attribute space."""

    modality_sizes: Sequence[int] | None = None
    dense_modalities: Sequence[int] = ()
    random_state: int | None = 0

    def _features(self) -> SemiLatentTopics:
        return SemiLatentTopics(self._blocks, self.random_state)


@dataclass
class AttributeScores:
    """`transform` gives a score for each attribute: positive for present, and 0 if training never saw it vary."""

    split: Splitter
    C: float

    def fit(self, counts: Matrix, labels: Array, attributes: ArrayLike | None) -> Self:
        flags = _labelled_attributes(attributes, labels)
        roots = self._root_frequencies(counts[labels != UNLABELLED])
        kernel = roots @ roots.T  # once, for all attributes
        duals, self.intercepts_ = np.zeros(flags.shape, np.float32), np.zeros(flags.shape[1])
        for attribute in np.flatnonzero(flags.any(axis=0) & ~flags.all(axis=0)):
            svm = SVC(C=self.C, kernel="precomputed").fit(kernel, flags[:, attribute])
            duals[svm.support_, attribute], self.intercepts_[attribute] = svm.dual_coef_[0], svm.intercept_[0]
        self.weights_ = roots.T @ duals
        return self

    def transform(self, counts: Matrix) -> Array:
        return self._root_frequencies(counts) @ self.weights_ + self.intercepts_

    def _root_frequencies(self, counts: Matrix) -> Array:
        return np.hstack([normalise(block) for block in self.split(to_array(counts))])


@dataclass
class SemiLatentTopics:
    """One LDA over all words, with a topic for each attribute, then one for each class, then as many free ones.

    In training, a video may not use the topics of attributes that it lacks, nor those of other classes.
    """

    split: Splitter
    random_state: int | None

    def fit(self, counts: Matrix, labels: Array, attributes: ArrayLike | None) -> Self:
        labelled = labels != UNLABELLED
        memberships = np.eye(labels.max() + 1)[labels[labelled]]
        allowed = np.hstack([_labelled_attributes(attributes, labels), memberships, np.ones_like(memberships)])
        words = self._words(counts[labelled])
        no_seeds = np.zeros((words.shape[1], allowed.shape[1]))  # the constraints tell the topics apart
        model = TopicEM(words, no_seeds, check_random_state(self.random_state))
        for _ in range(ROUNDS):
            model.step(ALPHA * allowed)
        self.topics_ = model.topics
        return self

    def transform(self, counts: Matrix) -> Array:
        return mean_assignments(self._words(counts), self.topics_)

    def _words(self, counts: Matrix) -> sparse.csr_array:
        return sparse.hstack([root_counts(block) for block in self.split(counts)], format="csr")


def _labelled_attributes(attributes: ArrayLike | None, labels: Array) -> Array:
    flags = np.asarray(attributes)
    if flags.ndim != 2 or len(flags) != len(labels) or not flags.size:
        raise ValueError(f"fit needs attributes of shape ({len(labels)}, 1 or more), got {flags.shape}.")
    flags = flags[labels != UNLABELLED]
    if not np.isin(flags, (0, 1)).all():
        raise ValueError(f"attributes must be 0 or 1, got {np.setdiff1d(flags, (0, 1))[0]}.")
    return flags.astype(bool)
