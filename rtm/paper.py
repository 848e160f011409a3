"""The fit as the paper prints it: variational EM, in which the labels also move the topics."""

from collections.abc import Sequence

import numpy as np

from rtm.layers import RECTIFIED, RESTING_ACTIVATION, TopicLayer
from rtm.likelihoods import Targets
from rtm.pretraining import contrastive_step, paired_weights, start_layer
from rtm.relevance import has_settled
from rtm.row_space import ACTIVATION_RMS, RowSpace, fix_length, length_factors, unit_rows
from rtm.validation import Array
from rtm.variational import Gamma, Posterior

CONTRASTIVE_STEPS = 4
HYPERPRIOR = 1e-4
SCORE_VARIANCE = 20.0
"""Where the precisions start."""


def fit_paper(
    spaces: Sequence[RowSpace], targets: Targets, n_topics: int, rng: np.random.Generator, *, max_iter: int, tol: float
) -> tuple[list[TopicLayer], Posterior, list[float]]:
    """Alternate E-steps with M-steps on the sum of both gradients [24–26]. The bound after each comes last."""
    layers = [start_layer(space, paired_weights(space, n_topics, rng), RECTIFIED, rng) for space in spaces]
    for _ in range(CONTRASTIVE_STEPS):
        layers = [contrastive_step(*pair, RECTIFIED, rng) for pair in zip(spaces, layers, strict=True)]

    def activations() -> list[Array]:
        return [space.activations(layer.weights) for space, layer in zip(spaces, layers, strict=True)]

    def beta() -> Array:
        return np.hstack([fix_length(block[targets.rows]) for block in current]) + RESTING_ACTIVATION

    current, shape = activations(), HYPERPRIOR + 0.5
    present = np.repeat([space.present[targets.rows] for space in spaces], n_topics, axis=0).T
    variances = np.full(targets.values.shape[1:] + present.shape[1:], SCORE_VARIANCE / ACTIVATION_RMS**2)
    start = Gamma(shape, shape * variances / present.shape[1])
    posterior = Posterior(targets, beta(), present, Gamma(HYPERPRIOR, np.array(HYPERPRIOR)), start)
    bounds: list[float] = []
    while True:
        shifts = np.hsplit(posterior.update() / len(targets.rows), len(spaces))
        bounds.append(posterior.bound())
        if len(bounds) == max_iter or has_settled(bounds, tol * len(targets.rows)):
            return layers, posterior, bounds
        for index, space in enumerate(spaces):
            direction = space.combine(supervised_gradient(current[index], targets.rows, shifts[index]))
            layers[index] = contrastive_step(
                space, layers[index], RECTIFIED, rng, supervised=direction, damping=1 / len(bounds)
            )
        current = activations()
        posterior.reset_topics(beta())


def supervised_gradient(activations: Array, rows: Array, shifts: Array) -> Array:
    """Carry ⟨t⟩ − β of the labelled `rows` back through the fixing of their length, to every row's activations."""
    axes, gradient = unit_rows(activations[rows]), np.zeros_like(activations)
    gradient[rows] = shifts - axes * np.einsum("mf,mf->m", axes, shifts)[:, None]
    return gradient * length_factors(activations)[:, None]
