"""Classifiers that learn features and then a linear classifier of them, with the multi-class SVM that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rtm.comparison.tuning import Tuned, fit_with
from rtm.replicated_softmax import ReplicatedSoftmax
from rtm.validation import UNLABELLED, Array, Block, BlockClassifier, Matrix, check_labels

type Splitter = Callable[[Matrix], list[Block]]


class TwoStageClassifier(BlockClassifier, ABC):
    """Rows with y == -1 are unlabelled.

    Attributes:
        features_: the fitted transformer.
        classifier_: the second stage, tuned by cross-validation over the labelled rows.
    """

    @abstractmethod
    def _features(self) -> Any:
        """Return the first stage, unfitted."""

    def _classifier(self) -> Tuned:
        return Tuned(TopicSVM(), {"C": (0.1, 1.0, 0.01, 10.0), "power": (1.0, 0.5)})

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, attributes: ArrayLike | None = None
    ) -> Self:
        counts = self._check_rows(X, reset=True)
        self.features_ = fit_with(self._features(), counts, check_labels(y, counts)[1], attributes=attributes)
        return self.fit_classifier(X, y, groups)

    def fit_classifier(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the second stage alone. Features that were learned without labels can serve many sets of labels."""
        counts = self._check_rows(X, reset=False)
        self.classes_, labels = check_labels(y, counts)
        labelled = labels != UNLABELLED
        groups = None if groups is None else np.asarray(groups)[labelled]
        self.classifier_ = self._classifier().fit(self.features_.transform(counts[labelled]), labels[labelled], groups)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.classifier_.predict(self.features_.transform(self._check_rows(X, reset=False)))]


@dataclass(eq=False, repr=False)
class ReplicatedSoftmaxSVM(TwoStageClassifier):
    """`n_components` Replicated Softmax topics per modality, learned from all rows, under a linear SVM."""

    n_components: int = 40
    _: KW_ONLY
    modality_sizes: Sequence[int] | None = None
    dense_modalities: Sequence[int] = ()
    units: str = "binary"
    random_state: int | None = 0

    def _features(self) -> ReplicatedSoftmax:
        return ReplicatedSoftmax(**self.get_params())


class Hyperplanes(NamedTuple):
    weights: Array
    """η, (C, F)"""
    duals: Array
    """μ_dy negated, and Σ_y μ_dy in the video's own class, so that η = dualsᵀ·features. (D, C)"""


@dataclass(eq=False, repr=False, kw_only=True)
class TopicSVM(ClassifierMixin, BaseEstimator):
    """A linear SVM on topics raised to `power`, centred and scaled to a total variance of 1.

    Attributes:
        hyperplanes_: the solution. The last weight of each class is its intercept.
    """

    C: float = 0.1
    power: float = 1.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        topics, y = validate_data(self, X, y, dtype=np.float64)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.centre_ = np.mean(topics**self.power, axis=0)
        self.spread_ = np.sqrt(np.var(topics**self.power, axis=0).sum()) or 1.0
        self.hyperplanes_ = solve_svm(self._features(topics), labels, self.C)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores = self._features(validate_data(self, X, reset=False)) @ self.hyperplanes_.weights.T
        return self.classes_[scores.argmax(axis=1)]

    def _features(self, topics: Array) -> Array:
        return np.column_stack([(topics**self.power - self.centre_) / self.spread_, np.ones(len(topics))])


def solve_svm(features: Array, labels: Array, C: float) -> Hyperplanes:
    """Minimise ½|η|² + C·Σ_d Σ_{y ≠ y_d} max(0, 1 − (η_{y_d} − η_y)·x_d)²: Weston and Watkins's SVM, squared.

    MedLDA needs the duals, which scikit-learn's linear SVMs do not give.
    """
    n_classes = labels.max() + 1
    correct = np.arange(len(labels)), labels

    def loss_and_duals(weights: Array) -> tuple[float, Array]:
        scores = features @ weights.T
        slacks = np.maximum(0, 1 + scores - scores[correct][:, None])
        slacks[correct] = 0
        duals = -2 * C * slacks
        duals[correct] = -duals.sum(axis=1)
        return C * float(np.square(slacks).sum()), duals

    def objective(flat: Array) -> tuple[float, Array]:
        loss, duals = loss_and_duals(flat.reshape(n_classes, -1))
        return 0.5 * float(flat @ flat) + loss, flat - (duals.T @ features).ravel()

    start = np.zeros(n_classes * features.shape[1])
    weights = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7).x.reshape(n_classes, -1)
    return Hyperplanes(weights, loss_and_duals(weights)[1])
