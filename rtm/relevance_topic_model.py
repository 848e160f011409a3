"""The Relevance Topic Model (Zhao, Huang, Wang and Tan, NIPS 2013) as a scikit-learn classifier.

Numbers in brackets, here and throughout the package, are the paper's equations. docs/model.md derives the method.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from rtm.basis import Basis
from rtm.layers import EuclideanLayer
from rtm.lazy_rows import LazyRows
from rtm.likelihoods import SIGMOID, SOFTMAX, Likelihood, Targets, targets_of
from rtm.moments import Moments, by_block, quantiles
from rtm.paper import fit_paper
from rtm.pretraining import LINEAR_RESTING_ACTIVATION, principal_layer
from rtm.relevance import has_settled
from rtm.replicated_softmax import TopicsMixin
from rtm.row_space import RowSpace, normalise, unit_rows
from rtm.validation import Array, BlockClassifier, check_choice, check_groups, to_array
from rtm.weights import Rows, fit_weights

TOPICS = {"default": 1200, "paper": 540}
"""In all. The time that the weights take grows with the square of it, or in the paper's fit with the cube."""
MOST_LABELS_IN_FOLDS = 6000

type Hint = tuple[int, Array]


class Encoded(NamedTuple):
    """Rows as the classifier sees them. No label changes them."""

    topics: Array
    curved: Array
    hinted: Array
    """The unit rows of the modality that a hint is about, or no columns"""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls._make(map(np.vstack, zip(*parts, strict=True)))

    def take(self, rows: Array | slice) -> Self:
        return type(self)(*(part[rows] for part in self))


class Description(NamedTuple):
    topics: Array
    modality_scores: Array
    probabilities: Array
    familiarity: Array


