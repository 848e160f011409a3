"""Class probabilities for clips, and their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Note
from pipeline.storage.text import write_csv

NO_EVIDENCE = "no usable evidence"


class Answer(NamedTuple):
    clip: Clip
    predicted: str  # empty without evidence
    confidence: float

    @property
    def contradicts_label(self) -> bool:
        return bool(self.predicted and self.clip.label) and self.predicted != self.clip.label


@dataclass(frozen=True)
class Predictions:
    """A row per clip. Iterating gives each as an `Answer`."""

    clips: Sequence[Clip]
    classes: Sequence[str]
    probabilities: np.ndarray  # (clips, classes); a row of NaN has no evidence
    skipped: Sequence[Note] = ()

    @property
    def predicted(self) -> list[str]:
        """Each row's likeliest class, or "" where there is no evidence."""
        return ["" if np.isnan(row[0]) else self.classes[row.argmax()] for row in self.probabilities]

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[Answer]:
        return map(Answer, self.clips, self.predicted, self.confidence.tolist())


def write_predictions(path: Path, predictions: Predictions, *, with_times: bool = False) -> None:
    def rounded(values: np.ndarray) -> list[object]:
        return ["" if np.isnan(value) else round(value, 6) for value in values.tolist()]

    clips = predictions.clips
    columns: dict[str, Sequence[object]] = {"path": [clip.name for clip in clips]}
    if with_times:
        columns["start"], columns["end"] = ([c.span and round(c.span[side], 3) for c in clips] for side in (0, 1))
    columns["predicted"] = predicted = predictions.predicted
    columns["confidence"] = rounded(predictions.confidence)
    if any(clip.label for clip in clips):
        columns["label"] = [clip.label for clip in clips]
    columns |= {
        f"p_{name}": rounded(p) for name, p in zip(predictions.classes, predictions.probabilities.T, strict=True)
    }
    columns["note"] = ["" if name else NO_EVIDENCE for name in predicted]
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def write_skipped(path: Path, skipped: Sequence[Note]) -> None:
    write_csv(path, ("path", "reason"), ((note.entry.name, note.reason) for note in skipped))
