"""The default's classifier, given the topics: relevance, weights, and calibration on held-out scores.

Shapes: M labelled rows, F topics, C classes or tags.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from rtm.basis import Basis
from rtm.calibration import BALANCE, best_threshold, calibrate
from rtm.likelihoods import Targets
from rtm.relevance import JUDGING_ROWS, NOISE, Relevance, choose_relevance, judging_rows
from rtm.ridge import ridge_regression
from rtm.validation import Array

NEIGHBOURHOODS, CURVED = 1.0, 0.3
"""The prior medians of their variances. Those of the modalities sum to 1."""
INTERCEPT, INTERCEPT_WITH_OTHER = 1.0, 0.003
"""Likewise. It is loose since the pile may be mostly one class, unless a mixed bag says what most rows are."""
OFFSET = 0.03
"""Each set's share in the intercept. Centred features would otherwise tell a held-out row's class from the rest."""
MANY_LABELS = 70
"""From this many, half of the modalities' variance goes by their prior shares."""
OTHER_ODDS = 7.0
"""How much likelier than a named class a mixed bag is, for a row that is like no labelled one."""
MISS_COST = 1.5
"""Against a wrong find, for someone who picks labels to find rows: they review the finds, and never see a miss."""


class Rows(NamedTuple):
    """The labelled rows."""

    deviations: Array
    """x, (M, F)"""
    curved: Array
    hinted: Array
    """A hint's standardised scores, or zeros, (M, C)"""
    groups: Array


class Weights(NamedTuple):
    """A row's scores are x·linearᵀ + curved features·curvedᵀ + hint·its hinted scores + intercept."""

    linear: Array
    curved: Array
    hint: float
    intercept: Array
    variances: Array
    """Of the linear weights under the prior, in units of the noise, (F,)"""
    modalities: Array
    """The part of those that is each modality's own"""
    relevance: Relevance
    held_out: Array
    """Each row's probabilities under a fit without its group, or NaN if no other has its class, (M, C)"""
    threshold: float


def fit_weights(
    rows: Rows,
    targets: Targets,
    basis: Basis,
    shares: Array,
    rng: np.random.Generator,
    *,
    other: int | None,
    is_sample: bool,
    max_iter: int,
    tol: float,
) -> Weights:
    """`shares` are the modalities' prior medians, and `other` is the column of a mixed bag.

    Unless the labelled rows are a sample of all, most rows are taken to lack each tag.
    """
    # The regression's targets, and its sets of features
    is_mostly_nothing = other is not None or not (is_sample or targets.likelihood.exclusive)
    prior_mean = _prior_mean(targets, other, is_sample=is_sample)
    values, curved_roots = targets.values - prior_mean, np.repeat(shares**0.5, rows.curved.shape[1] // len(shares))
    sets = [
        *np.hsplit(rows.deviations, len(shares)),
        rows.deviations @ basis.neighbourhoods,
        rows.curved * curved_roots.astype(np.float32),
        np.ones((len(values), 1), np.float32),
    ]

    # q(α) [19, 22]: a variance for each set
    judges = judging_rows(targets, rows.groups, rng)
    relevance = choose_relevance(
        [np.pad(features[judges], ((0, 0), (0, 1)), constant_values=OFFSET**0.5) for features in sets],
        np.append(shares, [NEIGHBOURHOODS, CURVED, INTERCEPT_WITH_OTHER if is_mostly_nothing else INTERCEPT]),
        values[judges],
        rows.hinted[judges],
        n_free=values.shape[1] - targets.likelihood.exclusive,
        max_iter=max_iter,
        tol=tol,
    )
    *of_modalities, of_neighbourhoods, of_curved, of_intercept = relevance.variances
    of_modalities = _tempered(np.array(of_modalities), shares, targets).tolist()
    variances = [*of_modalities, of_neighbourhoods, of_curved, of_intercept + OFFSET * relevance.variances.sum()]

    # q(η) [18, 21]: the weights, and each row's residuals under weights that never saw its group
    unexplained = values - relevance.hint_weight * rows.hinted
    weights, residuals = _posterior_mean(sets, variances, unexplained, targets.weights(BALANCE), rows.groups)
    *blocks, neighbourhoods, curved, (intercept,) = weights

    # Probabilities. The prior mean is a part of a class's score, and a tag's starting log odds.
    if targets.likelihood.exclusive:
        n_labels, is_tuned = np.maximum(targets.values.sum(axis=0), 1), False
        resting, log_odds, rarity = prior_mean, 0 * prior_mean, -np.log(n_labels / n_labels.mean())
    else:
        is_tuned = is_sample
        resting, log_odds, rarity = 0 * prior_mean, logit(prior_mean), np.full(len(prior_mean), float(is_tuned))
    scores, judged = resting + values - residuals, targets.can_be_held_out(rows.groups)
    scale, offsets = calibrate(scores[judged], targets.subset(judged), log_odds, rarity)
    held_out = np.where(judged[:, None], targets.likelihood.probabilities(scale * scores + offsets), np.nan)
    if other is not None and not is_sample:
        offsets[other] -= np.log(MISS_COST)

    by_neighbourhoods = of_neighbourhoods * np.square(basis.neighbourhoods).sum(axis=1)
    return Weights(
        linear=scale * (np.vstack(blocks) + basis.neighbourhoods @ neighbourhoods).T,
        curved=scale * curved.T * curved_roots,
        hint=scale * relevance.hint_weight,
        intercept=scale * (resting + intercept) + offsets,
        variances=np.repeat(of_modalities, len(blocks[0])) + by_neighbourhoods,
        modalities=np.array(of_modalities),
        relevance=relevance,
        held_out=held_out,
        threshold=best_threshold(held_out[judged], targets.values[judged]) if is_tuned else 0.5,
    )


def _posterior_mean(
    sets: list[Array], variances: list[float], values: Array, row_weights: Array, groups: Array
) -> tuple[list[Array], Array]:
    """Return each set's weights, and the held-out residuals. Scaling turns this into a plain ridge regression."""
    widths, roots = [features.shape[1] for features in sets], np.sqrt(row_weights)[:, None]
    deviations, scaled = np.sqrt(np.repeat(variances, widths)), np.hstack(sets)
    scaled *= deviations.astype(np.float32)
    scaled *= roots.astype(np.float32)
    weights, residuals = ridge_regression(scaled, roots * values, groups)
    return np.split(deviations[:, None] * weights, np.cumsum(widths[:-1])), residuals / roots


def _tempered(variances: Array, shares: Array, targets: Targets) -> Array:
    """Return the modalities' variances, drawn towards their prior as labels grow many.

    Those can use a weak modality, and weak directions, that the judging rows take for noise. Tags are mostly noise.
    """
    n_labels = len(targets.rows)
    evened = variances + min(1, n_labels / MANY_LABELS) ** 2 * (shares * variances.sum() - variances) / 2
    return evened + targets.likelihood.exclusive * min(1, n_labels / JUDGING_ROWS) ** 2 * shares / NOISE


def _prior_mean(targets: Targets, other: int | None, *, is_sample: bool) -> Array:
    """Return the targets of a row that is like no labelled one, (C,)."""
    n_classes = targets.values.shape[1]
    if not targets.likelihood.exclusive:
        return expit(targets.resting_scores()) if is_sample else np.full(n_classes, 1 / (1 + OTHER_ODDS))
    odds = np.where(np.arange(n_classes) == other, OTHER_ODDS, 1)
    return odds / odds.sum()
