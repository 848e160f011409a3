"""What the estimators with a layer of topics per modality share."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rtm.contrastive import GaussianLayer
from rtm.rectified import rectified_mean
from rtm.storage import StorageMixin
from rtm.tempering import ACTIVATION_RMS, RESTING_ACTIVATION, fix_length, normalise
from rtm.validation import Array, CountsMixin, Matrix, check_counts, check_positive_integer
from rtm.word_space import WordSpace

CHUNK_ROWS = 1024


class TopicsMixin(CountsMixin, StorageMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    n_components: int
    max_iter: int
    random_state: int | np.random.RandomState | None

    @property
    def topic_modality_(self) -> Array:
        """The index of each topic's modality."""
        return np.repeat(np.arange(len(self.layers_)), len(self.layers_[0].topic_bias))

    @property
    def _n_features_out(self) -> int:
        return len(self.topic_modality_)

    def _start_fit(self, counts: Matrix) -> tuple[list[WordSpace], np.random.Generator]:
        check_positive_integer("n_components", self.n_components)
        check_positive_integer("max_iter", self.max_iter)
        self.activation_rms_, self.resting_activation_ = ACTIVATION_RMS, RESTING_ACTIVATION
        spaces = [WordSpace(*block) for block in self._blocks(counts)]
        return spaces, np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _topics(self, X: ArrayLike, *, rectified: bool) -> Array:
        """Return E[r] of every modality side by side, and 0 for a modality that a row lacks."""
        check_is_fitted(self)
        counts, chunks = check_counts(self, X, reset=False), []
        for start in range(0, counts.shape[0], CHUNK_ROWS):
            # Double precision keeps a row's result the same in any batch.
            blocks = self._blocks(counts[start : start + CHUNK_ROWS].astype(np.float64))
            topics = []
            for layer, rows in zip(self.layers_, map(normalise, blocks), strict=True):
                beta = fix_length(layer.activations(rows), self.activation_rms_)
                expected = rectified_mean(beta + self.resting_activation_) if rectified else expit(beta)
                topics.append(expected * (layer.lengths(rows) > 0)[:, None])
            chunks.append(np.hstack(topics))
        return np.vstack(chunks)

    def make_dense(self, modality: int) -> None:
        """Change a fitted modality of counts into a dense one that gives the same topics from their square roots.

        K is then the sum of the values, so b folds into W. The layer is fit for prediction alone.
        """
        if modality not in self.dense_modalities:
            weights, word_bias, topic_bias = self.layers_[modality]
            self.layers_[modality] = GaussianLayer(weights + topic_bias.astype(np.float64), word_bias, 0 * topic_bias)
            self.dense_modalities = (*self.dense_modalities, modality)
