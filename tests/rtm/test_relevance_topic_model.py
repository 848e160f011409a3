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


def test_classes_that_no_plane_divides_are_told_apart():
    X = np.random.default_rng(0).normal(size=(600, 4))
    labels = X[:, 0] * X[:, 1] > 0
    assert RelevanceTopicModel(dense_modalities=(0,)).fit(X[:300], labels[:300]).score(X[300:], labels[300:]) > 0.85


def test_topics_and_then_weights_are_the_same_model_as_fit(X):
    model = RelevanceTopicModel(12).fit_topics(X[TRAIN])
    rows = model.encode(X[TRAIN])
    model.fit_weights(rows, Y[TRAIN][::-1]).fit_weights(rows, keep_labels(20))
    whole = fit(X, keep_labels(20))
    assert_allclose(np.column_stack(model.describe(X)[2:]), np.column_stack(whole.describe(X)[2:]), atol=1e-4)
    assert_allclose(model.held_out_proba_, whole.held_out_proba_, atol=1e-4)


def test_held_out_probabilities_find_a_wrong_label(X):
    labels = keep_labels(40)
    labels[5] = 0
    held_out = fit(X, labels).held_out_proba_
    assert held_out[np.arange(40), labels[:40]].argmin() == 5
    assert np.isnan(held_out[40:]).all()


def test_beside_a_mixed_bag_one_label_finds_its_kind_and_no_other(plant):
    X = plant(Y, n_words=200, length=300)
    model = RelevanceTopicModel(other_class="other").fit_topics(X)
    rows, classes = model.encode(X), ["a", "other", "unseen"]
    assert set(model.fit_weights(rows, [-1] * 400, classes=classes).predict(rows)) == {"other"}
    found = model.fit_weights(rows, ["a"] + [-1] * 399, classes=classes).predict(rows) == "a"
    assert found[Y == 0].mean() > 0.9 and not found[Y > 0].any()
    with pytest.raises(ValueError, match="not among the classes"):
        model.fit_weights(rows, ["b"] * 400, classes=classes)


def test_unlabelled_rows_help(plant):
    X = plant(Y, n_words=200, strength=0.7)
    labelled_only = RelevanceTopicModel(12).fit(X[:8], Y[:8])
    assert accuracy(fit(X, keep_labels(8)), X) > accuracy(labelled_only, X) + 0.05


def test_tight_clusters_that_are_not_classes_do_not_take_over(plant):
    clusters = np.random.default_rng(1).integers(4, size=len(Y))
    X = np.hstack([plant(Y, n_words=200, strength=0.6), plant(clusters, length=2000, strength=2, seed=1)])
    model = fit(X, keep_labels(12), modality_sizes=(200, 40))
    assert model.modality_weights_[0] > 0.6
    assert accuracy(model, X) > accuracy(fit(X[:, :200], keep_labels(12)), X[:, :200]) - 0.2


def test_a_pile_that_is_mostly_one_class_does_not_take_the_others_over(plant):
    classes = np.r_[np.arange(9) % 3, np.zeros(400, int), np.arange(60) % 3, np.arange(300) % 3]
    X = plant(classes, n_words=200, length=150, strength=0.5)
    model = RelevanceTopicModel().fit(X[:469], np.where(np.arange(469) < 9, classes[:469], -1))
    assert model.score(X[469:], classes[469:]) > 0.9


def test_a_block_that_only_recognises_the_scene_loses_its_weight(plant):
    scenes = np.arange(36) // 3
    X = np.hstack([plant(scenes % 4, n_words=200, strength=0.4), plant(scenes, n_words=200, length=999, seed=1)])
    told, untold = (RelevanceTopicModel(40, modality_sizes=(200, 200)).fit(X, scenes % 4, g) for g in (scenes, None))
    assert told.modality_weights_[1] < 0.5 < 0.6 < untold.modality_weights_[1]


