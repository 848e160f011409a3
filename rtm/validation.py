"""Checks on the counts, labels and modality sizes that every estimator receives."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_non_negative, column_or_1d, validate_data

type Array = NDArray[Any]
type Matrix = Any
"""A dense array or a CSR matrix."""

UNLABELLED = -1


class Block(NamedTuple):
    """One modality's columns: counts, or signed real values if `dense`. A row of zeros lacks the modality."""

    values: Matrix
    dense: bool = False


class BlocksMixin:
    """For an estimator that takes the blocks of several modalities as one array or sparse matrix."""

    modality_sizes: Sequence[int] | None
    dense_modalities: Sequence[int]

    def _blocks(self, X: Matrix) -> list[Block]:
        parts, dense = split_modalities(X, self.modality_sizes), self.dense_modalities
        if not set(dense) <= set(range(len(parts))):
            raise ValueError(f"dense_modalities={dense!r} must be indices of the {len(parts)} modalities.")
        return [Block(values, index in dense) for index, values in enumerate(parts)]

    def _check_rows(self, X: ArrayLike, *, reset: bool) -> Matrix:
        """Return X as finite floats, with no negative count. `reset` records its width, which is otherwise checked."""
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        for values, dense in self._blocks(counts) if len(self.dense_modalities) else [Block(counts)]:
            if not dense:
                check_non_negative(values, f"{type(self).__name__}, which takes counts outside dense_modalities")
        if sparse.issparse(counts) and not counts.has_canonical_format:
            counts = counts.copy()
            counts.sum_duplicates()
        return counts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = not len(self.dense_modalities)
        if tags.classifier_tags:
            # scikit-learn scores classifiers on points in a plane, which as counts keep only their direction.
            tags.classifier_tags.poor_score = True
        return tags


class PartlyLabelledMixin(ClassifierMixin):
    """For a classifier that takes -1 as no label."""

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the labelled rows. With tags, all of a row's must be right."""
        predicted = self.predict(X)
        labels = column_or_1d(y) if predicted.ndim == 1 else np.asarray(y)
        check_consistent_length(predicted, labels, sample_weight)
        labelled = _is_labelled(labels).reshape(len(labels), -1).any(axis=1)
        weights = None if sample_weight is None else np.asarray(sample_weight)[labelled]
        return float(accuracy_score(labels[labelled], predicted[labelled], sample_weight=weights))


class BlockClassifier(BlocksMixin, PartlyLabelledMixin, BaseEstimator):
    """A classifier of blocks, fitted to partly labelled rows."""


def check_labels(y: ArrayLike, counts: Matrix, classes: ArrayLike | None = None) -> tuple[Array, Array]:
    """Return the sorted classes and each row's index among them, which is -1 for an unlabelled row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(counts, labels)
    labelled = _is_labelled(labels)
    if labelled.any():
        check_classification_targets(labels[labelled])
    classes = np.unique(labels[labelled] if classes is None else classes)
    if not np.isin(labels[labelled], classes).all():
        raise ValueError(f"y holds labels that are not among the classes, {classes.tolist()}.")
    if len(classes) < 2:
        raise ValueError(f"y holds {len(classes)} class(es), {classes.tolist()}: label rows of more than one class.")
    encoded = np.full(len(labels), UNLABELLED)
    encoded[labelled] = np.searchsorted(classes, labels[labelled])
    return classes, encoded


def check_tags(y: ArrayLike, counts: Matrix, *, may_be_empty: bool = False) -> tuple[Array, Array]:
    """Return the labelled rows, and their 0 or 1 for each tag."""
    values = np.asarray(y, dtype=float)
    check_consistent_length(counts, values)
    rows = np.flatnonzero((values != UNLABELLED).any(axis=1))
    if not np.isin(values[rows], (0, 1)).all() or not (may_be_empty or values[rows].any()):
        raise ValueError("A y of tags must hold 0 and 1, with at least one 1, and rows of -1 alone for no label.")
    return rows, values[rows]


def _is_labelled(labels: Array) -> Array:
    # NumPy turns the -1 of a list of strings into "-1".
    return ~np.isin(labels.astype(str), ["-1", "-1.0"])


def check_groups(groups: ArrayLike | None, counts: Matrix) -> Array:
    """Return each row's group as an integer. Without groups, every row is its own."""
    if groups is None:
        return np.arange(counts.shape[0])
    names = column_or_1d(groups)
    check_consistent_length(counts, names)
    return np.unique(names.astype(str), return_inverse=True)[1]


def members_of(groups: Array) -> list[Array]:
    """Return the rows of each group that has more than one."""
    order = np.argsort(groups, kind="stable")
    return [rows for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(rows) > 1]


def check_choice[Choice](name: str, value: object, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {sorted(choices)}, got {value!r}.")
    return choices[value]


def check_positive_integer(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}.")


def split_modalities(X: Matrix, modality_sizes: Sequence[int] | None) -> list[Matrix]:
    """Return each modality's columns. Without sizes, all columns are one modality."""
    sizes = [X.shape[1]] if modality_sizes is None else modality_sizes
    for size in sizes:
        check_positive_integer("Each of modality_sizes", size)
    if sum(sizes) != X.shape[1]:
        raise ValueError(f"modality_sizes={modality_sizes!r} must add up to the {X.shape[1]} columns of X.")
    return [X[:, start:stop] for start, stop in pairwise(np.cumsum([0, *sizes]).tolist())]


def to_array(matrix: Matrix) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
