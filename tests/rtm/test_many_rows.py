import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rtm import LazyRows, RelevanceTopicModel
from rtm.baselines import HellingerSVM

pytestmark = pytest.mark.slow

Y = np.arange(900) % 3


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    for name, size in {"VALUES_HELD": 0, "LEAST_ROWS_HELD": 100, "BATCH_ROWS": 64}.items():
        monkeypatch.setattr(f"rtm.lazy_rows.{name}", size)


def recording(X, reads, **more):
    return LazyRows(X.shape, lambda rows: reads.append(rows) or X[rows], **more)


def test_a_file_is_fitted_a_batch_at_a_time_to_the_model_that_its_rows_give_in_memory(plant, tmp_path):
    X, reads, models = plant(Y), [], [RelevanceTopicModel(6) for _ in range(2)]
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        models[0].fit(recording(file.create_dataset("rows", data=X[:600]), reads), Y[:600])
    assert max(map(len, reads)) == 100
    assert_allclose(models[0].predict_proba(X), models[1].fit(X[:600], Y[:600]).predict_proba(X))
    assert models[0].score(X[600:], Y[600:]) > 0.9


def test_of_a_large_pile_every_label_is_read_in_stored_order_and_only_some_other_rows(plant):
    X, reads, positions = plant(Y), [], np.arange(900)[::-1]
    model = RelevanceTopicModel(6).fit(recording(X, reads, positions=positions), np.where(np.arange(900) < 30, Y, -1))
    streamed = np.concatenate(reads[-2:])
    assert {*range(30)} <= {*streamed} and (np.diff(positions[streamed]) > 0).all()
    assert len(np.unique(np.concatenate(reads))) < 200
    assert model.score(X, Y) > 0.9


def test_sparse_rows_that_fit_in_memory_are_all_held(plant, monkeypatch):
    X, models = np.pad(plant(Y), ((0, 0), (0, 2000))), [RelevanceTopicModel(6) for _ in range(2)]
    monkeypatch.setattr("rtm.lazy_rows.VALUES_HELD", X.size)
    models[0].fit(X, Y)
    monkeypatch.setattr("rtm.lazy_rows.VALUES_HELD", X.size // 10)
    models[1].fit(LazyRows(X.shape, X.__getitem__, np.arange(900)[::-1]), Y)
    assert_allclose(*(model.predict_proba(X) for model in models), atol=1e-4)


def test_a_bad_value_outside_the_sample_is_refused(plant):
    X = plant(Y).astype(float)
    X[-1, 0] = -1
    with pytest.raises(ValueError, match="Negative values"):
        RelevanceTopicModel(6).fit(LazyRows(X.shape, X.__getitem__), Y)


@pytest.mark.parametrize(("width", "strength"), [(100, 0.28), (400, 0.3)])
def test_with_many_labels_signs_in_weak_directions_are_found_as_well_as_by_an_svm(monkeypatch, width, strength):
    monkeypatch.setattr("rtm.lazy_rows.LEAST_ROWS_HELD", 500)
    rng, labels = np.random.default_rng(0), np.arange(2500) % 8
    distractions = rng.normal(size=(2500, width)) * (width / np.arange(1, width + 1)) ** 0.8
    X = distractions + strength * rng.normal(size=(8, width))[labels]
    models = RelevanceTopicModel(dense_modalities=(0,)), HellingerSVM(dense_modalities=(0,))
    rtm, svm = (model.fit(X[:1500], labels[:1500]).score(X[1500:], labels[1500:]) for model in models)
    assert rtm > svm - 0.02 > 0.4
    assert np.mean(models[0].familiarity(X[1500:]) < 0.05) < 0.08
