import numpy as np
import pytest

from rtm import RelevanceTopicModel

CLASSES, WIDTH = 6, 40


def problem(seed, per_class):
    """Noisy rows around their classes' directions, of which the first few are labelled."""
    rng, labels = np.random.default_rng(seed), np.arange(300) % CLASSES
    directions = rng.normal(size=(CLASSES, WIDTH))
    rows = directions[labels] + 2.5 * rng.normal(size=(len(labels), WIDTH))
    return rows, labels, np.where(np.arange(100) < per_class * CLASSES, labels[:100], -1), directions


def accuracy(per_class, hint_of):
    scores = []
    for seed in range(5):
        rows, labels, given, directions = problem(seed, per_class)
        model = RelevanceTopicModel(12, dense_modalities=(0,)).fit(rows[:100], given, hint=hint_of(directions))
        scores.append(model.score(rows[100:], labels[100:]))
    return np.mean(scores)


@pytest.mark.parametrize("per_class", [1, 5])
def test_a_true_hint_helps_and_a_misleading_one_costs_nothing(per_class):
    alone = accuracy(per_class, lambda _: None)
    assert accuracy(per_class, lambda directions: (0, directions)) > alone + 0.1
    assert accuracy(per_class, lambda directions: (0, np.roll(directions, 1, axis=0))) > alone - 0.01


def test_a_hint_and_a_prior_survive_saving(tmp_path):
    rows, _, given, directions = problem(0, 2)
    rows = np.hstack([rows[:, ::-1], rows])
    model = RelevanceTopicModel(5, modality_sizes=(WIDTH, WIDTH), dense_modalities=(0, 1), modality_prior=(1, 9))
    model.fit(rows[:100], given, hint=(1, directions)).save(tmp_path / "model.h5")
    loaded = RelevanceTopicModel.load(tmp_path / "model.h5")
    expected = model.predict_proba(rows), model.familiarity(rows)
    np.testing.assert_allclose(np.column_stack(loaded.describe(rows)[2:]), np.column_stack(expected))
    assert model.modality_weights_[1] > 0.7


def test_labels_overrule_a_prior_that_trusts_clusters_which_are_not_classes():
    rng, labels = np.random.default_rng(0), np.arange(120) % 4
    rows = np.hstack(
        [np.eye(20)[kinds] + 0.2 * rng.normal(size=(120, 20)) for kinds in (labels, rng.permutation(labels))]
    )
    model = RelevanceTopicModel(8, modality_sizes=(20, 20), dense_modalities=(0, 1), modality_prior=(1, 12))
    model.fit(rows[:60], np.where(np.arange(60) < 12, labels[:60], -1))
    assert model.score(rows[60:], labels[60:]) > 0.9
