"""The Relevance Topic Model's classifier on rectified spectral topics."""

import json
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Self

import h5py
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from rtm.rectified import rectified_mean
from rtm.validation import UNLABELLED, Array, CountsMixin, Matrix, check_counts, check_labels, modality_slices
from rtm.weight_posterior import WeightCovariance

FORMAT_VERSION = 0
TOPIC_NORM = 30.0
STORED = ("centres_", "components_", "topic_modality_", "coef_", "relevance_", "modality_weights_", "bound_history_")


class RelevanceTopicModel(CountsMixin, ClassifierMixin, BaseEstimator):
    """Rectified topics per modality under one Bayesian softmax classifier. Rows with y == -1 are unlabelled."""

    def __init__(
        self,
        n_components: int = 180,
        *,
        modality_sizes: Sequence[int] | None = None,
        preset: str = "default",
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.preset = preset
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        counts = check_counts(self, X, reset=True)
        self.classes_, labels = check_labels(y, counts)
        modalities = modality_slices(self.modality_sizes, counts.shape[1])
        self.topic_modality_ = np.repeat(np.arange(len(modalities)), self.n_components)
        self.modality_weights_ = np.full(len(modalities), 1 / len(modalities))
        self.centres_ = np.zeros(counts.shape[1])
        self.components_ = np.zeros((counts.shape[1], self.n_components))
        for words in modalities:
            roots = _roots(counts[:, words])
            self.centres_[words] = roots.sum(axis=0) / max(roots.any(axis=1).sum(), 1)
            centred = (roots - self.centres_[words]) * roots.any(axis=1, keepdims=True)
            axes = randomized_svd(centred, self.n_components // 2, n_iter=2, random_state=self.random_state)[2]
            self.components_[words, : 2 * len(axes)] = np.vstack([axes, -axes]).T
        topics, targets = self.transform(X)[labels != UNLABELLED], np.eye(len(self.classes_))[labels[labels >= 0]]
        precisions = np.full((len(self.classes_), topics.shape[1]), TOPIC_NORM**2 / 30)
        covariance = WeightCovariance(topics.T @ topics, precisions)
        self.coef_, self.relevance_, history = np.zeros_like(precisions), 1 / precisions, []
        for _ in range(60):
            residuals = targets - softmax(topics @ self.coef_.T, axis=1)
            self.coef_ += covariance.dot(residuals.T @ topics - precisions * self.coef_)
            fit = (targets * log_softmax(topics @ self.coef_.T, axis=1)).sum()
            history.append(fit - 0.5 * (precisions * self.coef_**2).sum())
        self.bound_history_ = np.array(history)
        return self

    def transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        counts, topics = check_counts(self, X, reset=False), []
        for words in modality_slices(self.modality_sizes, counts.shape[1]):
            roots = _roots(counts[:, words])
            beta = TOPIC_NORM * normalize((roots - self.centres_[words]) @ self.components_[words])
            topics.append(rectified_mean(beta) * roots.any(axis=1, keepdims=True))
        return np.hstack(topics)

    def modality_scores(self, X: ArrayLike) -> Array:
        topics = self.transform(X)
        owned = [self.topic_modality_ == modality for modality in range(len(self.modality_weights_))]
        return np.stack([topics[:, own] @ self.coef_[:, own].T for own in owned], axis=1)

    def decision_function(self, X: ArrayLike) -> Array:
        scores = self.modality_scores(X).sum(axis=1)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict_proba(self, X: ArrayLike) -> Array:
        return softmax(self.modality_scores(X).sum(axis=1), axis=1)

    def predict(self, X: ArrayLike) -> Array:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, target: str | Path | h5py.Group) -> None:
        with nullcontext(target) if isinstance(target, h5py.Group) else h5py.File(target, "w") as group:
            group.attrs.update(format_version=FORMAT_VERSION, parameters=json.dumps(self.get_params()))
            group.attrs["classes"] = json.dumps(self.classes_.tolist())
            for name in STORED:
                group[name] = getattr(self, name)

    @classmethod
    def load(cls, source: str | Path | h5py.Group) -> Self:
        with nullcontext(source) if isinstance(source, h5py.Group) else h5py.File(source) as group:
            model = cls(**json.loads(group.attrs["parameters"]))
            model.classes_ = np.array(json.loads(group.attrs["classes"]))
            for name in STORED:
                setattr(model, name, group[name][()])
        model.n_features_in_ = len(model.centres_)
        return model


def _roots(counts: Matrix) -> Array:
    return np.sqrt(normalize(counts.toarray() if sparse.issparse(counts) else counts, "l1"))
