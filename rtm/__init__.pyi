from .lazy_rows import LazyRows as LazyRows
from .relevance_topic_model import Encoded as Encoded
from .relevance_topic_model import RelevanceTopicModel as RelevanceTopicModel
from .replicated_softmax import ReplicatedSoftmax as ReplicatedSoftmax
