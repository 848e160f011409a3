import subprocess
import sys

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from rtm import RelevanceTopicModel, ReplicatedSoftmax
from rtm.baselines import Chi2SVM, HellingerSVM

Y = np.arange(60) % 3
SIZES = (25, 15)


def exemptions(estimator):
    reasons = {}
    if is_classifier(estimator):
        reasons["check_classifiers_classes"] = "It uses -1 as a class, which here marks an unlabelled row."
    if hasattr(estimator, "predict_proba"):
        reasons["check_decision_proba_consistency"] = "It feeds negative counts, despite the positive_only tag."
    return reasons


@parametrize_with_checks(
    [RelevanceTopicModel(4), ReplicatedSoftmax(4), ReplicatedSoftmax(4, units="rectified"), HellingerSVM(), Chi2SVM()],
    expected_failed_checks=exemptions,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def X(plant):
    return plant(Y)


@pytest.fixture(scope="module")
def model(X):
    return RelevanceTopicModel(8, modality_sizes=SIZES).fit(X, np.array(["a", "é", "\udcff"])[Y])


def test_works_in_a_pipeline_under_grid_search(X):
    pipeline = make_pipeline(VarianceThreshold(), RelevanceTopicModel())
    search = GridSearchCV(pipeline, {"relevancetopicmodel__n_components": [1, 8]}, cv=2).fit(X, Y)
    assert search.best_params_ == {"relevancetopicmodel__n_components": 8}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("units", ["binary", "rectified"])
def test_replicated_softmax_topics_separate_the_classes(X, units):
    topics = ReplicatedSoftmax(6, modality_sizes=SIZES, units=units)
    assert make_pipeline(topics, LogisticRegression()).fit(X[:30], Y[:30]).score(X[30:], Y[30:]) > 0.9
    assert (topics.transform(X).max() <= 1) == (units == "binary")


def test_scores_are_the_topics_and_the_curved_features_times_their_weights(model, X):
    assert_array_equal(model.topic_modality_, [0] * 8 + [1] * 8)
    assert model.relevance_.shape == model.coef_.shape == (3, 16)
    linear, curved = model.transform(X) @ model.coef_.T, model.encode(X).curved @ model.curved_coef_.T
    assert_allclose(model.decision_function(X), linear + curved + model.intercept_, atol=1e-5)
    assert_allclose(model.modality_scores(X).sum(axis=1), linear + curved, atol=1e-5)


def test_two_classes_give_the_log_odds(X):
    fitted = RelevanceTopicModel(8).fit(X, Y == 0)
    probabilities = fitted.predict_proba(X)
    assert_allclose(fitted.decision_function(X), np.log(probabilities[:, 1] / probabilities[:, 0]))


def test_sparse_counts_give_the_same_model(model, X):
    refitted = clone(model).fit(sparse.csr_matrix(X), Y)
    assert_allclose(refitted.predict_proba(sparse.csr_matrix(X)), model.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("container", [list, lambda labels: np.array(labels, dtype=object)])
def test_string_labels_may_be_mixed_with_unlabelled_rows(X, container):
    names = ["cat", "dog", "eel"]
    fitted = RelevanceTopicModel(8).fit(X, container(names * 2 + [-1] * 54))
    assert fitted.classes_.tolist() == names
    assert fitted.predict(X[6:9]).tolist() == names


def test_warns_when_the_bound_has_not_settled(X):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        assert not RelevanceTopicModel(8, max_iter=2, tol=0).fit(X, Y).converged_


def test_a_loaded_model_equals_the_saved_one(model, X, tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        model.save(file.create_group("inner"))
        loaded = RelevanceTopicModel.load(file["inner"])
    assert_equal(vars(loaded) | {"held_out_proba_": model.held_out_proba_}, vars(model))
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_a_loaded_replicated_softmax_gives_the_same_topics(X, tmp_path):
    fitted = ReplicatedSoftmax(5, units="rectified", random_state=np.random.RandomState(0)).fit(X)
    fitted.save(tmp_path / "topics.h5")
    assert_array_equal(ReplicatedSoftmax.load(tmp_path / "topics.h5").transform(X), fitted.transform(X))


def test_the_seed_decides_every_byte(X, tmp_path):
    paths = [tmp_path / name for name in "ab"]
    for path in paths:
        RelevanceTopicModel(8).fit(X, Y).save(path)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert not np.array_equal(
        RelevanceTopicModel(8, random_state=1).fit(X, Y).coef_, RelevanceTopicModel.load(paths[0]).coef_
    )


def test_refuses_another_estimator_or_format(model, tmp_path):
    model.save(path := tmp_path / "model.h5")
    with pytest.raises(ValueError, match="does not hold a saved ReplicatedSoftmax"):
        ReplicatedSoftmax.load(path)
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="format version 99"):
        RelevanceTopicModel.load(path)


@pytest.mark.parametrize(("value", "message"), [(-1, "Negative values"), (np.nan, "NaN"), (np.inf, "infinity")])
def test_bad_counts_get_a_clear_error(model, X, value, message):
    bad = X.copy()
    bad[3, 4] = value
    with pytest.raises(ValueError, match=message):
        clone(model).fit(bad, Y)
    with pytest.raises(ValueError, match=message):
        model.predict(bad)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_components", 0), ("modality_sizes", (25, 5)), ("modality_sizes", (41, -1)), ("preset", "x"), ("tol", -1)],
)
def test_bad_settings_are_named(X, name, value):
    with pytest.raises(ValueError, match=name):
        RelevanceTopicModel(**{name: value}).fit(X, Y)


def test_needs_labels_of_two_classes(X):
    with pytest.raises(ValueError, match="more than one class"):
        RelevanceTopicModel().fit(X, np.where(Y == 0, 0, -1))


def test_importing_does_not_load_numba():
    code = "import sys, rtm; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
