"""Class probabilities for clips, and their tables."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pipeline.activity.events import Box
from pipeline.collection.clips import Clip
from pipeline.collection.columns import CONTENT_COLUMN
from pipeline.collection.entries import TAG_SEPARATOR, Note
from pipeline.collection.labels import has_tags, other_of
from pipeline.collection.near_copies import Copy
from pipeline.collection.times import is_too_short
from pipeline.storage.text import write_csv

NO_EVIDENCE = "no usable evidence"
NOTHING_HAPPENS = "nothing happens"
DECLINED = "none of the classes"
TAKEN_FOR_OTHER = "unlike the named classes"
EMPTY = -1.0  # the familiarity of a clip in which nothing happens, which no setting lets through


class Prediction(NamedTuple):
    clip: Clip
    predicted: str  # its class, or its tags as one text; empty without evidence, or if it is declined
    confidence: float  # with tags, of the likeliest
    familiarity: float = np.nan
    note: str = ""
    tags: tuple[str, ...] | None = None  # the likeliest first; None where a model of classes gives one
    time: datetime | None = None  # when its clip begins, if that is known
    confidences: tuple[float, ...] = ()  # of each of its `tags`, where a threshold for recall may have given some
    box: Box | None = None  # of what moves in a span of a fixed camera's video

    @property
    def classes(self) -> tuple[str, ...]:
        return self.tags if self.tags is not None else (self.predicted,) if self.predicted else ()

    def given(self, probabilities: Mapping[str, float], *, as_tags: bool) -> Prediction:
        """With these classes. A model of classes still predicts one, the likeliest."""
        names = tuple(sorted(probabilities, key=probabilities.__getitem__, reverse=True))
        confidences = tuple(float(probabilities[name]) for name in names)
        predicted = TAG_SEPARATOR.join(sorted(names)) if as_tags else names[0]
        return self._replace(
            predicted=predicted, confidence=confidences[0], note="", tags=names, confidences=confidences
        )

    @property
    def contradicts_label(self) -> bool:
        return bool(self.predicted and self.clip.label) and self.classes[0] not in self.clip.classes


class Judged(NamedTuple):
    clip: Clip
    seconds: float  # of its video
    spans: list[Prediction]  # or its one answer


@dataclass(frozen=True)
class Predictions:
    """A row per clip. Iterating gives each as an `Prediction`."""

    clips: Sequence[Clip]
    classes: Sequence[str]
    probabilities: np.ndarray  # (clips, classes); a row of NaN has no evidence
    familiarity: np.ndarray  # (clips,); NaN without evidence, or if the model cannot tell
    min_familiarity: float = 0.0
    skipped: Sequence[Note] = ()
    thresholds: np.ndarray | None = None  # (clips,): the probability from which a tag is given; None for classes
    starts: Mapping[Path, datetime] | None = None  # when the videos that tell it began; None if nobody has looked
    recall_thresholds: np.ndarray | None = None  # (classes,): from these, a class is given besides the usual answer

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

    @property
    def flagged(self) -> np.ndarray:
        """(clips, classes): what the thresholds for recall give, however unfamiliar the clip. It is never `other`."""
        assert self.recall_thresholds is not None
        usual = usually_given(self.probabilities, None if self.thresholds is None else self.thresholds[:, None])
        is_named = [self.thresholds is not None or not other_of([name]) for name in self.classes]
        return (usual | (self.probabilities >= self.recall_thresholds)) & is_named & ~self.is_empty[:, None]

    @property
    def is_empty(self) -> np.ndarray:
        return self.familiarity == EMPTY

    def declining_only(self, is_empty: np.ndarray) -> Self:
        """For a model that follows subjects. At a new camera, or by night, it would find all clips unfamiliar."""
        return replace(self, familiarity=np.where(is_empty, EMPTY, np.nan))

    def rows(self, rows: Sequence[int] | np.ndarray) -> Self:
        arrays = {name: getattr(self, name) for name in ("probabilities", "familiarity", "thresholds")}
        chosen = {name: array[np.asarray(rows, int)] for name, array in arrays.items() if array is not None}
        return replace(self, clips=[self.clips[row] for row in rows], **chosen)

    def __len__(self) -> int:
        return len(self.clips)

    def __iter__(self) -> Iterator[Prediction]:
        return iter(self._answers)

    @cached_property
    def _answers(self) -> list[Prediction]:
        answers, other = list[Prediction](), other_of(self.classes)
        for clip, name, row, familiarity in zip(
            self.clips, self.likeliest, self.probabilities, self.familiarity.tolist(), strict=True
        ):
            note = "" if name else NO_EVIDENCE
            if self.thresholds is not None:
                blank = Prediction(clip, "", np.nan, familiarity, note, ())
                answers.append(self._tagged(blank, row, self.thresholds[len(answers)]))
                continue
            if familiarity == EMPTY:
                name, note = other, NOTHING_HAPPENS
            elif familiarity < self.min_familiarity and name != other:
                name, note = other, TAKEN_FOR_OTHER if other else DECLINED
            confidence = np.nan if not name else row[self.classes.index(other)] if note else row.max()
            answers.append(Prediction(clip, name, float(confidence), familiarity, note))
        if self.recall_thresholds is not None:
            for n, flags in enumerate(self.flagged):
                if given := {self.classes[c]: self.probabilities[n, c] for c in np.flatnonzero(flags).tolist()}:
                    answers[n] = answers[n].given(given, as_tags=self.thresholds is not None)
        return with_times_of_day(answers, self.starts) if self.starts else answers

    def _tagged(self, blank: Prediction, row: np.ndarray, threshold: float) -> Prediction:
        tags = tuple(self.classes[tag] for tag in np.argsort(-row) if row[tag] >= threshold)
        if not tags or blank.familiarity < self.min_familiarity:
            return blank._replace(note=blank.note or (NOTHING_HAPPENS if blank.familiarity == EMPTY else DECLINED))
        return blank._replace(predicted=TAG_SEPARATOR.join(sorted(tags)), confidence=float(row.max()), tags=tags)

    @classmethod
    def joined(cls, parts: Sequence[Self], classes: Sequence[str]) -> Self:
        """A part may lack some of the classes, as a fold's model may lack a rare one."""
        probabilities = [np.zeros((0, len(classes)))]
        for part in parts:
            probabilities.append(np.zeros((len(part), len(classes))) * part.probabilities[:, :1])  # keeps rows of NaN
            probabilities[-1][:, [classes.index(name) for name in part.classes]] = part.probabilities
        clips, familiarity = [c for part in parts for c in part.clips], [f for part in parts for f in part.familiarity]
        thresholds = [part.thresholds for part in parts if part.thresholds is not None]
        each = np.concatenate(thresholds) if thresholds else None
        joined = cls(clips, classes, np.vstack(probabilities), np.array(familiarity), thresholds=each)
        return replace(joined, recall_thresholds=parts[0].recall_thresholds) if parts else joined


