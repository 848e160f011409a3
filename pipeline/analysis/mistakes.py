"""Where a model goes wrong: its confusion matrix, its most confident mistakes, and its calibration."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.formats.predictions import NO_EVIDENCE, Prediction

_MOST_CLASSES = 30
_MOST_MISTAKES = 12
_MOST_BINS = 10
_VIDEOS_PER_BIN = 20  # at least: the accuracy of fewer is mostly noise
_THRESHOLDS = (0.0, 0.5, 0.7, 0.9, 0.99)


@dataclass(frozen=True)
class Confusion:
    labels: Sequence[str]
    columns: Sequence[str]  # the labels, and then a column for the classes left out and one for no answer, if needed
    cells: list[list[int]]  # a row sums to its class's test videos


def confusion_of(metrics: dict[str, Any]) -> Confusion:
    """With too many classes to read, of those that take part in the most mistakes."""
    classes, matrix = metrics["classes"], np.array(metrics["confusion"])
    tested = np.array([metrics["per_class"][name]["n_test"] for name in classes])
    mistakes = tested + matrix.sum(axis=0) - 2 * matrix.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    labels, cells, answered = [classes[c] for c in shown], matrix[np.ix_(shown, shown)], matrix[shown].sum(axis=1)
    rest = {"another class": answered - cells.sum(axis=1), NO_EVIDENCE: tested[shown] - answered}
    rest = {name: column for name, column in rest.items() if column.any()}
    return Confusion(labels, [*labels, *rest], np.column_stack([cells, *rest.values()]).tolist())


def confident_mistakes(answers: Iterable[Prediction]) -> list[Prediction]:
    wrong = [answer for answer in answers if answer.contradicts_label]
    return sorted(wrong, key=lambda answer: -answer.confidence)[:_MOST_MISTAKES]


@dataclass(frozen=True)
class Calibration:
    confidences: list[float]  # the mean of each bin; bins hold equally many videos
    accuracies: list[float]
    error: float  # the expected calibration error: the mean gap between the two
    mean_confidence: float
    accuracy: float
    thresholds: list[tuple[float, int, float | None]]  # a confidence, how many videos reach it, and their accuracy


def calibration_of(answers: Iterable[Prediction]) -> Calibration | None:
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
