"""Classifiers without topics: the two SVMs that one would otherwise fit to bags of words, and the paper's own."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numba
import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, sparse
from sklearn.dummy import DummyClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.validation import check_is_fitted

from rtm.row_space import in_fastest_format, normalise
from rtm.validation import UNLABELLED, Array, Block, BlockClassifier, Matrix, check_labels, to_array

ROUNDING_DISTANCE = 1e-5
"""A mean χ² distance below this is float32 rounding: the rows are all the same."""
JITTER = 1e-4
"""Above the float32 rounding of inner products, and far below the SVM's own 1/2C."""
FEW_LABELS = 10
TILE_ROWS = 128
"""References compared at once: enough to fill the vector units, few enough to stay in the cache."""


@dataclass(eq=False, repr=False)
class HellingerSVM(BlockClassifier):
    """A linear SVM on the square roots of word frequencies, and on dense blocks at unit length. It ignores y == -1."""

    modality_sizes: Sequence[int] | None = None
    _: KW_ONLY
    dense_modalities: Sequence[int] = ()
    C: float = 3.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts, self.classes_, labels = _labelled_rows(self, X, y)
        roots, svm = self._roots(counts), LinearSVC(C=self.C, random_state=0)
        if sparse.issparse(roots) or len(roots) >= roots.shape[1]:
            self.coef_ = svm.fit(roots, labels).coef_
        else:
            # The SVM sees only inner products, and their triangular factor has the same in far fewer values.
            products = (roots @ roots.T).astype(np.float64) + JITTER * np.eye(len(roots))
            factor = linalg.cholesky(products, lower=True, overwrite_a=True)
            weights = svm.set_params(dual=True).fit(factor, labels).coef_
            self.coef_ = linalg.solve_triangular(factor, weights.T, trans="T", lower=True).T.astype(roots.dtype) @ roots
        self.intercept_ = svm.intercept_
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        scores = self._roots(self._check_rows(X, reset=False)) @ self.coef_.T + self.intercept_
        return self.classes_[scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]

    def _roots(self, counts: Matrix) -> Matrix:
        if not sparse.issparse(counts := in_fastest_format(counts)):
            return np.hstack([normalise(block) for block in self._blocks(counts)])
        roots = sparse.hstack([sparse.csr_array(normalise(block)) for block in self._blocks(counts)], format="csr")
        roots.indices, roots.indptr = sparse.safely_cast_index_arrays(roots, np.int32, "liblinear")
        return roots


