from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import log_softmax, softmax

from rtm.layers import rectified_moments, topic_posterior
from rtm.likelihoods import SIGMOID, SOFTMAX, Targets
from rtm.variational import Gamma, Posterior
from rtm.weight_posterior import weight_posterior


def curvature(n_classes):
    return 0.5 * (np.eye(n_classes) - 1 / n_classes)


def planted_posterior(*, shape=1e-4, n_rows=150, n_topics=40, likelihood=SOFTMAX):
    """Three classes, decided by the first three topics alone. Some rows lack the last five."""
    rng = np.random.default_rng(0)
    beta = 5 * rng.normal(size=(n_rows, n_topics))
    targets = np.eye(3)[(np.maximum(beta[:, :3], 0) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)]
    present = np.ones(beta.shape, dtype=bool)
    present[::4, -5:] = False
    targets, start = Targets(np.arange(n_rows), targets, likelihood), Gamma(shape + 0.5, np.ones((3, n_topics)))
    return Posterior(targets, beta, present, Gamma(shape, np.array(shape)), start)


@pytest.mark.parametrize(("n_classes", "n_rows"), [(2, 30), (5, 30), (4, 3)])
def test_weight_posterior_equals_the_dense_inverse(n_classes, n_rows):
    rng, n_topics = np.random.default_rng(0), 7
    topics = rng.random((n_rows, n_topics))
    scatter, precisions = topics.T @ topics, 10 ** rng.uniform(-3, 4, (n_classes, n_topics))
    linear_term = rng.normal(size=precisions.shape)
    dense = np.linalg.inv(np.kron(curvature(n_classes), scatter) + np.diag(precisions.ravel()))

    mean, covariance = weight_posterior(scatter, precisions, linear_term, SOFTMAX)

    assert_allclose(mean.ravel(), dense @ linear_term.ravel(), rtol=1e-7)
    assert_allclose(covariance.variances.ravel(), np.diag(dense), rtol=1e-7)
    blocks = dense.reshape(n_classes, n_topics, n_classes, n_topics)
    assert_allclose(covariance.curvature, np.einsum("cd,cidj->ij", curvature(n_classes), blocks), atol=1e-8)
    assert covariance.log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])


def test_that_of_tags_also_equals_the_dense_inverse():
    rng, A = np.random.default_rng(0), np.eye(3) / 4
    topics, precisions, linear_term = rng.random((9, 5)), 10 ** rng.uniform(-2, 2, (3, 5)), rng.normal(size=(3, 5))
    dense = np.linalg.inv(np.kron(A, topics.T @ topics) + np.diag(precisions.ravel()))

    mean, covariance = weight_posterior(topics.T @ topics, precisions, linear_term, SIGMOID)

    assert_allclose(mean.ravel(), dense @ linear_term.ravel())
    assert_allclose(covariance.variances.ravel(), np.diag(dense))
    assert_allclose(covariance.curvature, np.einsum("cd,cidj->ij", A, dense.reshape(3, 5, 3, 5)), atol=1e-9)


@pytest.mark.parametrize(("beta", "h", "g"), [(0, 0, 0), (0.5, 1, 2), (-2, 4, 0.3), (3, -6, 1), (-1, -1, 9)])
def test_topic_posterior_equals_quadrature(beta, h, g):
    t = np.linspace(-15, 15, 60_001)
    r = np.maximum(t, 0)
    tilt = h * r - 0.5 * g * r**2
    density = stats.norm.pdf(t, beta) * np.exp(tilt)
    total = integrate.simpson(density, x=t)
    mean, square, mean_t, mean_tilt = (integrate.simpson(f * density, x=t) / total for f in (r, r**2, t, tilt))

    q = topic_posterior(np.array(beta, float), np.array(h, float), g)

    assert_allclose(q, [mean, square - mean**2, mean_t - beta, mean_tilt - np.log(total)], atol=1e-8)
    if h == g == 0:
        assert_allclose(rectified_moments(np.array(0.0)), q[:2])


def test_topic_posterior_reaches_its_limits_far_from_zero():
    q = topic_posterior(np.array([-800.0, 800.0]), np.array([1.0, 1.0]), 0.25)
    assert_allclose(q.mean, [0, 801 / 1.25], atol=1e-9)
    assert_allclose(q.variance, [0, 1 / 1.25], atol=1e-6)
    assert np.isfinite(q.divergence).all()


def test_rectified_moments_equal_those_of_samples():
    beta = np.array([-1.5, 0.3, 4.0])
    samples = np.maximum(beta + np.random.default_rng(0).normal(size=(200_000, 3)), 0)
    assert_allclose(rectified_moments(beta), [samples.mean(axis=0), samples.var(axis=0)], atol=0.01)


def test_bound_equals_the_plain_formula():
    posterior = planted_posterior(shape=2.0, n_rows=12, n_topics=6)
    posterior.update()
    prior, A = posterior.precisions.mean, curvature(3)
    posterior.update_weights()
    posterior.update_precisions()
    topics, weights, q = posterior.topics, posterior.weights, posterior.precisions
    scatter = topics.T @ topics + np.diag(posterior.topic_variances)
    V = np.linalg.inv(np.kron(A, scatter) + np.diag(prior.ravel()))
    second_moments = V + np.outer(weights, weights)
    psi = topics @ weights.T
    slopes = psi @ A - softmax(psi, axis=1)
    constants = (
        0.5 * np.vdot(psi @ A, psi) - np.vdot(psi, softmax(psi, axis=1)) + (psi - log_softmax(psi, 1))[:, 0].sum()
    )
    likelihood = (
        np.vdot(posterior.targets.values + slopes, psi) - constants - 0.5 * np.vdot(np.kron(A, scatter), second_moments)
    )
    log_prior = 0.5 * (q.mean_log - np.log(2 * np.pi) - q.mean * np.diag(second_moments).reshape(3, -1)).sum()
    log_hyperprior = (2 * np.log(2) + q.mean_log - 2 * q.mean).sum()
    entropies = stats.multivariate_normal(cov=V).entropy() + stats.gamma(q.shape, scale=1 / q.rate).entropy().sum()

    expected = likelihood + log_prior + log_hyperprior + entropies - posterior.topic_divergence
    assert posterior.bound() == pytest.approx(expected)


@pytest.mark.parametrize("likelihood", [SOFTMAX, SIGMOID], ids=["classes", "tags"])
@pytest.mark.parametrize("shape", [1e-4, 1.0])
def test_no_update_lowers_the_bound(shape, likelihood):
    posterior = planted_posterior(shape=shape, likelihood=likelihood)
    updates = posterior.update_weights, posterior.refine_mean, posterior.update_precisions, posterior.update_topics
    bounds = []
    for update in updates * 8:
        update()
        bounds.append(posterior.bound())
    assert all(later > earlier - 1e-8 for earlier, later in pairwise(bounds))
    assert bounds[-1] > bounds[0] + 1


def test_irrelevant_topics_are_switched_off():
    posterior = planted_posterior(n_rows=300, n_topics=15)
    for _ in range(100):
        posterior.update()
    relevance = (1 / posterior.precisions.mean).max(axis=0)
    assert relevance[3:].max() < 0.05 * relevance[:3].min()


def test_a_missing_modality_keeps_its_topics_at_zero():
    posterior = planted_posterior()
    shifts = posterior.update()
    assert not posterior.topics[~posterior.present].any()
    assert not shifts[~posterior.present].any()
