"""Inner validation: folds that keep groups whole, and the calibration of class scores on their held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from rtm.likelihoods import Targets
from rtm.validation import UNLABELLED, Array

N_FOLDS = 3
ENOUGH_ROWS = 600
"""Labelled rows held out, after which further folds would add time and little else."""
USUAL_SCALE = 2.5
"""What undoes the smoothing of the classes, until held-out rows say otherwise."""
SCALE_FIRMNESS = 1.5
"""The shape of a Gamma prior on the factor. It keeps a few lucky rows from claiming certainty, and allows doubt."""
THRESHOLDS = np.linspace(0.5, 0.1, 9)
"""For calibrated probabilities the best is half the F1 score, so never above ½."""
BALANCE = 0.5
"""Classes are taken to be as common as this power of their numbers of labels: halfway to equally common."""


def held_out_masks(labels: Array, groups: Array, rng: np.random.Generator) -> list[Array]:
    """Return, for each fold, the rows that it holds out: whole groups, with their unlabelled rows.

    The list is empty when no class has labels in two groups.
    """
    labelled = labels != UNLABELLED
    shuffled = rng.permutation(np.flatnonzero(labelled))
    by_class = groups[shuffled[np.argsort(labels[shuffled], kind="stable")]]
    # Dealing the groups in order of class stratifies the folds.
    dealt = by_class[np.sort(np.unique(by_class, return_index=True)[1])]
    masks: list[Array] = []
    for fold in range(N_FOLDS):
        held_out = np.isin(groups, dealt[fold::N_FOLDS])
        stranded = labelled & ~np.isin(labels, labels[~held_out])
        held_out &= ~np.isin(groups, groups[stranded])
        if held_out.any() and sum(np.count_nonzero(mask & labelled) for mask in masks) < ENOUGH_ROWS:
            masks.append(held_out)
    return masks


class Calibration(NamedTuple):
    scale: float
    shifts: Array
    """Added to the scaled scores, (C,)"""
    loss: float
    """The held-out log loss, with its prior's penalty."""


def calibrate(scores: Array, offsets: Array, held_out: Targets, n_labels: Array) -> Calibration:
    """Return the factor and the shifts that make held-out scores rightly confident.

    A class with few labels fits them closely and scores new rows too low, so one shift goes with a class's rarity.
    Tags are all shifted alike.
    """
    rarity = -np.log(n_labels / n_labels.mean()) if held_out.likelihood.exclusive else np.ones(len(n_labels))
    weights, usual = held_out.weights(1 - BALANCE), USUAL_SCALE if held_out.likelihood.exclusive else 1.0

    def loss(point: Array) -> tuple[float, Array]:
        ratio, shift = np.exp(point[0]), point[1]
        value, slopes = held_out.loss(usual * ratio * scores + offsets + shift * rarity, weights)
        by_scale = usual * ratio * np.vdot(slopes, scores) + SCALE_FIRMNESS * (ratio - 1)
        penalty = SCALE_FIRMNESS * (ratio - point[0]) + shift**2 / 2
        return value + penalty, np.array([by_scale, slopes.sum(axis=0) @ rarity + shift])

    best = minimize(loss, np.zeros(2), jac=True, bounds=[(-6, 3), (-10, 10)])
    return Calibration(usual * float(np.exp(best.x[0])), best.x[1] * rarity, float(best.fun))


def best_threshold(probabilities: Array, truth: Array) -> float:
    """Return the probability from which calling tags gives held-out rows the best F1 score, over all tags."""
    if not truth.any():
        return 0.5
    called = probabilities >= THRESHOLDS[:, None, None]
    return float(THRESHOLDS[np.argmax((called * truth).sum(axis=(1, 2)) / (called.sum(axis=(1, 2)) + truth.sum()))])
