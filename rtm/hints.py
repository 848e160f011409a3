"""A linear classifier from elsewhere, such as the classes' names give, and how far the labels bear it out.

It has seen no label, so every labelled row tests it. Shapes: M labelled rows, C classes.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from rtm.likelihoods import Targets
from rtm.validation import Array

USELESS = 0.7
"""The prior probability that a hint tells nothing."""
WEIGHTS = (0.25, 0.5, 1.0, 2.0, 3.0, 4.0)
"""Otherwise these are equally likely, for scores of unit variance."""
SHARES = (0.5, 0.7, 1.0)
"""What is then left of the model's own scores, which may say the same."""


class Hint(NamedTuple):
    modality: int
    coef: Array
    """(C, the modality's width), for its rows at unit length"""


def weigh_hint(hinted: Array, validated: Array, targets: Targets, groups: Array) -> tuple[float, float]:
    """Return the posterior means of the factors on the hint's scores and on the model's own.

    Both are (M, C). The model's are from fits that held the row out, or the resting scores if none did. Rows of one
    class and group count as one.
    """
    _, cells, sizes = np.unique(
        np.column_stack([groups, targets.rarest()]), axis=0, return_inverse=True, return_counts=True
    )
    counts, resting = 1 / sizes[cells.ravel()], targets.resting_scores()
    choices = np.array([(0.0, 1.0), *product(WEIGHTS, SHARES)])
    prior = np.append(USELESS, np.full(len(choices) - 1, (1 - USELESS) / (len(choices) - 1)))
    losses = [
        targets.loss(weight * hinted + share * (validated - resting) + resting, counts)[0] for weight, share in choices
    ]
    weight, share = softmax(np.log(prior) - losses) @ choices
    return float(weight), float(share)
