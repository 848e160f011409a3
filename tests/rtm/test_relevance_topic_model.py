"""What the fitted model does on planted data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

from rtm import RelevanceTopicModel

pytestmark = pytest.mark.filterwarnings("error")

Y = np.arange(400) % 4
TRAIN, TEST = slice(0, 120), slice(120, None)


def keep_labels(count):
    return np.where(np.arange(120) < count, Y[TRAIN], -1)


def fit(X, labels=Y[TRAIN], **parameters):
    return RelevanceTopicModel(**{"n_components": 12} | parameters).fit(X[TRAIN], labels)


def accuracy(model, X):
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    return model.score(X[TEST], Y[TEST])


@pytest.fixture(scope="module")
def X(plant):
    return plant(Y)


def test_contrastive_divergence_and_the_supervised_step_each_improve_the_default(plant, monkeypatch):
    # More classes than the spectral start has axes, so that it leaves something to learn.
    labels = np.arange(2200) % 24
    sets = [plant(labels, n_words=200, length=300, strength=0.35, seed=seed) for seed in range(3)]

    def default_accuracy():
        return np.mean([RelevanceTopicModel(16).fit(X[:200], labels[:200]).score(X[200:], labels[200:]) for X in sets])

    with_both = default_accuracy()
    for step in ("rtm.pretraining.STEP", "rtm.supervised.STEP"):
        with monkeypatch.context() as patch:
            patch.setattr(step, 0.0)
            assert with_both > default_accuracy() + 0.01, step


def test_unlabelled_rows_help(plant):
    X = plant(Y, n_words=200, strength=0.55)
    labelled_only = RelevanceTopicModel(12).fit(X[:8], Y[:8])
    assert accuracy(fit(X, keep_labels(8)), X) > accuracy(labelled_only, X) + 0.05


def test_tight_clusters_that_are_not_classes_do_not_take_over_the_soft_labels(plant):
    clusters = np.random.default_rng(1).integers(4, size=len(Y))
    X = np.hstack([plant(Y, n_words=200, strength=0.6), plant(clusters, length=2000, strength=2, seed=1)])
    model = fit(X, keep_labels(12), modality_sizes=(200, 40))
    assert model.modality_weights_[0] > 0.8
    assert accuracy(model, X) > 0.9


def test_validation_rejects_soft_labels_that_assume_the_wrong_class_shares(plant, monkeypatch):
    classes = np.r_[np.arange(40) % 2, np.zeros(500, int), np.arange(200) % 2]
    X = plant(classes, strength=0.35)
    labels = np.where(np.arange(540) < 40, classes[:540], -1)
    validated = RelevanceTopicModel(80).fit(X[:540], labels)
    monkeypatch.setattr("rtm.presets.SOFT_LABEL_CREDIT", np.inf)
    forced = RelevanceTopicModel(80).fit(X[:540], labels)
    assert validated.score(X[540:], classes[540:]) > forced.score(X[540:], classes[540:]) + 0.1


def test_renaming_classes_changes_nothing(X):
    names, labels = np.array(["z", "b", "m", "a", -1], dtype=object), keep_labels(20)
    numbered, named = fit(X, labels), fit(X, names[labels])
    assert_array_equal(named.coef_, numbered.coef_[np.argsort(names[:4])])
    assert_array_equal(named.predict(X), names[numbered.predict(X)])


@pytest.mark.parametrize("n_labels", [12, 120])
def test_a_noise_modality_is_switched_off(X, plant, n_labels):
    noisy = np.hstack([X, plant(Y, strength=0, seed=1)])
    model = fit(noisy, keep_labels(n_labels), modality_sizes=(40, 40))
    assert model.modality_weights_[1] < 0.01
    assert model.relevance_[:, model.topic_modality_ == 1].max() < 0.01 * model.relevance_.max()
    assert accuracy(model, noisy) > 0.97


def test_a_missing_modality_adds_nothing(X, plant):
    X = np.hstack([X, plant(Y, seed=1), plant(Y, seed=2)])
    X[::3, 40:80] = X[TRAIN, 80:] = 0
    model = fit(X, keep_labels(20), modality_sizes=(40, 40, 40))
    scores = model.modality_scores(X)
    assert not scores[::3, 1].any()
    assert not scores[:, 2].any()
    assert accuracy(model, X) > 0.97


def test_confidence_matches_accuracy(plant):
    labels = np.arange(3000) % 4
    X = plant(labels, strength=0.2)
    model = RelevanceTopicModel(12).fit(X[:400], labels[:400])
    confidence = model.predict_proba(X[400:]).max(axis=1).mean()
    assert 0.5 < confidence < 0.85
    assert confidence == pytest.approx(model.score(X[400:], labels[400:]), abs=0.05)


def test_groups_keep_copies_from_inflating_confidence(plant):
    X, originals = plant(Y, n_words=200, strength=0), np.repeat(np.arange(40), 4)
    grouped, ungrouped = (
        RelevanceTopicModel(40).fit(X[originals], Y[originals], groups) for groups in (originals, None)
    )
    assert grouped.predict_proba(X[TEST]).max(axis=1).mean() < 0.4 < ungrouped.predict_proba(X[TEST]).max(axis=1).mean()


def test_the_bound_rises_until_it_settles(X):
    model = fit(X, tol=1e-7)
    assert model.n_iter_ > 2
    assert np.all(np.diff(model.bound_history_) > 0)


def test_the_paper_preset_trains_and_prunes(X):
    paper, default = fit(X, preset="paper"), fit(X)
    assert accuracy(paper, X) > 0.95
    assert np.median(paper.relevance_ / paper.relevance_.max()) < np.median(
        default.relevance_ / default.relevance_.max()
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
class TestEdgeCases:
    def test_one_label_per_class(self, X, preset):
        assert accuracy(fit(X, keep_labels(4), preset=preset), X) > 0.8

    def test_more_topics_than_rows(self, X, preset):
        assert accuracy(RelevanceTopicModel(50, preset=preset).fit(X[:8], Y[:8]), X) > 0.8

    def test_two_classes_at_fifty_to_one(self, plant, preset):
        labels = np.r_[np.zeros(200, int), np.ones(4, int), np.arange(100) % 2]
        X = plant(labels)
        model = RelevanceTopicModel(80, preset=preset).fit(X[:204], labels[:204])
        assert roc_auc_score(labels[204:], model.predict_proba(X[204:])[:, 1]) > 0.99
        assert set(model.predict(X[204:])) == {0, 1}

    def test_empty_rows_and_unused_words(self, X, preset):
        X = np.hstack([X, np.zeros((len(X), 10))])
        X[10:120:9] = 0
        model = fit(X, keep_labels(40), preset=preset)
        assert accuracy(model, X) > 0.95
        assert_allclose(model.predict_proba(X[[10]]), 0.25)
        assert not model.layers_[0].weights[40:].any()

    @pytest.mark.parametrize("scale", [1e-3, 1e6])
    def test_the_unit_of_the_counts_does_not_matter(self, X, preset, scale):
        scaled = (scale * X).astype(np.float32)
        assert_allclose(
            fit(scaled, preset=preset).predict_proba(scaled), fit(X, preset=preset).predict_proba(X), atol=0.02
        )

    @pytest.mark.parametrize("count", [0.0, 3.0])
    def test_identical_rows_prune_every_weight(self, preset, count):
        X = np.full((400, 10), count)
        model = fit(X, keep_labels(40), preset=preset)
        assert_allclose(model.coef_, 0, atol=1e-3)
        assert_allclose(model.predict_proba(X), 0.25, atol=1e-2)
