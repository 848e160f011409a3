"""One factor on the class scores that makes their softmax as confident as it is right."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from rtm.validation import Array

PRIOR_WIDTH = 0.7
"""The prior's standard deviation for the factor's logarithm. It keeps a few lucky rows from claiming certainty."""


class Calibration(NamedTuple):
    sharpness: float
    loss: float
    """The held-out log loss at that sharpness, with its prior's penalty."""


def calibrate(scores: Array, labels: Array) -> Calibration:
    """Return the most probable factor on held-out scores of unit spread.

    Its prior centres on log C, since a score must stand out further to beat more rivals.
    """
    prior_sharpness = float(np.log(scores.shape[1]))

    def loss(log_ratio: float) -> float:
        log_probabilities = log_softmax(prior_sharpness * np.exp(log_ratio) * scores, axis=1)
        return 0.5 * (log_ratio / PRIOR_WIDTH) ** 2 - log_probabilities[np.arange(len(labels)), labels].sum()

    best = minimize_scalar(loss, bounds=(-6, 3), method="bounded")
    return Calibration(prior_sharpness * float(np.exp(best.x)), float(best.fun))
