"""Checks on the counts, labels and modality sizes that every estimator receives."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_non_negative, column_or_1d, validate_data

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any
"""A dense array or a CSR matrix."""

Choice = TypeVar("Choice")

UNLABELLED = -1


class CountsMixin:
    """Tells scikit-learn that an estimator takes non-negative counts, dense or sparse."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        if tags.classifier_tags:
            # scikit-learn scores classifiers on points in a plane, which as counts keep only their direction.
            tags.classifier_tags.poor_score = True
        return tags


def check_counts(estimator: BaseEstimator, X: ArrayLike, *, reset: bool) -> Matrix:
    """Return X as finite, non-negative floats. `reset` records its width, otherwise the width is checked."""
    counts = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
    check_non_negative(counts, f"{type(estimator).__name__}, which takes word counts")
    if sparse.issparse(counts) and not counts.has_canonical_format:
        counts = counts.copy()
        counts.sum_duplicates()
    return counts


def check_labels(y: ArrayLike, counts: Matrix) -> tuple[Array, Array]:
    """Return the sorted classes and each row's index among them, which is -1 for an unlabelled row."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(counts, labels)
    # NumPy turns the -1 of a list of strings into "-1".
    labelled = ~np.isin(labels.astype(str), ["-1", "-1.0"])
    if labelled.any():
        check_classification_targets(labels[labelled])
    classes, indices = np.unique(labels[labelled], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds {len(classes)} class(es), {classes.tolist()}: label rows of more than one class.")
    encoded = np.full(len(labels), UNLABELLED)
    encoded[labelled] = indices
    return classes, encoded


def check_groups(groups: ArrayLike | None, counts: Matrix) -> Array:
    """Return each row's group as an integer. Without groups, every row is its own."""
    if groups is None:
        return np.arange(counts.shape[0])
    names = column_or_1d(groups)
    check_consistent_length(counts, names)
    return np.unique(names.astype(str), return_inverse=True)[1]


def check_choice(name: str, value: object, choices: Mapping[str, Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {sorted(choices)}, got {value!r}.")
    return choices[value]


def check_positive_integer(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}.")


def modality_slices(modality_sizes: Sequence[int] | None, n_words: int) -> list[slice]:
    """Return each modality's columns. Without sizes, all columns are one modality."""
    if modality_sizes is None:
        return [slice(0, n_words)]
    for size in modality_sizes:
        check_positive_integer("Each of modality_sizes", size)
    if sum(modality_sizes) != n_words:
        raise ValueError(f"modality_sizes={modality_sizes!r} must add up to the {n_words} columns of X.")
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *modality_sizes]).tolist())]


def split_modalities(counts: Matrix, modality_sizes: Sequence[int] | None) -> list[Matrix]:
    return [counts[:, columns] for columns in modality_slices(modality_sizes, counts.shape[1])]
