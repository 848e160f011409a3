"""Supervised learning of topics: the M-step [24, 26], rounds of variational EM, and validation of how many to run.

The supervised gradient is a combination of rows, so W = W₀ + DXᵀ·coefficients, and only the coefficients are kept.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rtm.folds import Calibration, calibrate
from rtm.layers import RESTING_ACTIVATION, TopicLayer, rectified_mean
from rtm.row_space import RowSpace, fix_length, length_factors, unit_rows
from rtm.soft_labels import Labeller, Targets
from rtm.validation import UNLABELLED, Array
from rtm.variational import Gamma, Posterior

STEP = 0.1
"""The size of an M-step, as a share of the weights' size."""
MAX_ROUNDS = 5
LEAST_GAIN = 0.5
"""The fall in total held-out log loss, in nats, that earns another round."""
SMALLEST_SPREAD = 1e-3
"""Scores below this come from pruned weights, and must not be blown up."""


class SupervisedTopics:
    """Every modality's topics, as the M-step moves them away from their unsupervised start.

    A step replaces arrays and never changes them, so a shallow copy is an independent fit.
    """

    def __init__(self, spaces: Sequence[RowSpace], layers: Sequence[TopicLayer]) -> None:
        self.spaces, self._start = spaces, layers
        self._sizes = [space.norm(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._activations = [space.activations(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._coefficients = [np.zeros_like(activations) for activations in self._activations]
        self.present = np.repeat([space.present for space in spaces], len(layers[0].topic_bias), axis=0).T

    def beta(self, rows: Array) -> Array:
        """Return the activations of some rows, every modality side by side."""
        return np.hstack([fix_length(activations[rows]) for activations in self._activations]) + RESTING_ACTIVATION

    def expected(self, rows: Array) -> Array:
        """Return E[r] of some rows."""
        return rectified_mean(self.beta(rows)) * self.present[rows]

    def gradients(self, rows: Array, shifts: Array) -> list[Array]:
        """Carry ⟨t⟩ − β of some rows back through the fixing of their length, to each modality's XW."""
        gradients = []
        for activations, shift in zip(self._activations, np.hsplit(shifts, len(self.spaces)), strict=True):
            axes = unit_rows(activations[rows])
            gradient = np.zeros_like(activations)
            gradient[rows] = shift - axes * np.einsum("mf,mf->m", axes, shift)[:, None]
            gradients.append(gradient * length_factors(activations)[:, None])
        return gradients

    def step(self, rows: Array, shifts: Array) -> None:
        """Take one step up the bound. The modalities share its length by how much each can gain."""
        gradients = self.gradients(rows, shifts)
        # Scaling by each W's size makes the direction independent of that arbitrary scale.
        directions = [size**2 * gradient for size, gradient in zip(self._sizes, gradients, strict=True)]
        changes = [space.combined_activations(d) for space, d in zip(self.spaces, directions, strict=True)]
        squared = sum(
            float(np.vdot(direction, change)) / size**2
            for direction, change, size in zip(directions, changes, self._sizes, strict=True)
            if size > 0
        )
        rate = STEP / squared**0.5 if squared > 0 else 0.0
        self._coefficients = [old + rate * new for old, new in zip(self._coefficients, directions, strict=True)]
        self._activations = [old + rate * new for old, new in zip(self._activations, changes, strict=True)]

    def layers(self) -> list[TopicLayer]:
        return [
            space.layer(start.weights + space.combine(coefficients), start.word_bias)
            for space, start, coefficients in zip(self.spaces, self._start, self._coefficients, strict=True)
        ]


class Run:
    """A classifier and the topics under it, both of which each round improves."""

    def __init__(self, topics: SupervisedTopics, targets: Targets, hyperprior: Gamma, precisions: Gamma) -> None:
        self.topics, self.rows = copy.copy(topics), targets.rows
        self.posterior = Posterior(
            targets.probabilities, topics.beta(self.rows), topics.present[self.rows], hyperprior, precisions
        )

    def fork(self, targets: Targets) -> Self:
        """Return a run on other targets. It can share the costly covariance, which no label enters [18]."""
        run = type(self)(self.topics, targets, self.posterior.hyperprior, self.posterior.precisions)
        run.posterior.covariance = self.posterior.covariance
        run.posterior.refine_mean()
        return run

    def advance(self) -> None:
        """Update q(α) and q(t), take a supervised M-step, and refit ⟨η⟩ to the new topics."""
        self.posterior.update_precisions()
        self.topics.step(self.rows, self.posterior.update_topics())
        self.posterior.reset_topics(self.topics.beta(self.rows))
        self.posterior.refine_mean()

    def score_spread(self) -> float:
        """Return the spread of the training rows' scores about each row's mean, so that runs can share a scale."""
        scores = self.topics.expected(self.rows) @ self.posterior.weights.T
        return max(float(np.sqrt(scores.var(axis=1).mean())), SMALLEST_SPREAD)


class Selection(NamedTuple):
    n_rounds: int
    calibration: Calibration


def validate(start: Run, labeller: Labeller, labels: Array, held_out_masks: Sequence[Array]) -> Selection:
    """Advance a run per fold, in step, for as long as the held-out rows' calibrated log loss falls."""
    if not held_out_masks:
        return Selection(1, calibrate(np.empty((0, labels.max() + 1)), labels[:0]))
    runs = [start.fork(labeller(np.where(mask, UNLABELLED, labels)).without(mask)) for mask in held_out_masks]
    held_out = [np.flatnonzero(mask & (labels != UNLABELLED)) for mask in held_out_masks]
    selections: list[Selection] = []
    for n_rounds in range(1, MAX_ROUNDS + 1):
        scores = []
        for run, rows in zip(runs, held_out, strict=True):
            run.advance()
            scores.append(run.topics.expected(rows) @ run.posterior.weights.T / run.score_spread())
        calibration = calibrate(np.vstack(scores), labels[np.concatenate(held_out)])
        if selections and calibration.loss > selections[-1].calibration.loss - LEAST_GAIN:
            break
        selections.append(Selection(n_rounds, calibration))
    return selections[-1]