def test_foreign_rows_are_unfamiliar_and_known_ones_are_not(plant):
    classes = np.arange(1600) % 8
    X, known = plant(classes, n_words=200, strength=0.6), classes < 3
    model = RelevanceTopicModel(30).fit(X[:400], np.where(known & (np.arange(1600) < 200), classes, -1)[:400])
    kept = model.familiarity(X[400:]) >= 0.05
    assert roc_auc_score(known[400:], model.score_samples(X[400:])) > 0.95
    assert kept[known[400:]].mean() > 0.9
    assert kept[~known[400:]].mean() < 0.2


def test_with_every_row_labelled_new_rows_are_as_familiar_as_held_out_ones(plant):
    classes = np.arange(1000) % 5
    X, known = plant(classes, n_words=500, length=200, strength=0.5), classes < 4
    familiarity = RelevanceTopicModel().fit(X[:100][known[:100]], classes[:100][known[:100]]).familiarity(X[100:])
    assert 0.3 < np.median(familiarity[known[100:]]) < 0.8
    assert np.mean(familiarity[~known[100:]] < 0.05) > 0.9


@pytest.mark.parametrize("as_tags", [False, True])
def test_picked_labels_without_a_counterexample_do_not_claim_the_whole_pile(plant, as_tags):
    classes = np.arange(400) % 10
    X = plant(classes, n_words=500, length=200, strength=0.4)
    model, picked = RelevanceTopicModel(other_class=2).fit_topics(X), (classes < 2) & (np.arange(400) < 60)
    labels = np.where(picked[:, None], classes[:, None] == [0, 1], -1) if as_tags else np.where(picked, classes, -1)
    found = model.fit_weights(model.encode(X), labels, classes=range(3 - as_tags), is_sample=False).predict(X)
    found = found.any(axis=1) if as_tags else found < 2
    assert found[classes < 2].mean() > 0.8 and found[classes > 1].mean() < 0.3


def test_similarity_to_the_other_class_does_not_make_a_row_familiar(X):
    labels = np.array(["a", "b", "other", "other"])[Y]
    named, mixed = (fit(X, labels[TRAIN], other_class=name).familiarity(X[TEST]) for name in (None, "other"))
    assert np.median(mixed[Y[TEST] > 1]) < 0.05 < np.median(named[Y[TEST] > 1])


def test_without_rows_to_hold_out_familiarity_is_unknown(X):
    assert np.isnan(fit(X, keep_labels(4)).familiarity(X)).all()


def test_tags_are_learned_from_partly_labelled_rows(plant):
    rng = np.random.default_rng(0)
    tags = (rng.random((600, 4)) < [0.5, 0.3, 0.2, 0.1]).astype(int)
    X = 1 + sum(tags[:, [tag]] * plant(np.zeros(600, int), strength=1.5, seed=tag) for tag in range(4))
    model = RelevanceTopicModel(12).fit(X[:300], np.where(np.arange(300)[:, None] < 150, tags[:300], -1))
    assert np.mean(model.predict(X[300:]) == tags[300:]) > 0.97
    assert_allclose(model.predict_proba(X[300:]).mean(axis=0), tags[300:].mean(axis=0), atol=0.04)
    assert model.score(X[300:], tags[300:]) == np.mean((model.predict(X[300:]) == tags[300:]).all(axis=1))
    with pytest.raises(ValueError, match="0 and 1"):
        model.fit(X, 2 * tags)


def test_renaming_classes_changes_nothing(X):
    names, labels = np.array(["z", "b", "m", "a", -1], dtype=object), keep_labels(20)
    numbered, named = fit(X, labels), fit(X, names[labels])
    assert_allclose(named.coef_, numbered.coef_[np.argsort(names[:4])], atol=1e-5)
    assert_array_equal(named.predict(X), names[numbered.predict(X)])


