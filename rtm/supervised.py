"""Supervised learning of topics: the M-step [24, 26], rounds of variational EM, and validation of how many to run.

The supervised gradient is a combination of rows, so W = W₀ + DXᵀ·coefficients, and only the coefficients are kept.
"""

import copy
from collections.abc import Iterable, Sequence
from itertools import starmap
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from rtm.folds import Calibration, calibrate
from rtm.layers import TopicLayer, rectified_mean
from rtm.likelihoods import Targets
from rtm.row_space import ROUNDING, RowSpace, fix_length, length_factors, unit_rows
from rtm.validation import Array, members_of
from rtm.variational import Gamma, Posterior, Prior

STEP = 0.1
"""The size of the first M-step, as a share of the weights' size."""
MAX_ROUNDS = 5
LEAST_GAIN = 0.5
"""The fall in total held-out log loss, in nats, that earns another round."""
GROWTH = 2.0
MANY_PER_TOPIC = 5
"""Labelled groups, from which a regression on the topics is well determined."""
RIDGE_PENALTIES, RIDGE_SHARES = (1.0, 0.1, 0.01), (0.5, 1.0)
"""Once the topics separate the labelled rows, a softmax rests on the few at the margin, and a regression on all."""
LEAST_RIDGE_GAIN = 3.0
"""In nats too. The best of several options gains some by luck."""


