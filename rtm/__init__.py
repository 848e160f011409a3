"""Models of bags of words and of dense features, as scikit-learn estimators.

The SVMs are in `rtm.baselines`, so that importing this package does not load numba.
"""

from rtm.lazy_rows import LazyRows
from rtm.relevance_topic_model import RelevanceTopicModel
from rtm.replicated_softmax import ReplicatedSoftmax

__all__ = ["LazyRows", "RelevanceTopicModel", "ReplicatedSoftmax"]