def usually_given(probabilities: np.ndarray, tag_threshold: float | np.ndarray | None) -> np.ndarray:
    """(clips, classes): the tags that reach their threshold, or else the likeliest class."""
    return probabilities >= (probabilities.max(axis=1, keepdims=True) if tag_threshold is None else tag_threshold)


def with_times_of_day(answers: Iterable[Prediction], starts: Mapping[Path, datetime]) -> list[Prediction]:
    """Each with its `time`, given when the videos at some paths began."""

    def time_of(clip: Clip) -> datetime | None:
        start = starts.get(clip.path)
        return start and start + timedelta(seconds=round(clip.span.start, 3) if clip.span else 0)

    return [answer._replace(time=time_of(answer.clip)) for answer in answers]


def write_predictions(path: Path, *parts: Predictions, with_times: bool = False) -> None:
    """The parts may come from models of different classes."""

    def rounded(*values: float) -> list[object]:
        return ["" if math.isnan(value) else round(value, 6) for value in values]

    def rows_of(part: Predictions) -> Iterator[list[object]]:
        for answer, probabilities in zip(part, part.probabilities, strict=True):
            clip, by_class = answer.clip, dict(zip(part.classes, probabilities.tolist(), strict=True))
            yield [
                *(clip.name, *times_of(clip)[: len(times)], answer.predicted, *rounded(answer.confidence)),
                *[clip.label] * len(label),
                *rounded(*(by_class.get(name, math.nan) for name in classes), max(answer.familiarity, 0)),
                answer.note,
                *(cell_of(answer) for cell_of in extras.values()),
            ]

    clips = [clip for part in parts for clip in part.clips]
    classes = dict.fromkeys(name for part in parts for name in part.classes)
    times = ["start", "end"] if with_times or any(clip.span for clip in clips) else []
    label = ["tags" if has_tags(clips) else "label"] if any(clip.label for clip in clips) else []
    header = ["path", *times, "predicted", "confidence", *label, *(f"p_{c}" for c in classes), "familiarity", "note"]
    extras = extra_columns(parts)
    write_csv(path, [*header, *extras], (row for part in parts for row in rows_of(part)))


