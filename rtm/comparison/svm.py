"""The multi-class SVM that every model of topics is put under."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from rtm.validation import Array


class Hyperplanes(NamedTuple):
    weights: Array
    """η, (C, F)"""
    duals: Array
    """μ_dy negated, and Σ_y μ_dy in the video's own class, so that η = dualsᵀ·features. (D, C)"""


class TopicSVM(ClassifierMixin, BaseEstimator):
    """A linear SVM on topics raised to `power`, centred and scaled to a total variance of 1.

    Attributes:
        hyperplanes_: the solution. The last weight of each class is its intercept.
    """

    def __init__(self, *, C: float = 0.1, power: float = 1.0) -> None:
        self.C = C
        self.power = power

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
    own = np.arange(len(labels)), labels

    def loss_and_duals(weights: Array) -> tuple[float, Array]:
        scores = features @ weights.T
        slacks = np.maximum(0, 1 + scores - scores[own][:, None])
        slacks[own] = 0
        duals = -2 * C * slacks
        duals[own] = -duals.sum(axis=1)
        return C * float(np.square(slacks).sum()), duals

    def objective(flat: Array) -> tuple[float, Array]:
        loss, duals = loss_and_duals(flat.reshape(n_classes, -1))
        return 0.5 * float(flat @ flat) + loss, flat - (duals.T @ features).ravel()

    start = np.zeros(n_classes * features.shape[1])
    weights = minimize(objective, start, jac=True, method="L-BFGS-B", tol=1e-7).x.reshape(n_classes, -1)
    return Hyperplanes(weights, loss_and_duals(weights)[1])
