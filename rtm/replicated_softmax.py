"""The Replicated Softmax as a scikit-learn transformer, and what every estimator with such topics shares."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rtm.layers import BINARY, RECTIFIED, RESTING_ACTIVATION, rectified_mean
from rtm.pretraining import contrastive_step, paired_weights, start_layer
from rtm.row_space import ACTIVATION_RMS, RowSpace, fix_length, in_fastest_format, normalise, unit_factors
from rtm.storage import StorageMixin
from rtm.validation import Array, BlocksMixin, Matrix, check_choice, check_positive_integer

CHUNK_ROWS = 1024
UNITS = {"binary": BINARY, "rectified": RECTIFIED}


class TopicsMixin(BlocksMixin, StorageMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A row is brought to the length that gives its activations `activation_rms_`, or if that is 0, to xᵀDx = 1."""

    n_components: Any
    max_iter: int
    random_state: int | np.random.RandomState | None
    _frequencies: Array
    _metric: Array

    @property
    def topic_modality_(self) -> Array:
        """The index of each topic's modality."""
        return np.repeat(np.arange(len(self.layers_)), len(self.layers_[0].topic_bias))

    @property
    def _n_features_out(self) -> int:
        return len(self.topic_modality_)

    def _start_fit(self) -> np.random.Generator:
        if self.n_components is not None:
            check_positive_integer("n_components", self.n_components)
        check_positive_integer("max_iter", self.max_iter)
        self.activation_rms_, self.resting_activation_ = ACTIVATION_RMS, RESTING_ACTIVATION
        return self._generator()

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _topics(self, X: ArrayLike, *, rectified: bool) -> Array:
        """Return E[r] of every modality side by side, and 0 for a modality that a row lacks."""
        check_is_fitted(self)
        counts = self._check_rows(X, reset=False)
        chunks = (counts[start : start + CHUNK_ROWS] for start in range(0, counts.shape[0], CHUNK_ROWS))
        return np.vstack([self._checked_topics(chunk, rectified=rectified) for chunk in chunks])

    def _checked_topics(self, counts: Matrix, *, rectified: bool) -> Array:
        # Double precision keeps a row's result the same in any batch.
        blocks, topics, start = self._blocks(in_fastest_format(counts).astype(np.float64)), [], 0
        for layer, rows in zip(self.layers_, map(normalise, blocks), strict=True):
            lengths, words = layer.bias_lengths(rows), slice(start, start := start + len(layer.weights))
            beta = layer.activations(rows, lengths)
            if self.activation_rms_:
                beta = fix_length(beta, self.activation_rms_)
            else:
                beta *= unit_factors(rows, lengths, self._frequencies[words], self._metric[words])[:, None]
            expected = rectified_mean(beta + self.resting_activation_) if rectified else expit(beta)
            topics.append(expected * (lengths > 0)[:, None])
        return np.hstack(topics)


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
        rng, self.layers_ = self._start_fit(), []
        for block in self._blocks(self._check_rows(X, reset=True)):
            space = RowSpace(*block)
            layer = start_layer(space, paired_weights(space, self.n_components, rng), units, rng)
            for step in range(self.max_iter):
                layer = contrastive_step(space, layer, units, rng, damping=1 - step / self.max_iter)
            self.layers_.append(layer)
        self.n_iter_ = self.max_iter
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return each row's expected topics, which are 0 in a modality that it lacks."""
        return self._topics(X, rectified=self.units == "rectified")
