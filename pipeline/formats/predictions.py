"""Class probabilities for clips, and their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Note
from pipeline.collection.labels import other_of
from pipeline.storage.text import write_csv

NO_EVIDENCE = "no usable evidence"
DECLINED = "none of the classes"
TAKEN_FOR_OTHER = "unlike the named classes"


class Answer(NamedTuple):
    clip: Clip
    predicted: str  # empty without evidence, or if it is declined
    confidence: float
    familiarity: float = np.nan
    note: str = ""

    @property
    def contradicts_label(self) -> bool:
        return bool(self.predicted and self.clip.label) and self.predicted != self.clip.label


@dataclass(frozen=True)
class Predictions:
    """A row per clip. Iterating gives each as an `Answer`."""

    clips: Sequence[Clip]
    classes: Sequence[str]
    probabilities: np.ndarray  # (clips, classes); a row of NaN has no evidence
    familiarity: np.ndarray  # (clips,); NaN without evidence, or if the model cannot tell
    min_familiarity: float = 0.0
    skipped: Sequence[Note] = ()

    @property
    def likeliest(self) -> list[str]:
        """Each row's likeliest class, however unfamiliar the clip, or "" where there is no evidence."""
        return ["" if np.isnan(row[0]) else self.classes[row.argmax()] for row in self.probabilities]

    @property
    def predicted(self) -> list[str]:
        return [answer.predicted for answer in self]

    @property
    def confidence(self) -> np.ndarray:
        return np.array([answer.confidence for answer in self])

    def rows(self, rows: Sequence[int] | np.ndarray) -> Self:
        clips = [self.clips[row] for row in rows]
        return replace(self, clips=clips, probabilities=self.probabilities[rows], familiarity=self.familiarity[rows])

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[Answer]:
        return iter(self._answers)

    @cached_property
    def _answers(self) -> list[Answer]:
        answers, other = [], other_of(self.classes)
        for clip, name, row, familiarity in zip(
            self.clips, self.likeliest, self.probabilities, self.familiarity.tolist(), strict=True
        ):
            note = "" if name else NO_EVIDENCE
            if familiarity < self.min_familiarity and name != other:
                name, note = other, TAKEN_FOR_OTHER if other else DECLINED
            confidence = np.nan if not name else row[self.classes.index(other)] if note else row.max()
            answers.append(Answer(clip, name, float(confidence), familiarity, note))
        return answers


def joined(parts: Sequence[Predictions], classes: Sequence[str]) -> Predictions:
    """A part may lack some of the classes, as a fold's model may lack a rare one."""
    probabilities = [np.zeros((0, len(classes)))]
    for part in parts:
        probabilities.append(np.zeros((len(part), len(classes))) * part.probabilities[:, :1])  # keeps rows of NaN
        probabilities[-1][:, [classes.index(name) for name in part.classes]] = part.probabilities
    familiarity = np.concatenate([np.zeros(0), *(part.familiarity for part in parts)])
    return Predictions([clip for part in parts for clip in part.clips], classes, np.vstack(probabilities), familiarity)


def write_predictions(path: Path, predictions: Predictions, *, with_times: bool = False) -> None:
    def rounded(values: np.ndarray) -> list[object]:
        return ["" if np.isnan(value) else round(value, 6) for value in values.tolist()]

    clips = predictions.clips
    columns: dict[str, Sequence[object]] = {"path": [clip.name for clip in clips]}
    if with_times:
        columns["start"], columns["end"] = ([c.span and round(c.span[side], 3) for c in clips] for side in (0, 1))
    columns["predicted"] = predictions.predicted
    columns["confidence"] = rounded(predictions.confidence)
    if any(clip.label for clip in clips):
        columns["label"] = [clip.label for clip in clips]
    columns |= {
        f"p_{name}": rounded(p) for name, p in zip(predictions.classes, predictions.probabilities.T, strict=True)
    }
    columns["familiarity"] = rounded(predictions.familiarity)
    columns["note"] = [answer.note for answer in predictions]
    write_csv(path, list(columns), zip(*columns.values(), strict=True))


def write_skipped(path: Path, skipped: Sequence[Note]) -> None:
    write_csv(path, ("path", "reason"), ((note.entry.name, note.reason) for note in skipped))
