"""The default's relevance prior: how much each block counts, and how much the neighbourhoods do.

Both are judged by a ridge regression that predicts each group of labelled rows from the other groups, which has a
closed form. A block that only recognises scenes gains nothing there. Shapes: F topics, K features.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg
from scipy.optimize import minimize

from rtm.likelihoods import Targets
from rtm.moments import centred
from rtm.neighbours import smooth_directions
from rtm.row_space import reciprocal
from rtm.validation import Array, members_of
from rtm.variational import Gamma, Prior

SCORE_VARIANCE = 10.0
"""The prior variance of a class score, times the ridge regression's noise."""
FIRMNESS = 1.0
"""The hyperprior's shape, for each class that shares a precision."""
NEIGHBOURHOOD_SHARE = 0.5
"""Of the prior variance, until labels say otherwise."""
NOISE = 0.4
BLOCK_WIDTH, NEIGHBOURHOOD_WIDTH, NOISE_WIDTH, SCALE_WIDTH = 0.9, 3.0, 1.0, 0.3
"""Prior standard deviations of logarithms. They keep a few lucky labels from deciding."""
DISTRUST = 1.0
"""The nats by which equal blocks must do better, for their prior weights to be set aside."""
JUDGING_ROWS = 400
GRAPH_ROWS = 3000


def relevance_prior(
    blocks: Sequence[Array], targets: Targets, groups: Array, trust: Array, rng: np.random.Generator
) -> tuple[Prior, Array]:
    """Return the prior and the blocks' weights, given every row's topics. Each block's last topic is constant."""
    n_blocks, n_topics = len(blocks), blocks[0].shape[1]
    sample = rng.permutation(len(groups))[:GRAPH_ROWS]
    around = [centred(block[sample]) for block in blocks]
    scales = np.array([_unit_scale(block) for block in around])
    centring = linalg.block_diag(*(_centring(block[targets.rows], targets.weights()) for block in blocks))
    judges = targets.subset(_judging_rows(targets, rng))
    features = np.hstack([block[judges.rows] for block in blocks]) @ centring
    kernels = [part @ part.T for part in np.hsplit(features * np.repeat(scales, n_topics), n_blocks)]

    widths, options = np.full(n_blocks, BLOCK_WIDTH), []
    # Labels that speak against a trusted block could not undo a large prior weight, but they can choose equal ones.
    for weights, handicap in [(trust, 0.0), (np.ones(n_blocks), DISTRUST)][: 1 + bool(np.ptp(trust))]:
        shares = np.maximum(weights * (scales > 0), 1e-9) / (weights @ (scales > 0) or 1)
        variances, loss = choose_variances(kernels, judges, groups[judges.rows], shares, widths)
        options.append((loss + handicap, shares, variances))
    _, expected, alone = min(options, key=lambda option: option[0])
    emphasis = np.repeat(scales * np.sqrt(alone), n_topics)
    directions, clarity = smooth_directions(np.hsplit(np.hstack(around) * emphasis, n_blocks), groups[sample])
    directions *= emphasis[:, None]
    directions *= clarity * _unit_scale(np.hstack(around) @ directions)
    smooth = features @ directions
    variances = (
        SCORE_VARIANCE
        * choose_variances(
            [*kernels, smooth @ smooth.T],
            judges,
            groups[judges.rows],
            np.append((1 - NEIGHBOURHOOD_SHARE) * expected, NEIGHBOURHOOD_SHARE),
            np.append(widths, NEIGHBOURHOOD_WIDTH),
        )[0]
    )

    basis = centring @ np.hstack([np.diag(np.repeat(scales, n_topics)), directions])
    shape = FIRMNESS * targets.values.shape[1]
    hyperprior = Gamma(shape, shape * np.repeat(variances, [n_topics] * n_blocks + [directions.shape[1]])[None])
    return Prior(basis, hyperprior), alone / alone.sum()


def choose_variances(
    kernels: Sequence[Array], targets: Targets, groups: Array, expected: Array, widths: Array
) -> tuple[Array, float]:
    """Return the kernels' likeliest variances, in units of the noise, by how they predict each group from the rest.

    With them comes their loss, in nats.
    """
    together, weights = groups[:, None] == groups, targets.weights()
    judged = ((targets.values @ targets.values.T > 0) & ~together).any(axis=1).astype(float)
    values, resting = targets.values - np.average(targets.values, 0, weights), targets.resting_scores()
    # A row's own class is rarer among the other groups, which must not count against it.
    others_mean = (~together * weights) @ values / np.maximum(~together @ weights, 1e-9)[:, None]
    members = members_of(groups)
    # The 1 is an intercept. Without it, centring makes each row the negative sum of the others, which gives it away.
    stacked = np.array([*kernels, np.diag(1 / weights)]) + 1
    centre = np.log(np.append(expected, [NOISE, 3 + 3 * np.log(values.shape[1])]))
    precisions = np.append(widths, [NOISE_WIDTH, SCALE_WIDTH]) ** -2.0

    def loss(logs: Array) -> tuple[float, Array]:
        *variances, scale = np.exp(centre + np.clip(logs - centre, -8, 8))
        inverse = linalg.inv(np.tensordot(variances, stacked, 1), check_finite=False)
        duals = inverse @ values
        residuals = _solve_by_group(inverse, duals, members)
        scores = scale * (values - residuals - others_mean)
        value, slopes = targets.loss(scores + resting, judged)
        pulls = -scale * _solve_by_group(inverse, slopes, members)
        by_entry = inverse @ (((pulls @ residuals.T) * together) @ inverse - pulls @ duals.T)
        gradient = np.append(variances * np.tensordot(stacked, by_entry, 2), np.vdot(slopes, scores))
        return value + 0.5 * precisions @ (logs - centre) ** 2, gradient + precisions * (logs - centre)

    best = minimize(loss, centre, jac=True, method="L-BFGS-B", options={"maxiter": 8, "ftol": 1e-4})
    return np.exp(best.x[:-2] - best.x[-2]), float(best.fun)


def _solve_by_group(matrix: Array, values: Array, members: Sequence[Array]) -> Array:
    """Solve with the matrix's blocks of one group each. A row in no list of `members` is a group of its own."""
    solved = values / matrix.diagonal()[:, None]
    for rows in members:
        solved[rows] = np.linalg.solve(matrix[np.ix_(rows, rows)], values[rows])
    return solved


def _unit_scale(features: Array) -> float:
    """Return the factor that gives the rows that are not 0 a mean squared length of 1."""
    squares = np.square(features).sum(axis=1, dtype=np.float64)
    return float(np.mean(squares[squares > 1e-6]) ** -0.5) if np.any(squares > 1e-6) else 0.0


def _centring(topics: Array, weights: Array) -> Array:
    """Return the matrix that subtracts the topics' mean from a row that has them, by way of the constant topic."""
    total, matrix = weights @ topics, np.eye(topics.shape[1])
    matrix[-1] -= total * reciprocal(total[-1:])
    return matrix * bool(total[-1])


def _judging_rows(targets: Targets, rng: np.random.Generator) -> Array:
    """Return few enough labelled rows, with as many of each class as fit, from fewer classes if that is under 4."""
    order = rng.permutation(len(targets.rows))
    values = targets.values[order]
    ranks = np.where(values, values.cumsum(axis=0), len(order)).min(axis=1)
    kept = np.lexsort((values.argmax(axis=1), (ranks - 1) // 4)) if targets.likelihood.exclusive else np.argsort(order)
    return np.sort(order[kept[:JUDGING_ROWS]])
