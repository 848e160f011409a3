import numpy as np
import pytest
from scipy.stats import binomtest, hypergeom
from sklearn import metrics

from pipeline.analysis.scores import accuracy_interval, chance_p_value, presence_predicts_class, score_classes
from tests.support import answered


@pytest.mark.parametrize("right", [0, 7, 29, 30])
def test_the_interval_of_independent_videos_is_wilsons(right):
    expected = binomtest(right, 30).proportion_ci(method="wilson")
    assert accuracy_interval(np.arange(30) < right, np.arange(30)) == pytest.approx(expected, abs=1e-6)


def test_videos_that_agree_within_a_group_count_as_one():
    correct = np.arange(30) < 20
    assert accuracy_interval(correct.repeat(5), np.arange(30).repeat(5)) == pytest.approx(
        accuracy_interval(correct, np.arange(30))
    )


def test_class_figures_agree_with_scikit_learn():
    labels, predicted = np.random.default_rng(0).choice(list("abc"), (2, 60), p=[0.6, 0.3, 0.1])
    scores = score_classes(answered(labels, predicted, list("abc")))
    assert scores["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(labels, predicted))
    assert scores["confusion"] == metrics.confusion_matrix(labels, predicted).tolist()
    ours = [
        [figures[name] for figures in scores["per_class"].values()] for name in ("precision", "recall", "f1", "n_test")
    ]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(labels, predicted, average=None))


def test_chance_is_judged_with_the_classes_sizes_in_mind():
    assert chance_p_value("a" * 95 + "b" * 5, ["a"] * 100) == 1
    assert chance_p_value("aaaaabbbbb", list("aaaababbbb")) == pytest.approx(hypergeom.sf(3, 10, 5, 5), abs=0.015)


def test_presence_is_flagged_only_when_it_follows_the_class():
    labels = np.arange(60) % 3
    assert presence_predicts_class(labels > 0, labels)
    assert not presence_predicts_class(np.arange(60) < 40, labels)
    assert not presence_predicts_class(np.ones(60, bool), labels)
