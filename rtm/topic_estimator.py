"""What the estimators with a layer of topics per modality share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from rtm.contrastive import Units
from rtm.storage import StorageMixin
from rtm.tempering import expected_topics
from rtm.validation import Array, CountsMixin, Matrix, check_counts, check_positive_integer, modality_slices
from rtm.word_space import WordSpace


class TopicsMixin(CountsMixin, StorageMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    n_components: int
    modality_sizes: Sequence[int] | None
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
        spaces = [WordSpace(counts[:, words]) for words in modality_slices(self.modality_sizes, counts.shape[1])]
        return spaces, np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

    def _topics(self, X: ArrayLike, units: Units) -> Array:
        check_is_fitted(self)
        return expected_topics(check_counts(self, X, reset=False), self.layers_, units)
