import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from pipeline.encoders.base import principal_axes, project
from pipeline.encoders.fisher import Fisher

ENCODER = Fisher(gaussians=3, sample=0, dimensions=2, standardise=False)


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    return rng.normal(size=(900, 4)) + 4 * rng.normal(size=(3, 4)).repeat(300, axis=0)


@pytest.fixture(scope="module")
def fitted(sample):
    return ENCODER.fit(sample, seed=0, threads=None)


def log_likelihood(points, weights, means, deviations):
    return logsumexp(np.log(weights.T) + norm.logpdf(points[:, None], means, deviations).sum(axis=2), axis=1).sum()


def test_the_vector_is_the_normalised_gradient_of_the_log_likelihood(sample, fitted):
    clip, weights, deviations = sample[::20], fitted["weights"], np.sqrt(fitted["variances"])
    parameters = np.hstack([fitted["means"], deviations])

    def nudged(step):
        return log_likelihood(project(clip, fitted), weights, *np.hsplit(parameters + step.reshape(3, 4), 2))

    gradient = np.reshape([nudged(step) - nudged(-step) for step in 1e-6 * np.eye(12)], (3, 4))
    whitened = (gradient * np.hstack([deviations, deviations / np.sqrt(2)]) / np.sqrt(weights)).ravel()
    roots = np.sign(whitened) * np.sqrt(np.abs(whitened))
    assert_allclose(ENCODER.load(fitted)(np.array_split(clip, 3)), roots / np.linalg.norm(roots), atol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mixture_is_that_of_scikit_learn_from_the_same_start(sample, fitted):
    points = project(sample, fitted)
    start = {"means_init": np.random.default_rng(0).permutation(points)[:3], "precisions_init": np.ones((3, 2))}
    expected = GaussianMixture(3, covariance_type="diag", max_iter=8, tol=0, weights_init=[1 / 3] * 3, **start)
    expected.fit(points.astype(float))
    assert points.std(axis=0) == pytest.approx(1, abs=1e-3)
    assert_allclose(fitted["means"], expected.means_, atol=1e-3)
    assert_allclose(fitted["variances"], expected.covariances_, atol=1e-3)


def test_a_clip_without_descriptors_lacks_the_block(fitted):
    assert ENCODER.load(fitted)([]).tolist() == [0] * 12


@pytest.mark.parametrize("rows", [1, 50])
def test_one_distinct_descriptor_gives_a_finite_vector_at_full_width(rows):
    encoder = Fisher(gaussians=8, sample=0, dimensions=20, standardise=True)
    encode = encoder.load(encoder.fit(np.full((rows, 5), 7, np.uint8), seed=0, threads=None))
    for value in 7, 255:
        block = encode([np.full((3, 5), value, np.uint8)])
        assert block.shape == (320,)
        assert np.linalg.norm(block) == pytest.approx(1)


def test_principal_axes_do_not_depend_on_the_signs_of_eigenvectors(monkeypatch):
    sample, eigh = np.random.default_rng(0).normal(size=(100, 6)), np.linalg.eigh
    expected = principal_axes(sample, 4)
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: (own := eigh(matrix))._replace(eigenvectors=-own[1]))
    np.testing.assert_equal(principal_axes(sample, 4), expected)
