"""Inner validation: folds that keep groups whole, and the calibration of class scores on their held-out rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from rtm.validation import UNLABELLED, Array

N_FOLDS = 3
ENOUGH_ROWS = 600
"""Labelled rows held out, after which further folds would add time and little else."""
PRIOR_WIDTH = 0.7
"""The prior's standard deviation for the factor's logarithm. It keeps a few lucky rows from claiming certainty."""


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
    loss: float
    """The held-out log loss at that scale, with its prior's penalty."""


def calibrate(scores: Array, labels: Array) -> Calibration:
    """Return the most probable factor on held-out scores of unit spread: it makes their softmax rightly confident.

    Its prior centres on log C, since a score must stand out further to beat more rivals.
    """
    prior_scale = float(np.log(scores.shape[1]))

    def loss(log_ratio: float) -> float:
        log_probabilities = log_softmax(prior_scale * np.exp(log_ratio) * scores, axis=1)
        return 0.5 * (log_ratio / PRIOR_WIDTH) ** 2 - log_probabilities[np.arange(len(labels)), labels].sum()

    best = minimize_scalar(loss, bounds=(-6, 3), method="bounded")
    return Calibration(prior_scale * float(np.exp(best.x)), float(best.fun))
