"""The parts of the default fit, against plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from rtm import basis, neighbours, relevance
from rtm.calibration import best_threshold, calibrate
from rtm.likelihoods import SIGMOID, SOFTMAX, Targets
from rtm.moments import quantiles
from rtm.ridge import ridge_regression
from rtm.row_space import unit_rows


def targets_of(labels):
    return Targets(np.arange(len(labels)), np.eye(labels.max() + 1)[labels], SOFTMAX)


@pytest.mark.parametrize("n_features", [4, 50])
def test_held_out_residuals_equal_refitting_without_each_group(n_features, monkeypatch):
    monkeypatch.setattr("rtm.ridge.CHUNK_ROWS", 7)
    rng, groups = np.random.default_rng(0), np.r_[[0] * 9, 1, 1, 2:15]
    features, values = rng.normal(size=(24, n_features)).astype(np.float32), rng.normal(size=(24, 3))

    def plain(kept):
        return np.linalg.solve(features[kept].T @ features[kept] + np.eye(n_features), features[kept].T @ values[kept])

    weights, residuals = ridge_regression(features.copy(), values, groups)
    assert_allclose(weights, plain(groups >= 0), atol=1e-3)
    assert_allclose(
        residuals, values - [row @ plain(groups != g) for row, g in zip(features, groups, strict=True)], atol=2e-3
    )


def test_the_bound_is_the_marginal_likelihood_with_the_priors(monkeypatch):
    rng, calls = np.random.default_rng(0), []
    features, values, hinted = rng.normal(size=(2, 12, 5)), *rng.normal(size=(2, 12, 3))
    monkeypatch.setattr(relevance, "minimize", lambda *a, **options: calls.append(a) or minimize(*a, **options))
    relevance.choose_relevance(features, np.array([0.3, 0.7]), values, hinted, n_free=3, max_iter=9, tol=0)
    ((negative_bound, centre),) = calls

    def plain(point):
        kernels = [*(x @ x.T for x in features), np.eye(12)]
        covariance = np.tensordot(np.exp(point), kernels, 1)
        noise = np.mean(values * np.linalg.solve(covariance, values))
        prior = stats.norm(centre, relevance.WIDTH).logpdf(point).sum()
        return stats.multivariate_normal(cov=noise * covariance).logpdf(values.T).sum() + prior

    point = centre + rng.normal(size=3) / 3
    assert negative_bound(centre)[0] - negative_bound(point)[0] == pytest.approx(plain(point) - plain(centre))
    assert_allclose(-negative_bound(point)[1], approx_fprime(point, plain), atol=1e-4)


def test_curved_features_give_the_kernel_with_the_landmarks():
    rng = np.random.default_rng(0)
    rows, new = np.split(unit_rows(rng.normal(size=(40, 8))).astype(np.float32), [30])
    learned, products = basis.Basis.of(rows, np.ones(1), np.arange(30), rng), basis.BEND * new @ rows.T
    mean, expected = learned.curved_mean[0], (np.exp(products) - 1 - products) / (np.exp(basis.BEND) - 1 - basis.BEND)
    assert_allclose((learned.curved(new) + mean) @ (learned.curved(rows) + mean).T, expected, atol=1e-4)


def test_a_row_can_be_held_out_if_another_group_has_one_of_its_classes():
    tags = np.array([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0, 0]], float)
    judged = Targets(np.arange(5), tags, SIGMOID).can_be_held_out(np.array([3, 3, 0, 3, 1]))
    assert judged.tolist() == [False, False, True, True, True]


@pytest.mark.parametrize("scale", [0.3, 4.0])
def test_calibration_recovers_a_planted_sharpness(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    targets = targets_of(rng.multinomial(1, softmax(scale * scores, axis=1)).argmax(axis=1))
    assert calibrate(scores, targets, np.zeros(4), np.zeros(4))[0] == pytest.approx(scale, rel=0.1)


def test_the_threshold_of_tags_has_the_best_f1():
    assert best_threshold(np.array([[0.9, 0.32], [0.22, 0.12]]), np.array([[1, 1], [0, 0]])) == pytest.approx(0.3)


def test_a_known_row_is_as_likely_to_get_any_familiarity():
    known, new = np.random.default_rng(0).gamma(2, size=(2, 2000))
    steps = quantiles(known)
    assert_allclose(np.quantile(np.searchsorted(steps, new) / len(steps), [0.05, 0.5]), [0.05, 0.5], atol=0.02)
    assert steps[0] < known.min() < known.max() < steps[-1]


def test_neighbour_graph_equals_the_plain_formula():
    features, groups = unit_rows(np.random.default_rng(0).random((40, 5))), np.arange(40) // 2
    cosines = features @ features.T * (groups[:, None] != groups)
    asked = cosines * (cosines >= np.sort(cosines, axis=1)[:, [-neighbours.NEIGHBOURS]])
    edges = asked + asked.T
    expected = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    assert_allclose(neighbours.neighbour_graph(features, groups).toarray(), expected)
