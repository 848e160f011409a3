"""The two SVMs that one would otherwise fit to bags of words."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from rtm.chi2 import chi2_distances
from rtm.tempering import normalise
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

ROUNDING_DISTANCE = 1e-5
"""A mean χ² distance below this is float32 rounding: the rows are all the same."""


class HellingerSVM(CountsMixin, PartlyLabelledMixin, BaseEstimator):
    """A linear SVM on the square roots of word frequencies, and on dense blocks at unit length. It ignores y == -1."""

    def __init__(
        self, modality_sizes: Sequence[int] | None = None, *, dense_modalities: Sequence[int] = (), C: float = 3.0
    ) -> None:
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.C = C

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts, self.classes_, labels = _labelled_rows(self, X, y)
        self.svm_ = LinearSVC(C=self.C, random_state=0).fit(self._roots(counts), labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.svm_.predict(self._roots(check_counts(self, X, reset=False)))]

    def _roots(self, counts: Matrix) -> sparse.csr_array:
        roots = sparse.hstack([sparse.csr_array(normalise(block)) for block in self._blocks(counts)], format="csr")
        roots.indices, roots.indptr = sparse.safely_cast_index_arrays(roots, np.int32, "liblinear")
        return roots


class Chi2SVM(CountsMixin, PartlyLabelledMixin, BaseEstimator):
    """An SVM with the kernel exp(−mean over modalities of χ² distance / its training mean).

    Rows with y == -1 are ignored, and so is a modality in which the labelled rows do not differ. Dense blocks have
    the squared Euclidean distance between rows of unit length.
    """

    def __init__(
        self, modality_sizes: Sequence[int] | None = None, *, dense_modalities: Sequence[int] = (), C: float = 10.0
    ) -> None:
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.C = C

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts, self.classes_, labels = _labelled_rows(self, X, y)
        self.references_ = self._blocks(counts)
        self.mean_distances_ = {}
        total = np.zeros((len(labels), len(labels)))
        for modality, references in enumerate(self.references_):
            distances = _distances(references)
            if (mean := float(distances.mean(dtype=np.float64))) > ROUNDING_DISTANCE:
                self.mean_distances_[modality] = mean
                total += distances / mean
        self.svm_ = SVC(C=self.C, kernel="precomputed").fit(self._kernel(total), labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        rows = self._blocks(check_counts(self, X, reset=False))
        total = np.zeros((rows[0].values.shape[0], self.references_[0].values.shape[0]))
        for modality, mean in self.mean_distances_.items():
            total += _distances(rows[modality], self.references_[modality]) / mean
        return self.classes_[self.svm_.predict(self._kernel(total))]

    def _kernel(self, total_distance: Array) -> Array:
        """Works in place, as the matrix takes 800 MB at 10,000 videos."""
        total_distance /= -max(len(self.mean_distances_), 1)
        return np.exp(total_distance, out=total_distance)


def _labelled_rows(estimator: CountsMixin, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array, Array]:
    counts = check_counts(estimator, X, reset=True)
    classes, labels = check_labels(y, counts)
    labelled = labels != UNLABELLED
    return counts[labelled], classes, labels[labelled]


def _distances(*blocks: Block) -> Array:
    """Return the distances between one block's rows, or from those to a second block's."""
    if blocks[0].dense:
        return euclidean_distances(*map(normalise, blocks), squared=True)
    return chi2_distances(*(normalize(sparse.csr_array(block.values), "l1") for block in blocks))
