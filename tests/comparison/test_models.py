from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit, logsumexp
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from rtm.comparison import LDASVM, SLAS, AttributeSVMs, Direct, GenerativeClassRBM, MedLDA, ReplicatedSoftmaxSVM, Tuned
from rtm.comparison.tuning import fit_with

SIZES = (20, 12)
CLASSES = np.array(["cat", "dog", "eel"])


def planted(n_rows, seed):
    """Each of 4 attributes brings its own words. A class has one attribute for sure, and the last at random."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 3
    attributes = np.column_stack([np.eye(3, dtype=int)[labels], rng.integers(2, size=n_rows)])
    counts = rng.poisson(0.5 + 8 * attributes[:, np.arange(sum(SIZES)) % 4])
    return counts.astype(float), CLASSES[labels], attributes


@pytest.mark.parametrize(
    "model",
    [
        *(kind(6, modality_sizes=SIZES) for kind in (LDASVM, MedLDA, GenerativeClassRBM, ReplicatedSoftmaxSVM)),
        Direct(),
        AttributeSVMs(SIZES),
        SLAS(),
        Tuned(Direct(), {"smoothness": (1, 3)}),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("n_labelled", [3, 24])
def test_every_model_learns_from_sparse_partly_labelled_counts(model, n_labelled):
    counts, labels, attributes = planted(36, seed=0)
    counts[5, SIZES[0] :] = 0
    labels = [*labels[:n_labelled], *[-1] * (36 - n_labelled)]
    fitted = fit_with(clone(model), sparse.csr_array(counts), labels, attributes=attributes)
    assert_array_equal(fitted.classes_, CLASSES)
    assert fitted.score(*planted(60, seed=1)[:2]) > (0.9 if n_labelled > 3 else 0.5)


def test_attribute_svms_recognise_each_attribute_in_new_videos():
    counts, labels, attributes = planted(36, seed=0)
    model = AttributeSVMs(SIZES).fit(counts, labels, attributes=np.column_stack([attributes, np.ones(36)]))
    new_counts, _, new_attributes = planted(60, seed=1)
    scores = model.features_.transform(new_counts)
    assert_array_equal(scores[:, :4] > 0, new_attributes)
    assert_array_equal(scores[:, 4], 0)


def test_slas_gives_each_attributes_words_to_its_own_topic():
    rng = np.random.default_rng(0)
    attributes = rng.integers(2, size=(80, 4))
    counts = rng.poisson(0.1 + 20 * attributes.repeat(5, axis=1))
    topics = SLAS().fit(counts, np.arange(80) % 2, attributes=attributes).features_.topics_
    assert topics.shape == (20, 4 + 2 + 2)
    assert topics[:, :4].reshape(4, 5, 4).sum(axis=1).diagonal().min() > 0.9


@pytest.mark.parametrize("model", [AttributeSVMs(), SLAS()], ids=["SVM-UD", "SLAS"])
def test_attribute_models_need_a_row_of_flags_per_video(model):
    counts, labels, attributes = planted(12, seed=0)
    for wrong, cause in (None, "shape"), (attributes[1:], "shape"), (2 * attributes, "0 or 1"):
        with pytest.raises(ValueError, match=cause):
            model.fit(counts, labels, attributes=wrong)


def test_class_rbm_free_energies_equal_a_sum_over_all_states_of_the_topics():
    counts, labels, _ = planted(12, seed=0)
    model = GenerativeClassRBM(4).fit(counts, labels)
    beta, states = logit(model.transform(counts)), np.array(list(product((0, 1), repeat=4)))
    expected = -model.label_bias_ - logsumexp((beta[:, None] + model.label_weights_) @ states.T, axis=2)
    energies = model.free_energies(counts)
    assert_allclose(energies - energies[:, :1], expected - expected[:, :1], atol=1e-5)


def test_a_loaded_class_rbm_predicts_as_the_saved_one(tmp_path):
    counts, labels, _ = planted(12, seed=0)
    model = GenerativeClassRBM(4).fit(counts, labels)
    model.save(tmp_path / "model.h5")
    assert_array_equal(GenerativeClassRBM.load(tmp_path / "model.h5").predict(counts), model.predict(counts))


def test_direct_turns_to_an_svm_above_ten_labels_per_class():
    assert isinstance(Direct().fit(*planted(30, seed=0)[:2]).classifier_, KNeighborsClassifier)
    assert isinstance(Direct().fit(*planted(33, seed=0)[:2]).classifier_, SVC)


class OneColumn(BaseEstimator):
    """Predictor as the training row that is nearest in one column."""

    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.n_unlabelled_ = np.sum(y == -1)
        self.neighbours_ = KNeighborsClassifier(1).fit(X[y >= 0][:, [self.column]], y[y >= 0])
        return self

    def predict(self, X):
        return self.neighbours_.predict(X[:, [self.column]])


def test_tuning_is_not_fooled_by_a_setting_that_only_recognises_groups():
    groups = np.arange(72) // 6
    labels = np.where(np.arange(72) % 6, groups % 2, -1)
    rows = np.column_stack([groups, groups % 2 + np.random.default_rng(0).normal(0, 0.4, 72)])
    model = Tuned(OneColumn(), {"column": (0, 1)})
    assert model.fit(rows, labels).best_params_ == {"column": 0}
    assert model.fit(rows, labels, groups).best_params_ == {"column": 1}
    assert model.estimator_.n_unlabelled_ == 12
