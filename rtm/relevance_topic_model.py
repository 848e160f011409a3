"""The Relevance Topic Model (Zhao, Huang, Wang and Tan, NIPS 2013) as a scikit-learn classifier.

Numbers in brackets, here and throughout the package, are the paper's equations. docs/model.md derives the method.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from rtm.folds import held_out_masks
from rtm.hints import Hint, weigh_hint
from rtm.lazy_rows import LazyRows
from rtm.likelihoods import SIGMOID, SOFTMAX, Likelihood, Targets
from rtm.moments import Moments, familiarity
from rtm.presets import PRESETS, Problem, Solution
from rtm.projection import rows_to_fit, spaces_of
from rtm.replicated_softmax import TopicsMixin
from rtm.row_space import normalise
from rtm.supervised import SupervisedTopics
from rtm.validation import (
    UNLABELLED,
    Array,
    BlockClassifier,
    check_choice,
    check_groups,
    check_labels,
    check_tags,
)

MOST_KNOWN_ROWS = 5000
"""Enough for the quantiles that `familiarity` reads."""


class Description(NamedTuple):
    topics: Array
    modality_scores: Array
    probabilities: Array
    familiarity: Array


class RelevanceTopicModel(TopicsMixin, BlockClassifier):
    """Rectified topics for each modality of a bag of words, under one sparse Bayesian classifier.

    Args:
        n_components: topics per modality.
        modality_sizes: the width of each modality, in column order. None means one modality.
        dense_modalities: the indices of those that hold signed real values in place of counts.
        modality_prior: how much each modality counts until the labels say otherwise. None means equally.
        preset: "default", or "paper" for the printed priors and unweighted objective.
        other_class: the label, if any, of a mixed bag of rows that are of none of the other classes.
        max_iter: the most updates of the whole posterior.
        tol: the change in the bound, per row, at which they stop.
        random_state: the seed.

    Attributes:
        classes_: the sorted labels, or the tags' indices.
        coef_: the weights ⟨η⟩ at their calibrated scale, (classes, topics).
        intercept_: added to the scores of tags; 0 for classes.
        threshold_: the probability from which `predict` gives a tag.
        relevance_: each weight's learned prior variance 1/⟨α⟩ at that scale, (classes, topics).
        topic_modality_: the index of each topic's modality.
        modality_weights_: how much each modality counts, as held-out groups judge it; they sum to 1.
        hint_coef_: the hint of `fit` at the weight that the labels gave it; empty without one.
        layers_: W, a and b of each modality.
        bound_history_: the variational bound after each update of the whole posterior.
        n_iter_: the number of those updates.
        converged_: whether the bound settled.
    """

    _stored_attributes = (
        *("coef_", "intercept_", "threshold_", "relevance_", "modality_weights_"),
        *("bound_history_", "n_iter_", "converged_", "has_tags_", "_moments", "_known_likeness"),
        *("hint_coef_", "hint_modality_"),
    )
    # What a model of format 2 lacks.
    hint_coef_: Array = np.zeros((0, 0))
    hint_modality_ = 0
    # What a model of format 1 lacks.
    intercept_: Array | float = 0.0
    has_tags_ = False
    _moments: Moments | None = None
    _known_likeness = np.zeros(0)

    def __init__(
        self,
        n_components: int = 180,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        modality_prior: Sequence[float] | None = None,
        preset: str = "default",
        other_class: object = None,
        max_iter: int = 50,
        tol: float = 1e-2,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.modality_prior = modality_prior
        self.preset = preset
        self.other_class = other_class
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike | LazyRows,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        hint: tuple[int, Array] | None = None,
    ) -> Self:
        """Learn from dense, sparse or lazily read counts, (rows, words).

        `y` has a label for each row, or a 0 or 1 for each row and tag. An unlabelled row has -1. Inner validation never
        separates rows of one group. A `hint` is a modality's index and a linear classifier of it, (classes, columns),
        whose scores count as far as the labels bear them out.
        """
        fit_preset, layer_kind = check_choice("preset", self.preset, PRESETS)
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be a number, 0 or more, got {self.tol!r}.")
        counts, rng = self._as_lazy_rows(X), self._start_fit()
        self.has_tags_ = np.asarray(y).shape[1:] > (1,)
        classes, columns, targets = _tags(y, counts) if self.has_tags_ else _classes(y, counts)
        labelled = np.isin(np.arange(counts.shape[0]), targets.rows)
        kept = rows_to_fit(labelled, rng)
        group_indices, counts = check_groups(groups, counts)[kept], counts.subset(kept)
        targets = targets._replace(rows=np.flatnonzero(labelled[kept]))
        spaces = spaces_of(counts, labelled[kept], self._blocks, layer_kind, self.n_components, rng)

        strata = np.full(counts.shape[0], UNLABELLED)
        strata[targets.rows] = targets.rarest()
        masks = held_out_masks(strata, group_indices, rng)
        trust = self._trust(len(spaces))
        solution = fit_preset(
            Problem(spaces, targets, group_indices, masks, self.n_components, trust, self.max_iter, self.tol, rng)
        )
        members = np.zeros((counts.shape[0], len(classes)), np.float32)
        members[targets.rows] = targets.values[:, columns] * [name != self.other_class for name in classes.tolist()]
        self._note_known_rows(solution, members, group_indices)

        self.classes_: Array = classes
        self.coef_: Array = solution.coef[columns]
        self.intercept_ = solution.intercept[columns]
        self.threshold_: float = solution.threshold
        self.relevance_ = solution.relevance[columns]
        self.layers_, self.resting_activation_ = solution.topics.layers(), solution.topics.resting
        self.modality_weights_: Array = solution.modality_weights
        self.bound_history_: Array = np.array(solution.bounds)
        self.n_iter_ = len(solution.bounds)
        self.converged_ = solution.converged
        self.hint_modality_, self.hint_coef_ = 0, np.zeros((0, 0))
        if hint is not None:
            in_order = targets._replace(values=targets.values[:, columns])
            self._take_hint(Hint(*hint), counts, solution.validated[:, columns], in_order, group_indices)
        if not self.converged_:
            message = f"The bound did not settle within max_iter={self.max_iter}: raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each row's expected topics E[r], which are 0 in a modality that it lacks."""
        return self._topics(X, rectified=True)

    def modality_scores(self, X: ArrayLike) -> Array:
        """Return each modality's part of the class scores ⟨η⟩·E[r] [27], (rows, modalities, classes).

        The modalities that a row has also speak for those that it lacks.
        """
        return self._modality_scores(X, self._topic_blocks(X))

    def decision_function(self, X: ArrayLike) -> Array:
        """Return the scores, or with two classes the log odds of the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 and not self.has_tags_ else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the softmax of the scores, or each tag's sigmoid. A row with no words gets equal classes."""
        return self._likelihood.probabilities(self._scores(X))

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's likeliest class, or a 0 or 1 for each tag."""
        probabilities = self.predict_proba(X)
        if self.has_tags_:
            return (probabilities >= self.threshold_).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def score_samples(self, X: ArrayLike) -> Array:
        """Return how like the labelled classes each row is, from -1 to 1. A model of format 1 gives 0."""
        return self._likeness(self._topic_blocks(X))

    def familiarity(self, X: ArrayLike) -> Array:
        """Return the share of known rows, held out in training, that scored lower. It is NaN if none could be."""
        return familiarity(self.score_samples(X), self._known_likeness)

    def describe(self, X: ArrayLike) -> Description:
        """Return the results of four methods for the cost of one."""
        blocks = self._topic_blocks(X)
        scores = self._modality_scores(X, blocks)
        probabilities = self._likelihood.probabilities(scores.sum(axis=1) + self.intercept_)
        known = familiarity(self._likeness(blocks), self._known_likeness)
        return Description(np.hstack(blocks), scores, probabilities, known)

    def _as_lazy_rows(self, X: ArrayLike | LazyRows) -> LazyRows:
        if not isinstance(X, LazyRows):
            counts = self._check_rows(X, reset=True)
            return LazyRows(counts.shape, counts.__getitem__)
        self._check_rows(np.zeros((1, X.shape[1])), reset=True)
        return replace(X, read=lambda rows: self._check_rows(X.read(rows), reset=False))

    def _trust(self, n_modalities: int) -> Array:
        trust = np.ones(n_modalities) if self.modality_prior is None else np.array(self.modality_prior, float)
        if trust.shape != (n_modalities,) or not np.all((trust > 0) & np.isfinite(trust)):
            raise ValueError(f"modality_prior={self.modality_prior!r} must be {n_modalities} positive numbers.")
        return trust

    def _note_known_rows(self, solution: Solution, members: Array, groups: Array) -> None:
        """Keep the topics' moments, and the likeness that rows of the classes have when they are new."""
        blocks, known = solution.topics.blocks(), np.flatnonzero(members.any(axis=1))
        self._moments, factors = Moments.of(blocks, members), np.sqrt(self._trust(len(blocks)))

        def as_new(topics: SupervisedTopics, rows: Array) -> list[Array]:
            expected = topics.as_if_new(rows[judged], solution.own_parts)
            return np.hsplit(expected * np.repeat(factors, self.n_components), len(factors))

        judged, found = slice(None, None, 1 + len(known) // MOST_KNOWN_ROWS), []
        for topics, held_out in solution.folds:
            moments = Moments.of(topics.blocks(), members * ~held_out[:, None]).scaled(factors)
            found.append(moments.likeness(as_new(topics, known[held_out[known]])))
        if not found:
            seen = [np.float32(factor) * block[known] for factor, block in zip(factors, blocks, strict=True)]
            rows = as_new(solution.topics, known), members[known], groups[known]
            found.append(self._moments.scaled(factors).held_out_likeness(seen, *rows, judged))
        likeness = np.concatenate(found)
        self._known_likeness = np.sort(likeness[likeness > -1])

    def _take_hint(self, hint: Hint, counts: LazyRows, validated: Array, targets: Targets, groups: Array) -> None:
        shape = len(self.classes_), len(self.layers_[hint.modality].weights)
        if np.shape(hint.coef) != shape:
            raise ValueError(f"The hint has shape {np.shape(hint.coef)}, not {shape}.")
        coef = hint.coef - self._likelihood.exclusive * np.mean(hint.coef, axis=0)
        scores = np.zeros((counts.shape[0], len(coef)))
        for rows, batch in counts.batches():
            scores[rows] = normalise(self._blocks(batch)[hint.modality]) @ coef.T
        size = np.sqrt(np.mean(scores**2)) or 1
        weight, share = weigh_hint(scores[targets.rows] / size, validated, targets, groups[targets.rows])
        self.hint_modality_, self.hint_coef_, self.coef_ = hint.modality, weight / size * coef, share * self.coef_
        self.intercept_ = share * self.intercept_ + (1 - share) * targets.resting_scores()

    def _modality_scores(self, X: ArrayLike, blocks: list[Array]) -> Array:
        weights = np.hsplit(self.coef_, len(blocks))
        scores = np.stack([topics @ own.T for topics, own in zip(blocks, weights, strict=True)], axis=1)
        # The paper's classifier is fitted to the zeros of a missing modality as they are.
        if self._moments is not None and self.preset != "paper":
            scores = self._moments.with_stand_ins(blocks, self.coef_, scores)
        if self.hint_coef_.size:
            hinted = self._blocks(self._check_rows(X, reset=False))[self.hint_modality_]
            scores[:, self.hint_modality_] += normalise(hinted) @ self.hint_coef_.T
        return scores

    def _likeness(self, blocks: list[Array]) -> Array:
        if self._moments is None:
            return np.zeros(len(blocks[0]))
        factors = np.sqrt(self._trust(len(blocks)))
        return self._moments.scaled(factors).likeness([f * block for f, block in zip(factors, blocks, strict=True)])

    @property
    def _likelihood(self) -> Likelihood:
        return SIGMOID if self.has_tags_ else SOFTMAX

    def _topic_blocks(self, X: ArrayLike) -> list[Array]:
        return np.hsplit(self._topics(X, rectified=True), len(self.layers_))

    def _scores(self, X: ArrayLike) -> Array:
        return self.modality_scores(X).sum(axis=1) + self.intercept_


def _classes(y: ArrayLike, counts: LazyRows) -> tuple[Array, Array, Targets]:
    """Return the classes, each one's column among the targets, and the targets."""
    classes, labels = check_labels(y, counts)
    # Numbering the classes by first appearance keeps their names out of every tie and random draw.
    columns = np.argsort(np.argsort([np.argmax(labels == index) for index in range(len(classes))]))
    rows = np.flatnonzero(labels != UNLABELLED)
    return classes, columns, Targets(rows, np.eye(len(classes))[columns[labels[rows]]], SOFTMAX)


def _tags(y: ArrayLike, counts: LazyRows) -> tuple[Array, Array, Targets]:
    rows, values = check_tags(y, counts)
    return np.arange(values.shape[1]), np.arange(values.shape[1]), Targets(rows, values, SIGMOID)
