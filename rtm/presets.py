"""The two ways to fit a Relevance Topic Model: the default, and the paper's priors and objective."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rtm.evidence import log_evidence, modality_weights
from rtm.folds import held_out_masks
from rtm.layers import RECTIFIED, TopicLayer
from rtm.pretraining import contrastive_step, start_layer
from rtm.row_space import ACTIVATION_RMS, RowSpace, fix_length
from rtm.soft_labels import Labeller, Targets, graph_labeller, labelled_targets
from rtm.supervised import Run, SupervisedTopics, validate
from rtm.validation import UNLABELLED, Array
from rtm.variational import Gamma

CONTRASTIVE_STEPS = 4
PRIOR_SCORE_VARIANCE = 20.0
"""The prior variance of a class score, over all modalities, for activations of the fixed length."""
HYPERPRIOR_SHAPE = 1.0
PAPER_HYPERPRIOR = 1e-4
SOFT_LABEL_CREDIT = 3.0
"""Nats of held-out loss by which labelled rows alone must win: a few labels make a noisy judge."""


class Problem(NamedTuple):
    spaces: Sequence[RowSpace]
    labels: Array
    """Class indices, or −1"""
    groups: Array
    n_topics: int
    """Per modality"""
    max_iter: int
    tol: float
    rng: np.random.Generator


class Solution(NamedTuple):
    layers: list[TopicLayer]
    coef: Array
    relevance: Array
    modality_weights: Array
    bounds: list[float]
    converged: bool


def fit_default(problem: Problem) -> Solution:
    """Pretrain the topics, run as many rounds of EM as validation favours, and let the E-step settle."""
    spaces, labels, rng = problem.spaces, problem.labels, problem.rng
    layers = [start_layer(space, problem.n_topics, RECTIFIED, rng) for space in spaces]
    labellers: list[tuple[Labeller, float]] = [(labelled_targets, 0.0)]
    if np.any(labels == UNLABELLED) and (propagation := graph_labeller(spaces, layers, labels, rng)):
        labellers.append((propagation, SOFT_LABEL_CREDIT))
    targets = labellers[-1][0](labels)
    pretrained = [_pretrain(space, layer, targets, rng) for space, layer in zip(spaces, layers, strict=True)]
    topics = SupervisedTopics(spaces, [layer for layer, _ in pretrained])
    weights = modality_weights([features for _, features in pretrained], targets.probabilities)
    hyperprior = _gamma_around(weights, HYPERPRIOR_SHAPE, problem)

    masks, candidates = held_out_masks(labels, problem.groups, rng), []
    for labeller, credit in labellers:
        run = Run(topics, labeller(labels), hyperprior, hyperprior)
        run.posterior.update_weights()
        selection = validate(run, labeller, labels, masks)
        candidates.append((selection.calibration.loss - credit, run, selection))
    _, run, selection = min(candidates, key=lambda candidate: candidate[0])

    run.posterior.refine_mean()
    for _ in range(selection.n_rounds):
        run.advance()
    bounds: list[float] = []
    while len(bounds) < problem.max_iter and not _settled(bounds, run, problem):
        run.posterior.update()
        bounds.append(run.posterior.bound())
    return _solution(run, weights, bounds, selection.calibration.scale / run.score_spread(), problem)


def fit_paper(problem: Problem) -> Solution:
    """Alternate E-steps under the printed priors with M-steps on the unweighted sum of both gradients [24–26]."""
    spaces, rng, targets = problem.spaces, problem.rng, labelled_targets(problem.labels)
    layers = [start_layer(space, problem.n_topics, RECTIFIED, rng) for space in spaces]
    for _ in range(CONTRASTIVE_STEPS):
        layers = [contrastive_step(*pair, RECTIFIED, rng) for pair in zip(spaces, layers, strict=True)]
    weights = np.full(len(spaces), 1 / len(spaces))
    precisions = _gamma_around(weights, PAPER_HYPERPRIOR + 0.5, problem)
    hyperprior = Gamma(PAPER_HYPERPRIOR, np.array(PAPER_HYPERPRIOR))
    run = Run(SupervisedTopics(spaces, layers), targets, hyperprior, precisions)
    bounds: list[float] = []
    while True:
        shifts = run.posterior.update()
        bounds.append(run.posterior.bound())
        if len(bounds) == problem.max_iter or _settled(bounds, run, problem):
            return _solution(run, weights, bounds, 1.0, problem)
        gradients = run.topics.gradients(run.rows, shifts / len(run.rows))
        layers = [
            contrastive_step(space, layer, RECTIFIED, rng, supervised=space.combine(gradient), damping=1 / len(bounds))
            for space, layer, gradient in zip(spaces, layers, gradients, strict=True)
        ]
        run.topics = SupervisedTopics(spaces, layers)
        run.posterior.reset_topics(run.topics.beta(run.rows))


PRESETS: dict[str, Callable[[Problem], Solution]] = {"default": fit_default, "paper": fit_paper}


def _pretrain(
    space: RowSpace, layer: TopicLayer, targets: Targets, rng: np.random.Generator
) -> tuple[TopicLayer, Array]:
    """Take one contrastive step, and more while the targets' evidence rises. Return the layer and its topics."""
    best = -np.inf
    for _ in range(CONTRASTIVE_STEPS):
        stepped = contrastive_step(space, layer, RECTIFIED, rng)
        topics = RECTIFIED.mean(fix_length(space.activations(stepped.weights))) * space.present[:, None]
        stepped_features = topics[targets.rows] / (ACTIVATION_RMS * topics.shape[1] ** 0.5)
        evidence = log_evidence(stepped_features, targets.probabilities)
        if evidence <= best:
            break
        best, layer, features = evidence, stepped, stepped_features
    return layer, features


def _gamma_around(weights: Array, shape: float, problem: Problem) -> Gamma:
    """Return the Gamma over α whose mean gives each modality its share of the prior variance of a score."""
    variances = weights * PRIOR_SCORE_VARIANCE / (ACTIVATION_RMS**2 * problem.n_topics)
    return Gamma(shape, shape * np.tile(np.repeat(variances, problem.n_topics), (problem.labels.max() + 1, 1)))


def _settled(bounds: Sequence[float], run: Run, problem: Problem) -> bool:
    return len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < problem.tol * len(run.rows)


def _solution(run: Run, weights: Array, bounds: list[float], scale: float, problem: Problem) -> Solution:
    coef, relevance = scale * run.posterior.weights, scale**2 / run.posterior.precisions.mean
    return Solution(run.topics.layers(), coef, relevance, weights, bounds, _settled(bounds, run, problem))
