"""Whether a confidence can be taken at its word."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.report.answers import Answer

_MOST_BINS = 10
_VIDEOS_PER_BIN = 20  # at least: the accuracy of fewer is mostly noise
_THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.99)


@dataclass(frozen=True)
class Calibration:
    confidences: list[float]  # the mean of each bin; bins hold equally many videos
    accuracies: list[float]
    error: float  # the expected calibration error: the mean gap between the two
    mean_confidence: float
    accuracy: float
    thresholds: list[tuple[float, int, float | None]]  # a confidence, how many videos reach it, and their accuracy


def calibration_of(answers: Sequence[Answer]) -> Calibration | None:
    """Of the labelled videos in `answers` that have evidence, or None if none has."""
    ranked = sorted((answer for answer in answers if answer.predicted), key=lambda answer: answer.confidence)
    if not ranked:
        return None
    confidence = np.array([answer.confidence for answer in ranked])
    right = np.array([not answer.contradicts_label for answer in ranked])
    bins = np.array_split(np.arange(len(ranked)), np.clip(len(ranked) // _VIDEOS_PER_BIN, 1, _MOST_BINS))
    reaching = {threshold: right[confidence >= threshold] for threshold in _THRESHOLDS}
    return Calibration(
        confidences=[confidence[rows].mean() for rows in bins],
        accuracies=[right[rows].mean() for rows in bins],
        error=sum(abs(confidence[rows].sum() - right[rows].sum()) for rows in bins) / len(ranked),
        mean_confidence=confidence.mean(),
        accuracy=right.mean(),
        thresholds=[(least, len(hits), hits.mean() if len(hits) else None) for least, hits in reaching.items()],
    )
