"""From a regression's scores to probabilities, by the scores of held-out rows. Shapes: M rows, C classes or tags."""

import numpy as np
from scipy.optimize import minimize

from rtm.likelihoods import Targets
from rtm.validation import Array

USUAL_SCALE = 8.0
SCALE_FIRMNESS = 1.5
"""The shape of a Gamma prior on the scale. It keeps a few lucky rows from claiming certainty, and allows doubt."""
THRESHOLDS = np.linspace(0.5, 0.1, 9)
"""For calibrated probabilities the best is half the F1 score, so never above ½."""
BALANCE = 0.5
"""Classes are taken to be as common as this power of their numbers of labels: halfway to equally common."""


def calibrate(scores: Array, held_out: Targets, resting: Array, rarity: Array) -> tuple[float, Array]:
    """Return the scale, and the offsets, (C,), that make the held-out rows' scores rightly confident.

    The offsets are `resting`, plus a multiple of `rarity`. A class with few labels fits them closely and scores new
    rows too low, so for classes that multiple is never negative.
    """
    weights = held_out.weights(1 - BALANCE)

    def loss(point: Array) -> tuple[float, Array]:
        ratio, shift = np.exp(point[0]), point[1]
        value, slopes = held_out.loss(USUAL_SCALE * ratio * scores + resting + shift * rarity, weights)
        by_scale = USUAL_SCALE * ratio * np.vdot(slopes, scores) + SCALE_FIRMNESS * (ratio - 1)
        penalty = SCALE_FIRMNESS * (ratio - point[0]) + shift**2 / 2
        return value + penalty, np.array([by_scale, slopes.sum(axis=0) @ rarity + shift])

    limits = [(-6, 3), (0 if held_out.likelihood.exclusive else -10, 10)]
    log_ratio, shift = minimize(loss, np.zeros(2), jac=True, bounds=limits).x
    return USUAL_SCALE * float(np.exp(log_ratio)), resting + shift * rarity


def best_threshold(probabilities: Array, truth: Array) -> float:
    """Return the probability from which calling tags gives held-out rows the best F1 score, over all tags."""
    if not truth.any():
        return 0.5
    called = probabilities >= THRESHOLDS[:, None, None]
    return float(THRESHOLDS[np.argmax((called * truth).sum(axis=(1, 2)) / (called.sum(axis=(1, 2)) + truth.sum()))])
