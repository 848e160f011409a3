"""Rounds of variational EM on one set of targets, and inner validation of how many to run."""

import copy
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rtm.calibration import Calibration, calibrate
from rtm.supervised import SupervisedTopics
from rtm.targets import Labeller, Targets
from rtm.validation import UNLABELLED, Array
from rtm.variational import Gamma, Posterior

MAX_ROUNDS = 5
WORTHWHILE_GAIN = 0.5
"""The fall in total held-out log loss, in nats, that earns another round."""
SMALLEST_SPREAD = 1e-3
"""Scores below this come from pruned weights, and must not be blown up."""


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


class Verdict(NamedTuple):
    n_rounds: int
    calibration: Calibration


def validate(start: Run, labeller: Labeller, labels: Array, held_out_masks: Sequence[Array]) -> Verdict:
    """Advance a run per fold, in step, for as long as the held-out rows' calibrated log loss falls."""
    if not held_out_masks:
        return Verdict(1, calibrate(np.empty((0, labels.max() + 1)), labels[:0]))
    runs = [start.fork(labeller(np.where(mask, UNLABELLED, labels)).without(mask)) for mask in held_out_masks]
    held_out = [np.flatnonzero(mask & (labels != UNLABELLED)) for mask in held_out_masks]
    verdicts: list[Verdict] = []
    for n_rounds in range(1, MAX_ROUNDS + 1):
        scores = []
        for run, rows in zip(runs, held_out, strict=True):
            run.advance()
            scores.append(run.topics.expected(rows) @ run.posterior.weights.T / run.score_spread())
        calibration = calibrate(np.vstack(scores), labels[np.concatenate(held_out)])
        if verdicts and calibration.loss > verdicts[-1].calibration.loss - WORTHWHILE_GAIN:
            break
        verdicts.append(Verdict(n_rounds, calibration))
    return verdicts[-1]
