"""Class probabilities for rows of counts, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.collection.video import Note, Video
from pipeline.counts import Counts
from pipeline.storage.text import write_csv

if TYPE_CHECKING:
    from pipeline.storage.model_file import ModelFile

NO_EVIDENCE = "no usable evidence"


@dataclass(frozen=True)
class Predictions:
    """A row per video, or per window."""

    videos: Sequence[Video]
    classes: Sequence[str]
    probabilities: np.ndarray  # (rows, classes); a row of NaN has no evidence
    windows: Sequence[tuple[float, float]] | None = None

    @property
    def predicted(self) -> list[str]:
        """Each row's likeliest class, or "" where there is no evidence."""
        return ["" if np.isnan(row[0]) else self.classes[row.argmax()] for row in self.probabilities]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1)


def probabilities_of(model: "ModelFile", counts: Counts) -> np.ndarray:
    from threadpoolctl import threadpool_limits

    classifier = model.classifier
    probabilities = np.full((counts.matrix.shape[0], len(model.classes)), np.nan)
    if len(evident := np.flatnonzero(counts.has_evidence())):
        with threadpool_limits(1):
            probabilities[evident] = classifier.predict_proba(counts.rows(evident).matrix)
    return probabilities


def write_predictions(path: Path, predictions: Predictions) -> None:
    def rounded(values: np.ndarray) -> list[object]:
        return ["" if np.isnan(value) else round(value, 6) for value in values.tolist()]

    columns: dict[str, Sequence[object]] = {"path": [video.name for video in predictions.videos]}
    if predictions.windows is not None:
        columns["start"], columns["end"] = (
            [round(window[side], 3) for window in predictions.windows] for side in (0, 1)
        )
    columns["predicted"] = predicted = predictions.predicted
    columns["confidence"] = rounded(predictions.confidence)
    if any(video.label for video in predictions.videos):
        columns["label"] = [video.label for video in predictions.videos]
    columns |= {
        f"p_{name}": rounded(p) for name, p in zip(predictions.classes, predictions.probabilities.T, strict=True)
    }
    columns["note"] = ["" if name else NO_EVIDENCE for name in predicted]
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def write_skipped(path: Path, skipped: Sequence[Note]) -> None:
    write_csv(path, ("path", "reason"), ((note.video.name, note.reason) for note in skipped))
