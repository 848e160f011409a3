"""Models of bag-of-words counts, as scikit-learn estimators."""

from rtm.relevance_topic_model import RelevanceTopicModel

__all__ = ["RelevanceTopicModel"]