def write_spans(
    path: Path,
    spans: Sequence[Prediction],
    *,
    with_tags: bool = False,
    with_content: bool = False,
    extras: Mapping[str, Callable[[Prediction], object]] | None = None,
) -> None:
    """A manifest of those that have a class. Its paths are absolute, so that its rows mean the same anywhere.

    `extras` are further columns, each with what gives its cell.
    """
    extras = (BOX_COLUMNS if any(span.box for span in spans) else {}) | dict(extras or {})
    if with_content:
        extras[CONTENT_COLUMN] = lambda span: span.clip.video.content
    rows = [
        (
            *(str(span.clip.path.absolute()), *times_of(span.clip), span.predicted, round(span.confidence, 6)),
            *(cell_of(span) for cell_of in extras.values()),
        )
        for span in spans
        if span.predicted and not (span.clip.span and is_too_short(span.clip.span))
    ]
    header = "path", "start", "end", "tags" if with_tags else "label", "confidence"
    write_csv(path, (*header, *extras), rows)


def write_with_times(path: Path, header: Sequence[str], rows: Sequence[tuple[Clip, Sequence[object]]]) -> None:
    """Each clip's cells, and then `start` and `end` if any of the clips is a range."""
    if any(clip.span for clip, _ in rows):
        write_csv(path, (*header, "start", "end"), ((*cells, *times_of(clip)) for clip, cells in rows))
    else:
        write_csv(path, header, (cells for _, cells in rows))


def times_of(clip: Clip) -> tuple[float | str, ...]:
    """Its cells for `start` and `end`."""
    return tuple(round(time, 3) for time in clip.span) if clip.span else ("", "")


def extra_columns(parts: Sequence[Predictions]) -> dict[str, Callable[[Prediction], object]]:
    """Those that tables of these predictions end with, each with what gives its cell."""
    columns: dict[str, Callable[[Prediction], object]] = {}
    if any(part.starts is not None for part in parts):
        columns["time"] = time_cell
    if any(part.recall_thresholds is not None and part.thresholds is None for part in parts):
        columns["also"] = _also_cell
    return columns


def _box_cell(name: str, answer: Prediction) -> object:
    return getattr(answer.box, name) if answer.box else ""


BOX_COLUMNS: dict[str, Callable[[Prediction], object]] = {name: partial(_box_cell, name) for name in Box._fields}


def _also_cell(answer: Prediction) -> str:
    return TAG_SEPARATOR.join(answer.classes[1:] if answer.classes[:1] == (answer.predicted,) else ())


def time_cell(answer: Prediction) -> str:
    return answer.time.isoformat(timespec="seconds") if answer.time else ""


def write_copies(path: Path, copies: Sequence[Copy]) -> None:
    rows = ((copy.clip.name, copy.original.name, copy.kind, copy.found_by) for copy in copies)
    write_csv(path, ("path", "copy_of", "kind", "found_by"), rows)


def write_skipped(path: Path, skipped: Sequence[Note]) -> None:
    write_csv(path, ("path", "reason"), ((note.entry.name, note.reason) for note in skipped))
