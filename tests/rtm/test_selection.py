"""The parts that choose from the training data: folds, the blocks' variances, calibration and neighbours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from rtm import neighbours, relevance
from rtm.folds import best_threshold, calibrate, held_out_masks
from rtm.likelihoods import SOFTMAX, Targets
from rtm.moments import familiarity
from rtm.row_space import unit_rows


def targets_of(labels):
    return Targets(np.arange(len(labels)), np.eye(labels.max() + 1)[labels], SOFTMAX)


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


def test_the_closed_form_equals_refitting_without_each_group(monkeypatch):
    rng, groups, labels = np.random.default_rng(0), np.arange(24) // 2, np.arange(24) // 2 % 3
    kernels, losses = [x @ x.T / 5 for x in rng.normal(size=(2, 24, 5)) + np.eye(5)[labels]], []
    monkeypatch.setattr(relevance, "minimize", lambda *a, **options: losses.append(a) or minimize(*a, **options))
    relevance.choose_variances(kernels, targets_of(labels), groups, np.array([0.3, 0.7]), np.ones(2))
    ((loss, centre),) = losses

    kernel, values, expected = 0.3 * kernels[0] + 0.7 * kernels[1] + 1.4, np.eye(3)[labels] - 1 / 3, 0
    for out in (groups == group for group in range(12)):
        duals = np.linalg.solve(kernel[~out][:, ~out] + 0.4 * np.eye(22), values[~out])
        scores = np.exp(centre[-1]) * (kernel[out][:, ~out] @ duals - values[~out].mean(axis=0))
        expected -= np.log(softmax(scores, axis=1)[[0, 1], labels[out]]).sum()
    assert loss(centre)[0] == pytest.approx(expected)
    assert_allclose(loss(centre + 0.3)[1], approx_fprime(centre + 0.3, lambda logs: loss(logs)[0]), atol=0.02)


@pytest.mark.parametrize("scale", [0.3, 4.0])
def test_calibration_recovers_a_planted_sharpness(scale):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    labels = rng.multinomial(1, softmax(scale * scores, axis=1)).argmax(axis=1)
    assert calibrate(scores, 0 * scores, targets_of(labels), np.ones(4)).scale == pytest.approx(scale, rel=0.1)


def test_the_threshold_of_tags_has_the_best_f1():
    assert best_threshold(np.array([[0.9, 0.32], [0.22, 0.12]]), np.array([[1, 1], [0, 0]])) == pytest.approx(0.3)


def test_a_known_row_is_as_likely_to_get_any_familiarity():
    known, new = np.random.default_rng(0).gamma(2, size=(2, 2000))
    assert_allclose(np.quantile(familiarity(new, np.sort(known)), [0.05, 0.5]), [0.05, 0.5], atol=0.02)
    assert familiarity(np.array([-9.0, 99.0]), np.sort(known)).tolist() == [0, 1]


def test_neighbour_graph_equals_the_plain_formula():
    features, groups = unit_rows(np.random.default_rng(0).random((40, 5))), np.arange(40) // 2
    cosines = features @ features.T * (groups[:, None] != groups)
    asked = cosines * (cosines >= np.sort(cosines, axis=1)[:, [-neighbours.NEIGHBOURS]])
    edges = np.minimum(asked, asked.T) + neighbours.ONE_SIDED * (asked + asked.T)
    expected = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    assert_allclose(neighbours.neighbour_graph(features, groups).toarray(), expected)