class SupervisedTopics:
    """Every modality's topics, as the M-step moves them away from their unsupervised start.

    A step replaces arrays and never changes them, so a shallow copy is an independent fit.
    """

    def __init__(
        self, spaces: Sequence[RowSpace], layers: Sequence[TopicLayer], resting: float, n_labelled_groups: int = 0
    ) -> None:
        # Decided once, so that the folds validate the kind of step that the whole fit takes.
        self._has_many_labels = n_labelled_groups > MANY_PER_TOPIC * len(layers[0].topic_bias)
        self.spaces, self._start, self.resting = spaces, layers, resting
        self._sizes = [space.norm(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._activations = [space.activations(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._coefficients = [np.zeros_like(activations) for activations in self._activations]
        self._movable = np.hstack([layer.weights.any(axis=0) for layer in layers])  # a constant topic stays so
        self.present = np.repeat([space.present for space in spaces], len(layers[0].topic_bias), axis=0).T

    def beta(self, rows: Array | slice) -> Array:
        """Return the activations of some rows, every modality side by side."""
        return np.hstack([fix_length(activations[rows]) for activations in self._activations]) + self.resting

    def expected(self, rows: Array | slice) -> Array:
        """Return E[r] of some rows."""
        return self._expected((activations[rows] for activations in self._activations), rows)

    def blocks(self) -> list[Array]:
        """Return E[r] of every row, for each modality."""
        return np.hsplit(self.expected(slice(None)), len(self.spaces))

    def own_parts(self, groups: Array, emphasis: Array) -> Array:
        """Return what each row's group adds to the row's activations, through the spectral start, (M, F).

        That start is a combination of rows, W₀ = DXᵀ·duals. Each finds itself in it, which no new row can.
        """
        parts = []
        for space, layer in zip(self.spaces, self._start, strict=True):
            start = space.activations(layer.weights)
            weighted = (start * emphasis[:, None]).astype(start.dtype)
            inner = space.inner(layer.weights)
            duals = weighted @ linalg.pinvh(start.T @ weighted, rtol=ROUNDING) @ inner
            parts.append(space.within_groups(duals, groups))
            if self._has_many_labels:
                # The axes cannot span them all, and what a group has within the axes only turns those.
                parts[-1] -= _within_groups(start @ linalg.pinvh(inner, rtol=ROUNDING), start, duals, groups)
        return np.hstack(parts)

    def as_if_new(self, rows: Array, own_parts: Array) -> Array:
        """Return E[r] of some rows, much as if the start had not seen their groups."""
        pairs = zip(self._activations, np.hsplit(own_parts[rows], len(self.spaces)), strict=True)
        return self._expected((activations[rows] - own for activations, own in pairs), rows)

    def gradients(self, rows: Array, shifts: Array) -> list[Array]:
        """Carry ⟨t⟩ − β of some rows back through the fixing of their length, to each modality's XW."""
        gradients = []
        for activations, shift in zip(self._activations, np.hsplit(shifts, len(self.spaces)), strict=True):
            axes = unit_rows(activations[rows])
            gradient = np.zeros_like(activations)
            gradient[rows] = shift - axes * np.einsum("mf,mf->m", axes, shift)[:, None]
            gradients.append(gradient * length_factors(activations)[:, None])
        return gradients

    def step(self, rows: Array, shifts: Array, size: float) -> None:
        """Take one step up the bound. The modalities share its length by how much each can gain."""
        directions = self.gradients(rows, shifts * self._movable)
        for direction, norm, activations in zip(directions, self._sizes, self._activations, strict=True):
            if self._has_many_labels:
                # The classifier already has what the topics span, whose strong directions would take the whole step.
                direction[rows] = _unexplained(direction[rows], activations[rows])
            direction *= norm**2  # which makes it independent of W's arbitrary scale
        changes = [space.combined_activations(d) for space, d in zip(self.spaces, directions, strict=True)]
        squared = sum(
            float(np.vdot(direction, change)) / norm**2
            for direction, change, norm in zip(directions, changes, self._sizes, strict=True)
            if norm > 0
        )
        rate = size / squared**0.5 if squared > 0 else 0.0
        for old, new in zip(self._coefficients + self._activations, directions + changes, strict=True):
            new *= rate
            new += old
        self._coefficients, self._activations = directions, changes

    def _expected(self, activations: Iterable[Array], rows: Array | slice) -> Array:
        return np.hstack([rectified_mean(fix_length(own) + self.resting) for own in activations]) * self.present[rows]

    def layers(self) -> list[TopicLayer]:
        return [
            space.layer(start.weights + space.combine(coefficients), start.word_bias)
            for space, start, coefficients in zip(self.spaces, self._start, self._coefficients, strict=True)
        ]


def _within_groups(left: Array, right: Array, values: Array, groups: Array) -> Array:
    """Return left·rightᵀ·values, with each row's own group as the only rows."""
    result = values * np.einsum("mf,mf->m", left, right)[:, None]
    for rows in members_of(groups):
        result[rows] = np.linalg.multi_dot([left[rows], right[rows].T, values[rows]])
    return result


def _unexplained(values: Array, features: Array) -> Array:
    return values - features @ (linalg.pinvh(features.T @ features, rtol=ROUNDING) @ (features.T @ values))


class Run:
    """A classifier and the topics under it, both of which each round improves."""

    def __init__(
        self, topics: SupervisedTopics, targets: Targets, row_weights: Array, prior: Prior, precisions: Gamma
    ) -> None:
        self.topics, self.rows, self._step = copy.copy(topics), targets.rows, STEP
        beta, present = topics.beta(self.rows), topics.present[self.rows]
        self.posterior = Posterior(targets, beta, present, row_weights, prior, precisions)

    def fork(self, targets: Targets) -> Self:
        """Return a run on other targets. It can share the costly covariance, which no label enters [18]."""
        run = type(self)(
            self.topics, targets.smoothed(), targets.weights(), self.posterior.prior, self.posterior.precisions
        )
        run.posterior.covariance = self.posterior.covariance
        run.posterior.refine_mean()
        return run

    def advance(self) -> None:
        """Update q(α) and q(t), take a supervised M-step, and refit ⟨η⟩ to the new topics."""
        self.posterior.update_precisions()
        self.topics.step(self.rows, self.posterior.update_topics(), self._step)
        self._step *= GROWTH
        self.posterior.reset_topics(self.topics.beta(self.rows))
        self.posterior.refine_mean()

    def scores(self, rows: Array) -> Array:
        return self.topics.expected(rows) @ self.posterior.weights.T


class Selection(NamedTuple):
    n_rounds: int
    ridge_share: float
    """How much of the weights a ridge regression gives"""
    ridge_penalty: float
    calibration: Calibration
    held_out: Array
    """Places among the labelled rows"""
    scores: Array
    """Of those rows: calibrated, by the run that held each out"""
    topics: list[SupervisedTopics]
    """Of each fold's run"""


def validate(start: Run, targets: Targets, masks: Sequence[Array], own_parts: Array) -> Selection:
    """Advance a run per fold, in step, for as long as the held-out rows' calibrated log loss falls."""
    runs = [start.fork(targets.subset(~mask[targets.rows])) for mask in masks]
    places = [np.flatnonzero(mask[targets.rows]) for mask in masks]
    held_out = targets.subset(order := np.concatenate([np.zeros(0, int), *places]))
    n_topics = own_parts.shape[1]
    # The topics can already tell fewer rows apart, and M-steps would only learn those by heart.
    most_rounds = MAX_ROUNDS * (len(targets.rows) > n_topics / len(start.topics.spaces))
    penalties = RIDGE_PENALTIES if len(targets.rows) > n_topics else ()

    def judge(n_rounds: int) -> Selection:
        parts = [np.zeros((2 + len(penalties), 0, targets.values.shape[1]))]
        for run, own in zip(runs, places, strict=True):
            topics, posterior = run.topics.as_if_new(targets.rows[own], own_parts), run.posterior
            heads = [posterior.weights, *(posterior.ridge_weights(penalties) if penalties else ())]
            parts.append(np.stack(np.broadcast_arrays(posterior.offsets, *(topics @ head.T for head in heads))))
        offsets, fitted, *ridges = np.hstack(parts)
        so_far = [copy.copy(run.topics) for run in runs]

        def option(share: float, penalty: float, regressed: Array) -> Selection:
            scores = fitted + share * (regressed - fitted)
            calibration = calibrate(scores, offsets, held_out, targets.values.sum(axis=0))
            calibrated = calibration.scale * scores + offsets + calibration.shifts
            return Selection(n_rounds, share, penalty, calibration, order, calibrated, so_far)

        mixes = [(share, *pair) for pair in zip(penalties, ridges, strict=True) for share in RIDGE_SHARES]
        options = starmap(option, [(0.0, 1.0, fitted), *mixes])
        return min(options, key=lambda own: own.calibration.loss + LEAST_RIDGE_GAIN * bool(own.ridge_share))

    best = judge(0)
    for n_rounds in range(1, 1 + most_rounds):
        for run in runs:
            run.advance()
        if (selection := judge(n_rounds)).calibration.loss > best.calibration.loss - LEAST_GAIN:
            break
        best = selection
    return best
