"""The default's relevance: one prior variance for each set of features, chosen to raise the bound [17, 19, 22].

With q(η) at its optimum, the bound is the marginal likelihood of the targets, y_c ~ N(0, σ²·Σ_k v_k K_k). The
K_k are the sets' kernels, the last is the noise's, and σ² has a closed form. Shapes: M rows, C classes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from rtm.likelihoods import Targets
from rtm.ridge import invert
from rtm.validation import Array

NOISE = 0.3
"""The prior median of its variance."""
WIDTH, REACH = 1.5, 3.0
"""The prior standard deviation of each variance's logarithm, and how many of them it may move."""
HINT, HINT_WIDTH = 0.2, 0.3
"""The prior mean and standard deviation of the weight on a hint's standardised scores."""
JUDGING_ROWS = 400
"""The time grows with the cube of their number, and they are enough for a dozen variances."""


class Relevance(NamedTuple):
    variances: Array
    """Of each set's weights, in units of the noise"""
    hint_weight: float
    bounds: list[float]
    converged: bool


def choose_relevance(
    features: Sequence[Array],
    medians: Array,
    values: Array,
    hinted: Array,
    *,
    n_free: int,
    max_iter: int,
    tol: float,
) -> Relevance:
    """Return the most probable variances, given the prior `medians` of the sets of `features`.

    `values` are the targets less their prior mean, (M, C), of which `n_free` columns are independent. `hinted`
    are the scores z of a hint.
    """
    n_rows = len(values)
    if not values.any():
        return Relevance(medians / NOISE, HINT, [0.0], converged=True)
    kernels = np.array([*(np.matmul(part, part.T, dtype=float) for part in features), np.eye(n_rows)])
    centre, bounds = np.log([*medians, NOISE]), list[float]()

    def solve(logs: Array) -> tuple[Array, float, float]:
        """Return (Σ_k v_k K_k)⁻¹, the log of its determinant, and σ²."""
        log_determinant = -invert(np.tensordot(np.exp(logs), kernels, 1), out=(inverse := np.empty((n_rows, n_rows))))
        return inverse, log_determinant, np.vdot(values, inverse @ values) / (n_rows * n_free)

    def negative_bound(logs: Array) -> tuple[float, Array]:
        inverse, log_determinant, scale = solve(logs)
        duals, distances = inverse @ values, (logs - centre) / WIDTH
        evidence = n_free * (log_determinant - n_rows * np.log(scale)) / 2
        slopes = np.exp(logs) * np.tensordot(kernels, duals @ duals.T / scale - n_free * inverse, 2) / 2
        return distances @ distances / 2 - evidence, distances / WIDTH - slopes

    def note(intermediate_result: OptimizeResult) -> None:
        bounds.append(-intermediate_result.fun)
        if has_settled(bounds, tol):
            raise StopIteration

    limits = np.column_stack([centre - REACH * WIDTH, centre + REACH * WIDTH])
    best = minimize(negative_bound, centre, jac=True, bounds=limits, callback=note, options={"maxiter": max_iter})
    inverse, _, scale = solve(best.x)
    return Relevance(
        variances=np.exp(best.x[:-1] - best.x[-1]),
        hint_weight=_hint_weight(hinted, values, inverse / scale),
        bounds=bounds or [-best.fun],
        converged=len(bounds) < max_iter or has_settled(bounds, tol),
    )


def _hint_weight(hinted: Array, values: Array, precision: Array) -> float:
    """Return the posterior mean of w in y ~ N(w·z, precision⁻¹). A hint that misleads is ignored, not turned round."""
    pulls, firmness = precision @ hinted, HINT_WIDTH**-2
    return max(0.0, float((np.vdot(pulls, values) + firmness * HINT) / (np.vdot(pulls, hinted) + firmness)))


def has_settled(bounds: Sequence[float], tolerance: float) -> bool:
    return len(bounds) > 1 and abs(bounds[-1] - bounds[-2]) < tolerance


def judging_rows(targets: Targets, groups: Array, rng: np.random.Generator) -> Array:
    """Return few enough labelled rows, with as many of each class as fit, from fewer classes if that is under 4.

    A group gives one row for each label, or a block that only recognises scenes would seem to know their classes.
    """
    order = rng.permutation(len(targets.rows))
    labels = np.packbits(targets.values[order] > 0, axis=1)
    order = order[np.sort(np.unique(np.column_stack([groups[order], labels]), axis=0, return_index=True)[1])]
    values = targets.values[order]
    ranks = np.where(values, values.cumsum(axis=0), len(order)).min(axis=1)
    kept = np.lexsort((values.argmax(axis=1), (ranks - 1) // 4)) if targets.likelihood.exclusive else np.argsort(order)
    return np.sort(order[kept[:JUDGING_ROWS]])
