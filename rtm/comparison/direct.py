"""Direct: the paper's baseline without topics."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted

from rtm.validation import (
    UNLABELLED,
    Array,
    CountsMixin,
    Matrix,
    PartlyLabelledMixin,
    check_counts,
    check_labels,
    to_array,
)

FEW_LABELS = 10


class Direct(CountsMixin, PartlyLabelledMixin, BaseEstimator):
    """On the counts themselves, a Gaussian SVM above 10 labels per class and nearest neighbours otherwise.

    Args:
        modality_sizes, dense_modalities: which columns may be negative.
        smoothness: the number of neighbours. The SVM's C is 100 / smoothness².
        unit_length: whether each row is first scaled to length 1.
    """

    def __init__(
        self,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        smoothness: int = 3,
        unit_length: bool = False,
    ) -> None:
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.smoothness = smoothness
        self.unit_length = unit_length

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts = check_counts(self, X, reset=True)
        self.classes_, labels = check_labels(y, counts)
        labelled = np.flatnonzero(labels != UNLABELLED)
        if len(labelled) > FEW_LABELS * len(self.classes_):
            self.classifier_ = SVC(C=100 / self.smoothness**2)
        else:
            self.classifier_ = KNeighborsClassifier(min(self.smoothness, len(labelled)), weights="distance")
        self.classifier_.fit(self._rows(counts[labelled]), labels[labelled])
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.classifier_.predict(self._rows(check_counts(self, X, reset=False)))]

    def _rows(self, counts: Matrix) -> Array:
        """Kernels between bags of words are several times faster on an array than on a sparse matrix."""
        return normalize(to_array(counts)) if self.unit_length else to_array(counts)
