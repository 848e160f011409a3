"""The two ways to fit a Relevance Topic Model: the default, and the paper's priors and objective."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rtm.folds import best_threshold
from rtm.layers import RECTIFIED, RESTING_ACTIVATION, EuclideanLayer, TopicLayer, rectified
from rtm.likelihoods import Targets
from rtm.pretraining import contrastive_step, paired_weights, rotated_weights, start_layer
from rtm.relevance import relevance_prior
from rtm.row_space import ACTIVATION_RMS, RowSpace
from rtm.supervised import Run, SupervisedTopics, validate
from rtm.validation import Array
from rtm.variational import Gamma, Prior

CONTRASTIVE_STEPS = 4
PAPER_HYPERPRIOR = 1e-4
PAPER_SCORE_VARIANCE = 20.0
"""Where the paper's precisions start."""
SINGLE_RESTING_ACTIVATION = 4 * RESTING_ACTIVATION
"""The default's topics do not come in ± pairs, so what one of them cuts off is lost."""


class Problem(NamedTuple):
    spaces: Sequence[RowSpace]
    targets: Targets
    groups: Array
    held_out_masks: Sequence[Array]
    n_topics: int
    """Per modality"""
    modality_prior: Array
    max_iter: int
    tol: float
    rng: np.random.Generator


class Solution(NamedTuple):
    topics: SupervisedTopics
    own_parts: Array
    coef: Array
    intercept: Array
    relevance: Array
    modality_weights: Array
    threshold: float
    bounds: list[float]
    converged: bool
    validated: Array
    """The labelled rows' scores as if each were new"""
    folds: Sequence[tuple[SupervisedTopics, Array]] = ()
    """If M-steps have seen the labels: topics that have not seen all, each with the rows that it held out"""


def fit_default(problem: Problem) -> Solution:
    """Learn topics and the prior, run as many rounds of EM as validation favours, and let the E-step settle."""
    spaces, targets, rng = problem.spaces, problem.targets, problem.rng
    emphasis = np.ones(len(problem.groups))
    # In a large pile of other things, the labelled rows must count more for their classes to get any axes.
    emphasis[targets.rows] = max(1, (len(emphasis) - len(targets.rows)) / max(len(targets.rows), problem.n_topics) / 2)
    units = rectified(SINGLE_RESTING_ACTIVATION)
    layers = [
        start_layer(space, rotated_weights(space, problem.n_topics, emphasis, rng), units, rng) for space in spaces
    ]
    topics = SupervisedTopics(spaces, layers, SINGLE_RESTING_ACTIVATION, len(np.unique(problem.groups[targets.rows])))
    prior, modality_weights = relevance_prior(topics.blocks(), targets, problem.groups, problem.modality_prior, rng)
    own_parts = topics.own_parts(problem.groups, emphasis)

    run = Run(topics, targets.smoothed(), targets.weights(), prior, prior.hyperprior)
    run.posterior.update_weights()
    selection = validate(run, targets, problem.held_out_masks, own_parts)
    run.posterior.refine_mean()
    for _ in range(selection.n_rounds):
        run.advance()
    validated = np.linalg.norm(run.scores(run.rows))
    share = selection.ridge_share
    regressed = next(run.posterior.ridge_weights([selection.ridge_penalty])) if share else 0.0

    bounds: list[float] = []
    while len(bounds) < problem.max_iter and not _settled(bounds, problem):
        run.posterior.update()
        bounds.append(run.posterior.bound())
    # Settling changes the scores' size, for which the calibration was made.
    scale = selection.calibration.scale * float(validated / (np.linalg.norm(run.scores(run.rows)) + 1e-9))
    solution = _solution(run, own_parts, modality_weights, bounds, scale, problem)
    if selection.n_rounds:
        solution = solution._replace(folds=list(zip(selection.topics, problem.held_out_masks, strict=True)))
    solution.validated[selection.held_out] = selection.scores
    solution.coef[:] += share * (selection.calibration.scale * regressed - solution.coef)
    solution.intercept[:] += selection.calibration.shifts
    solution.relevance[:, problem.n_topics - 1 :: problem.n_topics] = 0  # the constant topics only centre the others
    if targets.likelihood.exclusive:
        return _without_intercept(solution)
    probabilities = targets.likelihood.probabilities(selection.scores)
    return solution._replace(threshold=best_threshold(probabilities, targets.values[selection.held_out]))


