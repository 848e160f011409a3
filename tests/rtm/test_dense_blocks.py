from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from rtm import RelevanceTopicModel
from rtm.baselines import Chi2SVM, HellingerSVM
from rtm.comparison import LDASVM, SLAS, AttributeSVMs, Direct, GenerativeClassRBM, MedLDA, ReplicatedSoftmaxSVM, Tuned
from rtm.comparison.tuning import fit_with
from rtm.migrations import make_dense

Y = np.arange(90) % 3
LAYOUT = {"modality_sizes": (10, 16), "dense_modalities": (1,)}


@pytest.fixture(scope="module")
def X():
    """The counts say nothing, and the first two classes differ only in sign."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(2, 16))[[0, 0, 1]] * [[1], [-1], [1]]
    return np.hstack([rng.poisson(1, size=(90, 10)), centres[Y] + 0.5 * rng.normal(size=(90, 16))])


@pytest.fixture(scope="module")
def model(X):
    return RelevanceTopicModel(8, **LAYOUT).fit(X, Y)


@pytest.mark.parametrize(
    "estimator",
    [
        RelevanceTopicModel(8, **LAYOUT),
        RelevanceTopicModel(8, preset="paper", **LAYOUT),
        *(kind(**LAYOUT) for kind in (HellingerSVM, Chi2SVM, AttributeSVMs, SLAS)),
        *(kind(6, **LAYOUT) for kind in (LDASVM, MedLDA, GenerativeClassRBM, ReplicatedSoftmaxSVM)),
        Tuned(Direct(**LAYOUT), {"smoothness": (1, 3)}),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_classifier_learns_from_signed_values_and_scores_only_labelled_rows(estimator, X):
    train, labels = X[:45].copy(), np.where(np.arange(45) < 30, Y[:45], -1)
    train[0, 10:] = 0
    fitted = fit_with(estimator, sparse.csr_array(train), labels, attributes=np.eye(3)[Y[:45]])
    assert fitted.score(X[45:], labels) == np.mean(fitted.predict(X[45:75]) == Y[45:75]) > 0.9


def test_only_the_direction_of_a_dense_block_matters(model, X):
    scaled = X.copy()
    scaled[:, 10:] *= np.geomspace(1e-4, 1e4, len(X))[:, None]
    assert_allclose(clone(model).fit(scaled, Y).predict_proba(scaled), model.predict_proba(X), atol=1e-3)


def test_a_block_of_zeros_adds_nothing_to_the_scores(model, X):
    assert_array_equal(model.modality_scores(X * (np.arange(26) < 10))[:, 1], 0)


def test_counts_beside_a_dense_block_still_may_not_be_negative(model, X):
    with pytest.raises(ValueError, match="Negative values"):
        model.predict(-X)


@pytest.mark.parametrize("indices", [(2,), (-1,), ("pretrained",)])
def test_dense_modalities_must_exist(X, indices):
    with pytest.raises(ValueError, match="dense_modalities"):
        RelevanceTopicModel(modality_sizes=(10, 16), dense_modalities=indices).fit(X, Y)


def test_a_saved_model_keeps_its_layers_and_constants(model, X, tmp_path):
    model.save(path := tmp_path / "model.h5")
    assert_array_equal(RelevanceTopicModel.load(path).transform(X), model.transform(X))
    with h5py.File(path, "r+") as file:
        file["activation_rms_"][()], file["resting_activation_"][()] = 2.0, 100.0
    beta = RelevanceTopicModel.load(path).transform(X) - 100
    assert_allclose(np.mean(beta**2, axis=1), 4)


def test_a_modality_of_format_1_can_be_made_dense_over_the_roots_of_its_counts(tmp_path):
    with h5py.File(Path(__file__).parents[1] / "fixtures/format1/model.h5") as file:
        model = RelevanceTopicModel.load(file["classifier"])
    assert (model.activation_rms_, model.resting_activation_) == (5, 5)
    counts = np.random.default_rng(0).poisson(0.5, size=(6, model.n_features_in_)).astype(float)
    counts[0, : model.modality_sizes[0]] = 0
    expected = model.predict_proba(counts)
    make_dense(model, 0)
    model.save(tmp_path / "model.h5")
    counts[:, : model.modality_sizes[0]] **= 0.5
    assert_allclose(RelevanceTopicModel.load(tmp_path / "model.h5").predict_proba(counts), expected, atol=1e-12)
