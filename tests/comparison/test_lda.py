import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import digamma
from sklearn.decomposition import LatentDirichletAllocation

from rtm.comparison import LDASVM, MedLDA
from rtm.comparison.lda import e_step
from rtm.comparison.two_stage import solve_svm


@pytest.fixture(scope="module")
def corpus():
    """Fractional counts of 40 words from 4 topics, and those topics. Row 0 is empty."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(40, 0.1), 4)
    counts = rng.poisson(400 * rng.dirichlet(np.full(4, 0.3), 60) @ topics) / 2
    counts[0] = 0
    return sparse.csr_array(counts), topics.T


def test_the_e_step_agrees_with_scikit_learns(corpus):
    counts = corpus[0][:20]
    lda = LatentDirichletAllocation(4, doc_topic_prior=0.3, max_iter=5, random_state=0).fit(counts)
    lda.set_params(mean_change_tol=1e-9, max_doc_update_iter=2000)
    assignments, _ = e_step(counts, lda.exp_dirichlet_component_.T, 0.3, max_iter=2000, tol=0)
    assert_allclose(0.3 + assignments, lda.transform(counts, normalize=False), rtol=1e-4)


def test_an_update_equals_the_formula_with_tilts_and_forbidden_topics(corpus):
    counts, topics = corpus
    rng = np.random.default_rng(1)
    topics, tilt, start = topics + 1e-4, rng.normal(size=(60, 4)), rng.gamma(2, size=(60, 4))
    prior = 0.5 * (np.arange(4) != rng.integers(4, size=(60, 1)))

    assignments, word_counts = e_step(counts, topics, prior, tilt=tilt, start=start, max_iter=1)

    phi = topics * (np.exp(digamma(prior + start) + tilt) * (prior > 0))[:, None]
    expected = counts.toarray()[:, :, None] * phi / phi.sum(axis=2, keepdims=True)
    assert_allclose(assignments, expected.sum(axis=1), rtol=1e-5)
    assert_allclose(word_counts, expected.sum(axis=0), rtol=1e-5)


def test_lda_finds_planted_topics_in_each_modality():
    themes = np.arange(40) % 2
    counts = np.random.default_rng(0).poisson(9 * (np.arange(12) % 2 == themes[:, None])).astype(float)
    counts[0, 8:] = 0
    shares = LDASVM(2, modality_sizes=(8, 4)).fit(counts, themes).features_.transform(counts)
    assert np.abs(np.corrcoef(themes[1:], shares[1:].T)[0]).min() > 0.99
    assert_array_equal(shares[0, 2:], 0)


def test_the_svm_meets_its_optimality_conditions():
    rng = np.random.default_rng(0)
    labels = np.arange(30) % 3
    features = rng.normal(size=(30, 5)) + np.eye(5)[labels]
    weights, duals = solve_svm(features, labels, C=0.5)
    for row, label in enumerate(labels):
        slacks = [max(0, 1 - (weights[label] - weights[other]) @ features[row]) for other in range(3) if other != label]
        assert_allclose(-np.delete(duals[row], label), slacks, atol=1e-12)
    assert_allclose(duals.sum(axis=1), 0, atol=1e-12)
    assert_allclose(weights, duals.T @ features, atol=0.01)


@pytest.fixture(scope="module")
def faint_classes():
    """Four strong themes that say nothing of the class, and a few words that do."""
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 2
    themes = 6 * rng.dirichlet(np.ones(4), 300).repeat(10, axis=1)
    return rng.poisson(np.hstack([themes, 0.1 + 0.5 * np.eye(2)[labels].repeat(6, axis=1)])), labels


def test_medlda_spends_its_topics_on_what_tells_the_classes_apart(faint_classes):
    counts, labels = faint_classes
    plain, supervised = (
        model.fit(counts[:150], labels[:150]).score(counts[150:], labels[150:])
        for model in (LDASVM(3), MedLDA(3, strength=1))
    )
    assert supervised > 0.85 and supervised > plain + 0.15


def test_medlda_without_strength_is_lda(faint_classes):
    plain, unsupervised = (model.fit(*faint_classes).features_ for model in (LDASVM(3), MedLDA(3, strength=0)))
    assert_array_equal(plain.topics_, unsupervised.topics_)
