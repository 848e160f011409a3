"""The Replicated Softmax as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from rtm.contrastive import BINARY
from rtm.pretraining import contrastive_step, start_layer
from rtm.tempering import RAISED_RECTIFIED
from rtm.topic_estimator import TopicsMixin
from rtm.validation import Array, check_choice, check_counts

UNITS = {"binary": BINARY, "rectified": RAISED_RECTIFIED}


class ReplicatedSoftmax(TopicsMixin, BaseEstimator):
    """Unsupervised topics for each modality of a bag of words, learned by contrastive divergence.

    Args:
        n_components: topics per modality.
        modality_sizes: the width of each modality, in column order. None means one modality.
        dense_modalities: the indices of those that hold signed real values in place of counts.
        units: "binary" or "rectified" topics.
        max_iter: steps of contrastive divergence after the spectral start.
        random_state: the seed.

    Attributes:
        layers_: W, a and b of each modality.
        topic_modality_: the index of each topic's modality.
    """

    _stored_attributes = ("n_iter_",)

    def __init__(
        self,
        n_components: int = 180,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        units: str = "binary",
        max_iter: int = 10,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.units = units
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn topics from dense or sparse counts, (rows, words)."""
        units = check_choice("units", self.units, UNITS)
        spaces, rng = self._start_fit(check_counts(self, X, reset=True))
        self.layers_ = []
        for space in spaces:
            layer = start_layer(space, self.n_components, units, rng)
            for step in range(self.max_iter):
                layer = contrastive_step(space, layer, units, rng, damping=1 - step / self.max_iter)
            self.layers_.append(layer)
        self.n_iter_ = self.max_iter
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each row's expected topics, which are 0 in a modality that it lacks."""
        return self._topics(X, rectified=self.units == "rectified")