class RelevanceTopicModel(TopicsMixin, BlockClassifier):
    """Topics for each modality of a bag of words, under one Bayesian classifier that learns their relevance.

    Args:
        n_components: topics per modality. None shares 1,200 among them, as far as the rows and words allow.
        modality_sizes: the width of each modality, in column order. None means one modality.
        dense_modalities: the indices of those that hold signed real values in place of counts.
        modality_prior: how much each modality counts until the labels say otherwise. None means equally.
        preset: "default", or "paper" for the printed priors and variational EM.
        other_class: the label, if any, of a mixed bag of rows that are of none of the other classes.
        max_iter: the most updates of the relevance.
        tol: the change in the bound at which they stop; with the paper's preset, per labelled row.
        random_state: the seed.

    Attributes:
        classes_: the sorted labels, or the tags' indices.
        coef_: the topics' weights ⟨η⟩ at their calibrated scale, (classes, topics).
        curved_coef_: those of the curved kernel's features.
        hint_coef_: the hint of `fit` at the weight that the labels gave it; empty without one.
        intercept_: added to the scores, (classes,).
        threshold_: the probability from which `predict` gives a tag.
        held_out_proba_: each training row's probabilities under weights fitted without its group. They are NaN if it
            has no label, if no other group has its class, and with the paper's preset. They are not saved.
        relevance_: each weight's learned prior variance 1/⟨α⟩, up to a common factor, (classes, topics).
        topic_modality_: the index of each topic's modality.
        modality_weights_: how much each modality counts; they sum to 1.
        layers_: W, a and b of each modality.
        bound_history_: the variational bound after each update.
        n_iter_: the number of those updates.
        converged_: whether the bound settled.
    """

    _stored_attributes = (
        *("coef_", "curved_coef_", "hint_coef_", "hint_modality_", "intercept_", "threshold_", "has_tags_"),
        *("relevance_", "modality_weights_", "bound_history_", "n_iter_", "converged_", "_known_similarity"),
    )
    _stored_tables: ClassVar[dict[str, type]] = {"_moments": Moments, "_basis": Basis}

    def __init__(
        self,
        n_components: int | None = None,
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
        self, X: ArrayLike | LazyRows, y: ArrayLike, groups: ArrayLike | None = None, hint: Hint | None = None
    ) -> Self:
        """Learn from dense, sparse or lazily read counts, (rows, words): first the topics, and then the weights.

        `y` has a label for each row, or a 0 or 1 for each row and tag. An unlabelled row has -1. Rows of one group are
        held out together. A `hint` is a modality's index and a linear classifier of it, (classes, columns), whose
        scores count as far as the labels bear them out.
        """
        counts = self._as_lazy_rows(X)
        classes, targets = targets_of(y, counts)
        groups = check_groups(groups, counts)
        if self.preset == "paper":
            if hint:
                raise ValueError('preset="paper" takes no hint: leave it out, or use the default preset.')
            return self._fit_paper(counts, classes, targets, groups)
        self._fit_topics(counts, groups)
        used = np.union1d(targets.rows, counts.sample(self._generator()))  # the sample that the topics came from
        rows = self._encode_lazily(counts.subset(used), hint[0] if hint else None)
        self._fit_weights(rows, classes, targets._replace(rows=np.searchsorted(used, targets.rows)), groups[used], hint)
        self.held_out_proba_: Array = _spread(self.held_out_proba_, used, counts.shape[0])
        return self

    def fit_topics(self, X: ArrayLike | LazyRows, groups: ArrayLike | None = None) -> Self:
        """Learn all that needs no label. `encode` and `fit_weights` then do the rest of the default's `fit`."""
        if self.preset == "paper":
            raise ValueError('With preset="paper" the labels move the topics: use fit, or the default preset.')
        counts = self._as_lazy_rows(X)
        self._fit_topics(counts, check_groups(groups, counts))
        return self

    def encode(self, X: ArrayLike | Encoded, hint_modality: int | None = None) -> Encoded:
        """Return rows for `fit_weights`, and for any method that predicts. A hint needs its modality kept."""
        if isinstance(X, Encoded):
            return X
        topics = self._topics(X, rectified=True).astype(np.float32)
        if hint_modality is None and np.size(getattr(self, "hint_coef_", ())):
            hint_modality = self.hint_modality_
        hinted = np.zeros((len(topics), 0))
        if hint_modality is not None:
            hinted = to_array(normalise(self._blocks(self._check_rows(X, reset=False))[hint_modality]))
        return Encoded(topics, self._basis.curved(self._deviations(topics)), hinted.astype(np.float32))

    def fit_weights(
        self,
        rows: Encoded,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        hint: Hint | None = None,
        *,
        classes: ArrayLike | None = None,
        is_sample: bool = True,
    ) -> Self:
        """Learn the classifier for encoded rows, in place of any earlier one.

        The `classes`, sorted, may include some that have no label yet. For tags they are the columns' indices. If
        the labelled rows were picked, and `is_sample` is false, they tell neither how common a tag is nor how
        familiar a new row is.
        """
        check_is_fitted(self, "_frequencies", msg="This %(name)s has no topics of the default: call fit_topics.")
        (classes, targets), groups = targets_of(y, rows.topics, classes), check_groups(groups, rows.topics)
        self._fit_weights(rows, classes, targets, groups, hint, is_sample=is_sample)
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each row's expected topics E[r], which are 0 in a modality that it lacks."""
        return self._topics(X, rectified=True)

    def embed(self, X: ArrayLike | Encoded) -> Array:
        """Return unit vectors, whose inner products tell how alike two rows and their neighbourhoods are."""
        deviations = self._deviations(self.encode(X).topics)
        emphasis = np.repeat(np.sqrt(self._shares, dtype=np.float32), self._moments.mean.shape[1])
        return unit_rows(np.hstack([deviations * emphasis, deviations @ self._basis.neighbourhoods], dtype=np.float32))

    def modality_scores(self, X: ArrayLike | Encoded) -> Array:
        """Return each modality's part of the scores [27], (rows, modalities, classes).

        The modalities that a row has also speak for those that it lacks.
        """
        check_is_fitted(self, "coef_", msg="This %(name)s has no weights yet: call fit, or fit_weights.")
        rows = self.encode(X)
        # The paper's classifier is fitted to the zeros of a missing modality as they are.
        scores = self._moments.block_scores(rows.topics, self.coef_, with_stand_ins=self.preset != "paper")
        scores += by_block(rows.curved, self.curved_coef_.T, len(self.layers_))
        if self.hint_coef_.size:
            scores[:, self.hint_modality_] += rows.hinted @ self.hint_coef_.T
        return scores

    def decision_function(self, X: ArrayLike | Encoded) -> Array:
        """Return the scores, or with two classes the log odds of the second."""
        scores = self._scores(X)[1]
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 and not self.has_tags_ else scores

    def predict_proba(self, X: ArrayLike | Encoded) -> Array:
        """Return the softmax of the scores, or each tag's sigmoid."""
        scores = self._scores(X)[1]
        return self._likelihood.probabilities(scores)

    def predict(self, X: ArrayLike | Encoded) -> Array:
        """Return each row's likeliest class, or a 0 or 1 for each tag."""
        probabilities = self.predict_proba(X)
        if self.has_tags_:
            return (probabilities >= self.threshold_).astype(int)
        return self.classes_[probabilities.argmax(axis=1)]

    def score_samples(self, X: ArrayLike | Encoded) -> Array:
        """Return how like the labelled classes each row is, from -1 to 1."""
        topics = self.encode(X).topics
        return self._moments.similarity(topics, self._trust)

    def familiarity(self, X: ArrayLike | Encoded) -> Array:
        """Return the share of known rows, held out in training, that scored lower. It is NaN if none could be."""
        check_is_fitted(self, "coef_")
        topics, steps = self.encode(X).topics, self._known_similarity
        if not len(steps):
            return np.full(len(topics), np.nan)
        return np.interp(self._moments.similarity(topics, self._trust), steps, np.linspace(0, 1, len(steps)))

    def describe(self, X: ArrayLike | Encoded) -> Description:
        """Return the results of four methods for the cost of one."""
        by_modality, scores = self._scores(rows := self.encode(X))
        return Description(rows.topics, by_modality, self._likelihood.probabilities(scores), self.familiarity(rows))

    def _fit_topics(self, counts: LazyRows, groups: Array) -> None:
        for name in (*self._stored_attributes, "classes_"):  # earlier weights were for other topics
            if hasattr(self, name):
                delattr(self, name)
        rng = self._start_fit()
        sample = counts.sample(rng)
        blocks = self._blocks(counts.subset(sample).whole())
        most = min(len(sample), 1 + max(block.values.shape[1] for block in blocks))
        n_topics = self.n_components or max(2, min(TOPICS["default"] // len(blocks), most))
        self.layers_, topics, geometry = [], [], []
        for block in blocks:
            space = RowSpace(*block, EuclideanLayer)
            self.layers_.append(layer := principal_layer(space, n_topics, rng))
            topics.append((space.activations(layer.weights) + LINEAR_RESTING_ACTIVATION) * space.present[:, None])
            geometry.append((space.frequencies, space.metric))
        self._frequencies, self._metric = np.hstack(geometry)
        self.activation_rms_, self.resting_activation_ = 0.0, LINEAR_RESTING_ACTIVATION
        self._moments = Moments.of(np.hstack(topics), np.full(len(blocks), LINEAR_RESTING_ACTIVATION))
        self._basis = Basis.of(self._deviations(np.hstack(topics)), self._shares, groups[sample], rng)
        self.hint_modality_, self.hint_coef_ = 0, np.zeros((0, 0))

    def _fit_weights(
        self,
        rows: Encoded,
        classes: Array,
        targets: Targets,
        groups: Array,
        hint: Hint | None,
        *,
        is_sample: bool = True,
    ) -> None:
        hint_coef, labelled = self._standardised(hint, rows.hinted, targets), rows.take(targets.rows)
        hinted = labelled.hinted @ hint_coef.T if hint else np.zeros(targets.values.shape)
        is_other = np.array([name == self.other_class for name in classes.tolist()]) & targets.likelihood.exclusive
        weights = fit_weights(
            Rows(self._deviations(labelled.topics), labelled.curved, hinted, groups[targets.rows]),
            targets,
            self._basis,
            self._shares,
            self._generator(),
            other=int(is_other.argmax()) if is_other.any() else None,
            is_sample=is_sample,
            max_iter=self.max_iter,
            tol=self.tol,
        )
        self.coef_: Array = self._moments.uncentred(weights.linear / self.resting_activation_)
        self.curved_coef_, self.intercept_, self.threshold_ = weights.curved, weights.intercept, weights.threshold
        self.hint_modality_, self.hint_coef_ = hint[0] if hint else 0, weights.hint * hint_coef
        is_topic = np.hstack([layer.weights.any(axis=0) for layer in self.layers_])
        self.relevance_ = np.tile(is_topic * weights.variances / self.resting_activation_**2, (len(classes), 1))
        self.modality_weights_: Array = weights.modalities / weights.modalities.sum()
        self.held_out_proba_ = _spread(weights.held_out, targets.rows, len(groups))
        self._note_classes(classes, targets, rows.topics, groups if is_sample else None)
        self._note_bounds(weights.relevance.bounds, converged=weights.relevance.converged)

    def _fit_paper(self, counts: LazyRows, classes: Array, targets: Targets, groups: Array) -> Self:
        rng, whole = self._start_fit(), counts.whole()
        spaces = [RowSpace(*block) for block in self._blocks(whole)]
        n_topics = self.n_components or max(2, TOPICS["paper"] // max(len(spaces), 3))
        self.layers_, posterior, bounds = fit_paper(
            spaces, targets, n_topics, rng, max_iter=self.max_iter, tol=self.tol
        )
        self.coef_, self.intercept_, self.threshold_ = posterior.weights, posterior.offsets, 0.5
        self.relevance_, self.modality_weights_ = 1 / posterior.precisions.mean, np.full(len(spaces), 1 / len(spaces))
        topics = self._checked_topics(whole, rectified=True).astype(np.float32)
        self._moments, self._basis = (
            Moments.of(topics, np.zeros(len(spaces))),
            Basis.empty(len(spaces), topics.shape[1]),
        )
        self.curved_coef_, self.hint_modality_, self.hint_coef_ = np.zeros((len(classes), 0)), 0, np.zeros((0, 0))
        self.held_out_proba_ = np.full((len(topics), len(classes)), np.nan)
        self._note_classes(classes, targets, topics, groups)
        self._note_bounds(bounds, converged=has_settled(bounds, self.tol * len(targets.rows)))
        return self

    def _note_classes(self, classes: Array, targets: Targets, topics: Array, groups: Array | None) -> None:
        """Keep each class's sum, and given `groups`, the similarity that its rows have to the classes when new."""
        self.classes_, self.has_tags_ = classes, not targets.likelihood.exclusive
        members = np.zeros((len(topics), len(classes)), bool)
        members[targets.rows] = targets.values * [name != self.other_class for name in classes.tolist()]
        self._moments = self._moments.with_classes(topics[targets.rows], members[targets.rows])
        self._known_similarity = np.zeros(0)
        if groups is not None:
            used = ~np.isin(np.arange(len(topics)), targets.rows)
            used[targets.rows[:: 1 + len(targets.rows) // MOST_LABELS_IN_FOLDS]] = True
            known = self._moments.held_out_similarity(topics[used], self._trust, members[used], groups[used])
            self._known_similarity = quantiles(known)

    def _note_bounds(self, bounds: list[float], *, converged: bool) -> None:
        self.bound_history_, self.n_iter_, self.converged_ = np.array(bounds), len(bounds), converged
        if not converged:
            message = f"The bound did not settle within max_iter={self.max_iter}: raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)

    def _as_lazy_rows(self, X: ArrayLike | LazyRows) -> LazyRows:
        check_choice("preset", self.preset, TOPICS)
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be a number, 0 or more, got {self.tol!r}.")
        if not isinstance(X, LazyRows):
            counts = self._check_rows(X, reset=True)
            return LazyRows(counts.shape, counts.__getitem__)
        self._check_rows(np.zeros((1, X.shape[1])), reset=True)
        return replace(X, read=lambda rows: self._check_rows(X.read(rows), reset=False))

    def _encode_lazily(self, counts: LazyRows, hint_modality: int | None) -> Encoded:
        everything = None
        for rows, batch in counts.batches():
            encoded = self.encode(batch, hint_modality)
            everything = everything or [np.empty((counts.shape[0], part.shape[1]), np.float32) for part in encoded]
            for whole, part in zip(everything, encoded, strict=True):
                whole[rows] = part
        return Encoded(*everything or ())

    def _standardised(self, hint: Hint | None, hinted: Array, targets: Targets) -> Array:
        """Return the hint's weights, at the scale that gives its scores of the rows a mean square of 1."""
        if hint is None:
            return np.zeros((0, 0))
        if np.shape(hint[1]) != (shape := (targets.values.shape[1], hinted.shape[1])):
            raise ValueError(f"The hint has shape {np.shape(hint[1])}, not {shape}.")
        coef = hint[1] - targets.likelihood.exclusive * np.mean(hint[1], axis=0)
        return coef / (np.sqrt(np.mean((hinted @ coef.T) ** 2)) or 1)

    def _scores(self, X: ArrayLike | Encoded) -> tuple[Array, Array]:
        """Return `modality_scores`, and the whole scores."""
        by_modality = self.modality_scores(X)
        return by_modality, by_modality.sum(axis=1) + self.intercept_

    def _deviations(self, topics: Array) -> Array:
        return self._moments.deviations(topics, unit=self.resting_activation_)

    @property
    def trained_modalities_(self) -> Array:
        """Whether any training row had each modality. The others are ignored."""
        return self._moments.mean.any(axis=1)

    @property
    def _trust(self) -> Array:
        n_modalities = len(self.layers_)
        trust = np.ones(n_modalities) if self.modality_prior is None else np.array(self.modality_prior, float)
        if trust.shape != (n_modalities,) or not np.all((trust > 0) & np.isfinite(trust)):
            raise ValueError(f"modality_prior={self.modality_prior!r} must be {n_modalities} positive numbers.")
        return trust

    @property
    def _shares(self) -> Array:
        """The trust in the modalities that any training row has, with a sum of 1."""
        trust = self._trust * np.maximum(self.trained_modalities_, 1e-9)
        return trust / trust.sum()

    @property
    def _likelihood(self) -> Likelihood:
        return SIGMOID if self.has_tags_ else SOFTMAX


def _spread(values: Array, rows: Array, n_rows: int) -> Array:
    """Return the values at those rows, and NaN at the others."""
    spread = np.full((n_rows, values.shape[1]), np.nan)
    spread[rows] = values
    return spread