@pytest.mark.parametrize(("n_labels", "most", "cost"), [(12, 0.4, 0.08), (120, 0.3, 0.03)])
def test_a_noise_modality_loses_its_weight(plant, n_labels, most, cost):
    X = plant(Y, strength=0.5)
    noisy = np.hstack([X, plant(Y, strength=0, seed=1)])
    model = fit(noisy, keep_labels(n_labels), modality_sizes=(40, 40))
    assert model.modality_weights_[1] < most
    assert accuracy(model, noisy) > accuracy(fit(X, keep_labels(n_labels)), X) - cost


def test_a_missing_modality_adds_nothing(X, plant):
    X = np.hstack([X, plant(Y, seed=1), plant(Y, seed=2)])
    X[::3, 40:80] = X[TRAIN, 80:] = 0
    model = fit(X, keep_labels(20), modality_sizes=(40, 40, 40))
    scores = model.modality_scores(X)
    assert not scores[::3, 1].any()
    assert not scores[:, 2].any()
    assert accuracy(model, X) > 0.97


def test_the_absence_of_a_modality_is_no_evidence_and_the_others_speak_for_it(plant):
    X = np.hstack([plant(Y, strength=0.4), plant(Y, strength=2, seed=1)])
    X[Y == 0, 40:] = 0
    muted, model, deaf = X * (np.arange(80) < 40), fit(X, modality_sizes=(40, 40)), fit(X[:, :40])
    assert accuracy(model, muted) > accuracy(deaf, X[:, :40]) - 0.03
    assert np.mean(model.predict(muted) == 0) == pytest.approx(0.25, abs=0.05)
    assert model.predict_proba(muted).max(axis=1).mean() == pytest.approx(accuracy(model, muted), abs=0.1)


def test_a_rare_class_is_still_predicted(plant):
    labels = np.r_[np.arange(180) % 3, [3] * 4, np.arange(400) % 4]
    X = plant(labels, n_words=200, strength=0.6)
    predicted = RelevanceTopicModel(60).fit(X[:184], labels[:184]).predict(X[184:])
    assert np.mean(predicted[labels[184:] == 3] == 3) > 0.7
    assert np.mean(labels[184:][predicted == 3] == 3) > 0.9


def test_confidence_matches_accuracy(plant):
    labels = np.arange(3000) % 4
    X = plant(labels, strength=0.2)
    model = RelevanceTopicModel(12).fit(X[:400], labels[:400])
    confidence = model.predict_proba(X[400:]).max(axis=1).mean()
    assert 0.5 < confidence < 0.85
    assert confidence == pytest.approx(model.score(X[400:], labels[400:]), abs=0.06)


@pytest.mark.parametrize("seed", range(1, 4))
def test_groups_keep_copies_from_inflating_confidence(plant, seed):
    X, originals = plant(Y, n_words=200, strength=0, seed=seed), np.repeat(np.arange(40), 4)
    grouped, ungrouped = (RelevanceTopicModel().fit(X[originals], Y[originals], groups) for groups in (originals, None))
    assert grouped.held_out_proba_.max(axis=1).mean() < 0.4 < 0.9 < ungrouped.held_out_proba_.max(axis=1).mean()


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
        assert not model.modality_scores(X[[10]]).any()
        assert not model.layers_[0].weights[40:].any()

    @pytest.mark.parametrize("scale", [1e-3, 1e6])
    def test_the_unit_of_the_counts_does_not_matter(self, X, preset, scale):
        scaled = (scale * X).astype(np.float32)
        change = fit(scaled, preset=preset).predict_proba(scaled) - fit(X, preset=preset).predict_proba(X)
        assert np.abs(change).mean() < 0.002

    @pytest.mark.parametrize("count", [0.0, 3.0])
    def test_identical_rows_prune_every_weight(self, preset, count):
        X = np.full((400, 10), count)
        model = fit(X, keep_labels(40), preset=preset)
        assert_allclose(model.coef_, 0, atol=1e-3)
        assert_allclose(model.predict_proba(X), 0.25, atol=1e-2)