@dataclass(eq=False, repr=False)
class Chi2SVM(BlockClassifier):
    """An SVM with the kernel exp(−mean over modalities of χ² distance / its training mean).

    Rows with y == -1 are ignored, and so is a modality in which the labelled rows do not differ. Dense blocks have
    the squared Euclidean distance between rows of unit length. With `each_modality`, the same distances also give an
    SVM of each modality alone, fitted to the rows that have it.
    """

    modality_sizes: Sequence[int] | None = None
    _: KW_ONLY
    dense_modalities: Sequence[int] = ()
    C: float = 10.0
    each_modality: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts, self.classes_, labels = _labelled_rows(self, X, y)
        self.references_ = self._blocks(counts)
        self.mean_distances_, self.modality_svms_ = {}, {}
        total = np.zeros((len(labels), len(labels)))
        for modality, references in enumerate(self.references_):
            distances = _distances(references)
            if (mean := float(distances.mean(dtype=np.float64))) > ROUNDING_DISTANCE:
                self.mean_distances_[modality] = mean
                total += distances / mean
            if self.each_modality and len(present := np.flatnonzero(abs(references.values).sum(axis=1))):
                distances = distances[np.ix_(present, present)]
                mean = max(float(distances.mean(dtype=np.float64)), ROUNDING_DISTANCE)
                self.modality_svms_[modality] = present, mean, self._svm(_kernel(distances, mean), labels[present])
        self.svm_ = self._svm(_kernel(total, len(self.mean_distances_) or 1), labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        return self.predict_each(X)[0]

    def predict_each(self, X: ArrayLike) -> tuple[Array, dict[int, Array]]:
        """Return the classes by all modalities, and by each one that has an SVM of its own."""
        check_is_fitted(self)
        blocks, alone = self._blocks(self._check_rows(X, reset=False)), {}
        total = np.zeros((blocks[0].values.shape[0], self.references_[0].values.shape[0]))
        for modality, (rows, references) in enumerate(zip(blocks, self.references_, strict=True)):
            distances = _distances(rows, references)
            total += distances / self.mean_distances_.get(modality, np.inf)
            if modality in self.modality_svms_:
                present, mean, svm = self.modality_svms_[modality]
                alone[modality] = self.classes_[svm.predict(_kernel(distances[:, present], mean))]
        return self.classes_[self.svm_.predict(_kernel(total, len(self.mean_distances_) or 1))], alone

    def _svm(self, kernel: Array, labels: Array) -> SVC | DummyClassifier:
        return (SVC(C=self.C, kernel="precomputed") if np.ptp(labels) else DummyClassifier()).fit(kernel, labels)


def _labelled_rows(estimator: BlockClassifier, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Array, Array]:
    counts = estimator._check_rows(X, reset=True)
    classes, labels = check_labels(y, counts)
    labelled = labels != UNLABELLED
    return counts if labelled.all() else counts[labelled], classes, labels[labelled]


def _kernel(distances: Array, scale: float) -> Array:
    """Works in place, as the matrix grows with the square of the rows."""
    distances /= -scale
    return np.exp(distances, out=distances)


def _distances(*blocks: Block) -> Array:
    """Return the distances between one block's rows, or from those to a second block's."""
    if blocks[0].dense:
        return euclidean_distances(*map(normalise, blocks), squared=True)
    return chi2_distances(*(normalize(sparse.csr_array(block.values), "l1") for block in blocks))


@dataclass(eq=False, repr=False, kw_only=True)
class Direct(BlockClassifier):
    """On the counts themselves, a Gaussian SVM above 10 labels per class and nearest neighbours otherwise.

    Args:
        modality_sizes, dense_modalities: which columns may be negative.
        smoothness: the number of neighbours. The SVM's C is 100 / smoothness².
        unit_length: whether each row is first scaled to length 1.
    """

    modality_sizes: Sequence[int] | None = None
    dense_modalities: Sequence[int] = ()
    smoothness: int = 3
    unit_length: bool = False

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        counts, self.classes_, labels = _labelled_rows(self, X, y)
        if len(labels) > FEW_LABELS * len(self.classes_):
            self.classifier_ = SVC(C=100 / self.smoothness**2)
        else:
            self.classifier_ = KNeighborsClassifier(min(self.smoothness, len(labels)), weights="distance")
        self.classifier_.fit(self._rows(counts), labels)
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.classifier_.predict(self._rows(self._check_rows(X, reset=False)))]

    def _rows(self, counts: Matrix) -> Array:
        """Kernels between bags of words are several times faster on an array than on a sparse matrix."""
        return normalize(to_array(counts)) if self.unit_length else to_array(counts)


def chi2_distances(rows: sparse.csr_array, references: sparse.csr_array | None = None) -> Array:
    """Return Σ (x − y)² / (x + y) for each row x and reference y, or between the rows themselves.

    It equals Σx + Σy − 4 Σ 1/(1/x + 1/y), whose last sum visits only the words that x uses.
    """
    symmetric = references is None
    references = rows if references is None else references
    distances = np.empty((rows.shape[0], references.shape[0]), dtype=np.float32)
    with np.errstate(divide="ignore", over="ignore"):  # 1/0 = inf makes an unused word add exactly 0
        reciprocals = 1 / rows.data.astype(np.float32)
        for start in range(0, references.shape[0], TILE_ROWS):
            tile = slice(start, start + TILE_ROWS)
            first_row = start if symmetric else 0
            tile_reciprocals = 1 / np.ascontiguousarray(references[tile].toarray().T, dtype=np.float32)
            overlaps = _overlaps(rows.indptr[first_row:], rows.indices, reciprocals, tile_reciprocals)
            distances[first_row:, tile] = overlaps
            if symmetric:
                distances[tile, first_row:] = overlaps.T
    distances *= -4
    distances += rows.sum(axis=1)[:, None]
    distances += references.sum(axis=1)
    if symmetric:
        np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _overlaps(row_starts: Array, words: Array, reciprocals: Array, tile_reciprocals: Array) -> Array:
    """Return Σ 1/(1/x + 1/y) for CSR rows of 1/x and a dense (words, references) tile of 1/y."""
    overlaps = np.zeros((len(row_starts) - 1, tile_reciprocals.shape[1]), dtype=np.float32)
    for row in range(len(overlaps)):
        total = overlaps[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            reciprocal, others = reciprocals[entry], tile_reciprocals[words[entry]]
            # Each reference has its own sum, so the loop vectorises without reordering any addition.
            for reference in range(len(total)):
                total[reference] += np.float32(1) / (reciprocal + others[reference])
    return overlaps
