"""Predictions one row at a time, as templates want them."""

from typing import NamedTuple

from pipeline.collection.video import Video
from pipeline.prediction import Predictions


class Answer(NamedTuple):
    video: Video
    predicted: str  # empty without evidence
    confidence: float

    @property
    def contradicts_label(self) -> bool:
        return bool(self.predicted and self.video.label) and self.predicted != self.video.label


def answers_of(predictions: Predictions) -> list[Answer]:
    return list(map(Answer, predictions.videos, predictions.predicted, predictions.confidence.tolist()))