def fit_paper(problem: Problem) -> Solution:
    """Alternate E-steps under the printed priors with M-steps on the unweighted sum of both gradients [24–26]."""
    spaces, targets, rng = problem.spaces, problem.targets, problem.rng
    layers = [start_layer(space, paired_weights(space, problem.n_topics, rng), RECTIFIED, rng) for space in spaces]
    for _ in range(CONTRASTIVE_STEPS):
        layers = [contrastive_step(*pair, RECTIFIED, rng) for pair in zip(spaces, layers, strict=True)]
    n_topics, shape = len(spaces) * problem.n_topics, PAPER_HYPERPRIOR + 0.5
    variances = np.full((targets.values.shape[1], n_topics), PAPER_SCORE_VARIANCE / (ACTIVATION_RMS**2 * n_topics))
    prior = Prior(np.eye(n_topics), Gamma(PAPER_HYPERPRIOR, np.array(PAPER_HYPERPRIOR)))
    topics = SupervisedTopics(spaces, layers, RESTING_ACTIVATION)
    own_parts = topics.own_parts(problem.groups, np.ones(len(problem.groups)))
    run = Run(topics, targets, targets.weights(0), prior, Gamma(shape, shape * variances))
    bounds: list[float] = []
    while True:
        shifts = run.posterior.update()
        bounds.append(run.posterior.bound())
        if len(bounds) == problem.max_iter or _settled(bounds, problem):
            return _solution(run, own_parts, np.full(len(spaces), 1 / len(spaces)), bounds, 1.0, problem)
        gradients = run.topics.gradients(run.rows, shifts / len(run.rows))
        layers = [
            contrastive_step(space, layer, RECTIFIED, rng, supervised=space.combine(gradient), damping=1 / len(bounds))
            for space, layer, gradient in zip(spaces, layers, gradients, strict=True)
        ]
        run.topics = SupervisedTopics(spaces, layers, RESTING_ACTIVATION)
        run.posterior.reset_topics(run.topics.beta(run.rows))


PRESETS: dict[str, tuple[Callable[[Problem], Solution], type[TopicLayer]]] = {
    "default": (fit_default, EuclideanLayer),
    "paper": (fit_paper, TopicLayer),
}
"""How each fits, and its kind of layer for counts."""


def _settled(bounds: Sequence[float], problem: Problem) -> bool:
    return len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < problem.tol * len(problem.targets.rows)


def _solution(
    run: Run, own_parts: Array, modality_weights: Array, bounds: list[float], scale: float, problem: Problem
) -> Solution:
    posterior = run.posterior
    coef = scale * posterior.weights
    relevance = np.zeros_like(coef) + scale**2 / posterior.precisions.mean @ np.square(posterior.prior.basis.T)
    settled, offsets = _settled(bounds, problem), posterior.offsets.copy()
    resting = np.tile(problem.targets.resting_scores(), (len(run.rows), 1))
    return Solution(run.topics, own_parts, coef, offsets, relevance, modality_weights, 0.5, bounds, settled, resting)


def _without_intercept(solution: Solution) -> Solution:
    """Move the classes' intercepts onto the constant topics, so that their scores stay ⟨η⟩·E[r] [27]."""
    constants = np.array([space.present.any() * solution.topics.resting for space in solution.topics.spaces])
    coef = solution.coef.reshape(len(solution.coef), len(constants), -1)
    coef[:, :, -1] += np.outer(solution.intercept, constants) / max(float(constants @ constants), 1e-9)
    return solution._replace(coef=coef.reshape(solution.coef.shape), intercept=0 * solution.intercept)
