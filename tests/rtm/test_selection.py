"""The parts that choose from the training data: folds, evidence, calibration and soft labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import softmax

from rtm import evidence, soft_labels
from rtm.folds import calibrate, held_out_masks
from rtm.row_space import unit_rows


def test_folds_keep_groups_whole_and_every_class_in_training():
    groups = np.arange(60) // 3
    labels = np.where(np.arange(60) % 3 == 0, -1, groups % 3)
    labels[1] = 3
    masks = held_out_masks(labels, groups, np.random.default_rng(0))
    assert_array_equal(np.sum(masks, axis=0), groups != 0)
    for mask in masks:
        assert not set(groups[mask]) & set(groups[~mask])
        assert set(labels[~mask]) == set(labels)


def test_one_label_per_class_leaves_nothing_to_hold_out():
    assert held_out_masks(np.array([0, 1, 2, -1, -1]), np.arange(5), np.random.default_rng(0)) == []


def test_evidence_differences_equal_those_of_the_gaussian_marginal(monkeypatch):
    monkeypatch.setattr(evidence, "RIDGES", np.array([2.0]))
    rng = np.random.default_rng(0)
    targets, first, second = (x - x.mean(axis=0) for x in (rng.normal(size=(20, n)) for n in (1, 3, 5)))

    def marginal(features):
        shape = np.eye(20) + features @ features.T / 2
        noise = targets[:, 0] @ np.linalg.solve(shape, targets[:, 0]) / 20
        return stats.multivariate_normal(cov=noise * shape).logpdf(targets[:, 0])

    difference = evidence.log_evidence(first, targets) - evidence.log_evidence(second, targets)
    assert difference == pytest.approx(marginal(first) - marginal(second))


def test_modality_weights_recover_planted_prior_variances():
    rng, shares = np.random.default_rng(0), np.array([0.75, 0.25, 0])
    blocks = [unit_rows(rng.normal(size=(400, 30))) for _ in shares]
    signal = sum(block @ rng.normal(0, share**0.5, (30, 20)) for block, share in zip(blocks, shares, strict=True))
    assert_allclose(evidence.modality_weights(blocks, signal + rng.normal(size=signal.shape)), shares, atol=0.04)


@pytest.mark.parametrize("scale", [0.3, 4.0])
def test_calibration_recovers_a_planted_sharpness(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    labels = rng.multinomial(1, softmax(scale * scores, axis=1)).argmax(axis=1)
    assert calibrate(scores, labels).scale == pytest.approx(scale, rel=0.1)


def test_neighbour_graph_equals_the_plain_formula(monkeypatch):
    monkeypatch.setattr(soft_labels, "CHUNK_ROWS", 16)
    rng = np.random.default_rng(0)
    features = unit_rows(rng.random((40, 5)))
    cosines = features @ features.T - np.eye(40)
    edges = cosines * (cosines >= np.sort(cosines, axis=1)[:, [-soft_labels.NEIGHBOURS]])
    edges += edges.T
    expected = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    assert_allclose(soft_labels.neighbour_graph(features, rng).toarray(), expected)


@pytest.mark.parametrize("candidates", [50, 4096])
def test_one_label_spreads_over_its_cluster(monkeypatch, candidates):
    monkeypatch.setattr(soft_labels, "CANDIDATES", candidates)
    rng, classes = np.random.default_rng(0), np.arange(150) % 3
    features = np.eye(10)[classes] + 0.25 * rng.normal(size=(150, 10))
    labels = np.where(np.arange(150) < 3, classes, -1)
    targets = soft_labels.soft_labels(soft_labels.smooth_over_neighbours(features, rng), labels)
    assert_array_equal(targets[:3], np.eye(3))
    assert_allclose(targets.sum(axis=1), 1, rtol=1e-5)
    assert np.mean(targets.argmax(axis=1) == classes) > 0.95
