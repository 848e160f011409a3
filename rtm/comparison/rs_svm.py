"""RS+SVM: RTM's kind of topics, learned without labels."""

from collections.abc import Sequence

from rtm.comparison.two_stage import TwoStageClassifier
from rtm.replicated_softmax import ReplicatedSoftmax


class ReplicatedSoftmaxSVM(TwoStageClassifier):
    """`n_components` Replicated Softmax topics per modality, learned from all rows, under a linear SVM."""

    def __init__(
        self,
        n_components: int = 40,
        *,
        modality_sizes: Sequence[int] | None = None,
        dense_modalities: Sequence[int] = (),
        units: str = "binary",
        random_state: int | None = 0,
    ) -> None:
        self.n_components = n_components
        self.modality_sizes = modality_sizes
        self.dense_modalities = dense_modalities
        self.units = units
        self.random_state = random_state

    def _features(self) -> ReplicatedSoftmax:
        return ReplicatedSoftmax(**self.get_params())
