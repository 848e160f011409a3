"""Choosing settings by cross-validation within the training rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from rtm.group_folds import stratified_group_folds
from rtm.validation import UNLABELLED, Array, Matrix, PartlyLabelledMixin, check_groups, check_labels

_FOLDS = 3
_ENOUGH_ROWS = 600  # labelled rows held out, after which further folds would add time and little else


class Tuned(MetaEstimatorMixin, PartlyLabelledMixin, BaseEstimator):
    """An estimator with the settings from `grid` that get most held-out rows right, in folds of whole groups.

    Unlike in `GridSearchCV`, rows with y == -1 are trained on and never scored, and too few labels are no error:
    then, as in a tie, the first settings stand.

    Attributes:
        best_params_: the settings chosen.
        estimator_: the estimator with them, fitted to all rows.
    """

    def __init__(self, estimator: BaseEstimator, grid: Mapping[str, Sequence[Any]]) -> None:
        self.estimator = estimator
        self.grid = grid

    def fit(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, attributes: ArrayLike | None = None
    ) -> Self:
        rows = validate_data(self, X, accept_sparse="csr")
        self.classes_, labels = check_labels(y, rows)
        given = {"groups": groups, "attributes": attributes}
        per_row = {name: np.asarray(values) for name, values in given.items() if values is not None}
        folds = list(_folds(labels, check_groups(groups, rows)))

        def fitted(settings: dict[str, Any], train: Array) -> Any:
            fit_params = {name: values[train] for name, values in per_row.items()}
            return fit_with(clone(self.estimator).set_params(**settings), rows[train], labels[train], **fit_params)

        def hits(settings: dict[str, Any]) -> int:
            return sum(np.sum(fitted(settings, train).predict(rows[held]) == labels[held]) for train, held in folds)

        self.best_params_ = max(ParameterGrid(dict(self.grid)), key=hits)
        self.estimator_ = fitted(self.best_params_, np.arange(len(labels)))
        return self

    def predict(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.classes_[self.estimator_.predict(validate_data(self, X, accept_sparse="csr", reset=False))]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _folds(labels: Array, groups: Array) -> Iterator[tuple[Array, Array]]:
    """Masks of the rows to train on and to score. A group's unlabelled rows are held out with it."""
    labelled, n_scored = labels != UNLABELLED, 0
    for held_groups in _held_out_groups(labels[labelled], groups[labelled]):
        held_out = np.isin(groups, held_groups)
        untrained = labelled & ~np.isin(labels, labels[~held_out])  # every class must keep something to train on
        held_out &= ~np.isin(groups, groups[untrained])
        if held_out.any() and n_scored < _ENOUGH_ROWS:
            n_scored += int(np.count_nonzero(held_out & labelled))
            yield ~held_out, held_out & labelled


def _held_out_groups(labels: Array, groups: Array) -> list[list[int]]:
    counts = defaultdict[int, Counter[int]](Counter)
    for row in np.random.default_rng(0).permutation(len(labels)):
        counts[groups[row]][labels[row]] += 1
    order = sorted(counts, key=lambda group: -counts[group].total())
    return [[order[index] for index in fold] for fold in stratified_group_folds([counts[g] for g in order], _FOLDS)]


def fit_with(estimator: Any, X: Matrix, y: Array, **extras: Any) -> Any:
    """Fit, with those of `extras` that the estimator takes."""
    return estimator.fit(
        X, y, **{name: values for name, values in extras.items() if has_fit_parameter(estimator, name)}
    )
