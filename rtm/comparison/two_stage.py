"""Classifiers that learn features of the counts, and then a linear classifier of those features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from rtm.comparison.svm import TopicSVM
from rtm.comparison.tuning import Tuned, fit_with
from rtm.validation import (
    UNLABELLED,
    Array,
    Block,
    CountsMixin,
    Matrix,
    PartlyLabelledMixin,
    check_counts,
    check_labels,
)

Splitter: TypeAlias = Callable[[Matrix], list[Block]]


class TwoStageClassifier(CountsMixin, PartlyLabelledMixin, BaseEstimator, ABC):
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
        counts = check_counts(self, X, reset=True)
        self.features_ = fit_with(self._features(), counts, check_labels(y, counts)[1], attributes=attributes)
        return self.fit_classifier(X, y, groups)

    def fit_classifier(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Fit the second stage alone. Features that were learned without labels can serve many sets of labels."""
        counts = check_counts(self, X, reset=False)
        self.classes_, labels = check_labels(y, counts)
        labelled = labels != UNLABELLED
        groups = None if groups is None else np.asarray(groups)[labelled]
        self.classifier_ = self._classifier().fit(self.features_.transform(counts[labelled]), labels[labelled], groups)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.classifier_.predict(self.features_.transform(check_counts(self, X, reset=False)))]
