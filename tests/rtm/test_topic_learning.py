from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp

from rtm import RelevanceTopicModel
from rtm.layers import BINARY, RECTIFIED, TopicLayer, contrastive_divergence, topic_posterior
from rtm.paper import supervised_gradient
from rtm.pretraining import contrastive_step, paired_weights, principal_layer, start_layer
from rtm.row_space import RowSpace, fix_length

STATES = np.array(list(product([0.0, 1.0], repeat=2)))
DOCUMENTS = np.array([[3.0, 0, 0], [0, 1, 2], [2, 0, 0], [0, 2, 2]])


def flatten(layer):
    return np.concatenate([np.ravel(part) for part in layer])


@pytest.fixture
def tiny_layer():
    rng = np.random.default_rng(0)
    return TopicLayer(0.5 * rng.normal(size=(3, 2)), 0.5 * rng.normal(size=3), 0.2 * rng.normal(size=2))


@pytest.fixture
def sampled_gradient(tiny_layer):
    return contrastive_divergence(tiny_layer, np.tile(DOCUMENTS, (20_000, 1)), BINARY, np.random.default_rng(0))


def log_likelihood(layer):
    """Return the mean log P(v) of DOCUMENTS, by summing over every state of the topics."""
    logits, lengths = STATES @ layer.weights.T + layer.word_bias, DOCUMENTS.sum(axis=1, keepdims=True)
    bias_terms = lengths * (STATES @ layer.topic_bias)
    log_partition = logsumexp(lengths * logsumexp(logits, axis=1) + bias_terms, axis=1)
    return np.mean(logsumexp(DOCUMENTS @ logits.T + bias_terms, axis=1) - log_partition)


def test_contrastive_divergence_equals_its_enumerated_expectation(tiny_layer, sampled_gradient):
    W, a, b = tiny_layer

    def topics(v):
        return 1 / (1 + np.exp(-(v @ W + v.sum() * b)))

    def statistics(v):
        return flatten([np.outer(v, topics(v)), v, v.sum() * topics(v)])

    expected = 0
    for v, state in product(DOCUMENTS, STATES):
        probability = np.prod(np.where(state, topics(v), 1 - topics(v)))
        words = np.exp(a + W @ state)
        expected += probability * (statistics(v) - statistics(v.sum() * words / words.sum())) / len(DOCUMENTS)
    assert_allclose(flatten(sampled_gradient), expected, atol=0.01)


def test_contrastive_divergence_points_up_the_exact_likelihood(tiny_layer, sampled_gradient):
    def nudged(step):
        W, a, b = np.split(flatten(tiny_layer) + step, [6, 9])
        return log_likelihood(TopicLayer(W.reshape(3, 2), a, b))

    exact = np.array([nudged(step) - nudged(-step) for step in 1e-5 * np.eye(11)])
    estimate = flatten(sampled_gradient)
    assert exact @ estimate > 0.9 * np.linalg.norm(exact) * np.linalg.norm(estimate)


def test_contrastive_steps_improve_the_reconstruction(plant):
    rng, space = np.random.default_rng(0), RowSpace(plant(np.arange(400) % 30, n_words=200, length=300))

    def cross_entropy(layer):
        topics = RECTIFIED.mean(fix_length(layer.activations(space.rows)))
        return -np.vdot(space.rows, np.log(layer.reconstruct(np.ones(len(topics)), topics)))

    layer = start = start_layer(space, paired_weights(space, 16, rng), RECTIFIED, rng)
    for _ in range(4):
        layer = contrastive_step(space, layer, RECTIFIED, rng)
    assert cross_entropy(layer) < cross_entropy(start)


@pytest.mark.parametrize(("n_rows", "n_words", "length"), [(20, 30, 60), (60, 30, 60), (300, 200, 4)])
def test_row_space_products_equal_those_of_the_centred_rows(plant, n_rows, n_words, length):
    space = RowSpace(plant(np.arange(n_rows) % 3, n_words=n_words, length=length))
    assert sparse.issparse(space.rows) == (length == 4)
    roots = space.dense_rows(np.arange(n_rows))
    centred = roots - np.outer(roots.sum(axis=1), space.frequencies)
    gram, coefficients = centred * space.metric @ centred.T, np.random.default_rng(0).normal(size=(n_rows, 2))

    assert_allclose(np.diag(gram), 1, rtol=1e-3)
    assert_allclose(space.combined_activations(coefficients), gram @ coefficients, atol=1e-3)
    assert_allclose(space.combine(coefficients), (centred * space.metric).T @ coefficients, atol=1e-3)


def test_paired_weights_are_pairs_of_leading_singular_vectors(plant):
    space = RowSpace(plant(np.arange(50) % 4))
    activations = space.activations(paired_weights(space, 6, np.random.default_rng(0)))
    leading = np.linalg.eigvalsh(space.combined_activations(np.eye(50)))[::-1][:3]
    assert_allclose(activations[:, 1::2], -activations[:, ::2], atol=1e-6)
    assert_allclose(activations[:, ::2].T @ activations[:, ::2], np.diag(leading), atol=1e-3)


def test_rotated_topics_each_stand_for_one_cluster_and_the_last_is_constant(plant):
    clusters = np.arange(120) % 6
    space = RowSpace(plant(clusters, n_words=200, length=300))
    activations = space.activations(principal_layer(space, 6, np.random.default_rng(0)).weights)
    strongest = clusters[np.argsort(-activations[:, :5], axis=0)[:15]]
    assert (strongest == strongest[0]).all()
    assert len(set(strongest[0])) == 5
    assert not activations[:, 5].any()


def test_supervised_gradient_equals_finite_differences():
    rng, rows, g = np.random.default_rng(0), np.arange(3, 12), 0.1
    activations, h = rng.normal(size=(12, 4)), rng.normal(size=(9, 4))

    def bound_and_shifts(step):
        """The bound's terms in the activations, for fixed h and g: the log normaliser of q(t)."""
        q = topic_posterior(fix_length(activations + step)[rows] + 5, h, g)
        return (h * q.mean - 0.5 * g * (q.variance + q.mean**2) - q.divergence).sum(), q.shift

    steps = 1e-6 * np.eye(48).reshape(48, 12, 4)
    differences = [(bound_and_shifts(step)[0] - bound_and_shifts(-step)[0]) / 2e-6 for step in steps]
    assert_allclose(supervised_gradient(activations, rows, bound_and_shifts(0)[1]).ravel(), differences, atol=1e-5)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_fit_does_not_depend_on_the_signs_of_eigenvectors(monkeypatch, preset):
    rng, labels, eigh = np.random.default_rng(0), np.arange(90) % 3, np.linalg.eigh
    counts = rng.poisson(2 + (np.arange(30) % 3 == labels[:, None]))

    def with_other_signs(*arguments, **options):
        values, vectors = eigh(*arguments, **options)
        return values, vectors * rng.choice([-1, 1], len(values)).astype(vectors.dtype)

    def probabilities():
        model = RelevanceTopicModel(9, preset=preset).fit(counts, np.where(np.arange(90) < 30, labels, -1))
        return model.predict_proba(counts)

    expected = probabilities()
    monkeypatch.setattr(np.linalg, "eigh", with_other_signs)
    np.testing.assert_allclose(probabilities(), expected, atol=1e-4)
