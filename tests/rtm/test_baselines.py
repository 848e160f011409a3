import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

from rtm.baselines import Chi2SVM, HellingerSVM, chi2_distances

Y = np.arange(120) % 3
LABELS = np.where(np.arange(60) < 40, Y[:60], -1)


@pytest.fixture
def blocks(plant):
    return [plant(Y, strength=0.2, seed=seed) for seed in range(2)]


def test_chi2_distances_equal_the_plain_formula(plant):
    rows = normalize(plant(np.arange(300) % 3, length=15), "l1")
    rows[5] = 0
    expected = -additive_chi2_kernel(rows)
    assert_allclose(chi2_distances(sparse.csr_array(rows)), expected, atol=1e-5)
    assert_allclose(chi2_distances(sparse.csr_array(rows[:9]), sparse.csr_array(rows)), expected[:9], atol=1e-5)


def test_hellinger_svm_equals_plain_library_calls(blocks):
    X, roots = np.hstack(blocks), np.hstack([np.sqrt(normalize(block, "l1")) for block in blocks])
    expected = LinearSVC(C=3, random_state=0).fit(roots[:40], Y[:40]).predict(roots[60:])
    assert_array_equal(HellingerSVM((40, 40)).fit(X[:60], LABELS).predict(X[60:]), expected)


def test_chi2_svm_equals_plain_library_calls(blocks):
    X, distances = np.hstack(blocks), [-additive_chi2_kernel(normalize(block, "l1"))[:, :40] for block in blocks]
    kernel = np.exp(-np.mean([distance / distance[:40].mean() for distance in distances], axis=0))
    expected = SVC(C=10, kernel="precomputed").fit(kernel[:40], Y[:40]).predict(kernel[60:])
    assert_array_equal(Chi2SVM((40, 40)).fit(X[:60], LABELS).predict(X[60:]), expected)


def test_each_modalitys_svm_equals_one_fitted_to_the_rows_that_have_it(blocks):
    one_class, none = blocks[0] * (Y == 2)[:, None], 0 * blocks[0]
    blocks[1][:10] = 0
    X = np.hstack([*blocks, one_class, none])
    together, alone = Chi2SVM((40,) * 4, each_modality=True).fit(X[:60], LABELS).predict_each(X[60:])
    assert_array_equal(together, Chi2SVM((40,) * 4).fit(X[:60], LABELS).predict(X[60:]))
    assert_array_equal(alone[1], Chi2SVM().fit(blocks[1][10:60], LABELS[10:]).predict(blocks[1][60:]))
    assert_array_equal(alone[2], 2)
    assert 3 not in alone


@pytest.mark.parametrize("svm", [HellingerSVM, Chi2SVM])
def test_a_modality_missing_from_training_changes_nothing(blocks, svm):
    X = np.hstack(blocks)
    X[:60, 40:] = 0
    expected = svm().fit(X[:60, :40], LABELS).predict(X[60:, :40])
    assert_array_equal(svm((40, 40)).fit(X[:60], LABELS).predict(X[60:]), expected)
