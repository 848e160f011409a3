"""What each run of `Predict` answered, kept beside its results so that a later run can add to them.

A run is a file of JSON lines, and one of its thumbnails end to end. They outlive the videos, the model and the cache.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.activity.events import Box
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Entry, Note, Span
from pipeline.collection.recording_times import recording_start
from pipeline.errors import PipelineError
from pipeline.formats.predictions import Judged, Prediction, Predictions, with_times_of_day
from pipeline.storage.lookup import names_in

FOLDER = ".rtm-answers"
VERSION = 3  # 2 had no boxes, and 1 also no times and no thresholds for recall


@dataclass(frozen=True)
class Run:
    judged: list[Judged]
    predictions: Predictions
    row_keys: list[str]  # of the judged clip that each row of `predictions` is of
    suggested: Predictions
    thumbnail: Callable[[Clip], bytes]
    has_windows: bool
    has_tags: bool
    is_appended: bool = False  # it, or a run before it; from then on no run is dropped
    replaces: list[str] = field(default_factory=list)  # the keys of clips whose earlier answers no longer count
    exported: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by export and key, the paths used
    # By digest, the size and digest of what comes before the zeros of a file that may not have been filled yet.
    beginnings: dict[str, tuple[int, str]] = field(default_factory=dict)

    def without(self, keys: Collection[str]) -> Self:
        judged = [item for item in self.judged if item.clip.key not in keys]
        rows, videos = [n for n, key in enumerate(self.row_keys) if key not in keys], {j.clip.video for j in judged}
        return replace(
            self,
            judged=judged,
            predictions=self.predictions.rows(rows),
            row_keys=[self.row_keys[n] for n in rows],
            suggested=self.suggested.rows([n for n, clip in enumerate(self.suggested.clips) if clip.video in videos]),
            exported={kind: {k: paths[k] for k in paths if k not in keys} for kind, paths in self.exported.items()},
        )


def standing(runs: Sequence[Run]) -> list[Run]:
    """Each without the answers that a later one replaces, and the skipped videos that a later one has met again."""
    kept, replaced, met = [], set[str](), set[Path]()
    for run in reversed(runs):
        skipped = [note for note in run.predictions.skipped if note.entry.path not in met]
        kept.append(replace(run, predictions=replace(run.predictions, skipped=skipped)).without(replaced))
        replaced.update(run.replaces)
        met.update((judged.clip.path for judged in run.judged), (note.entry.path for note in skipped))
    return kept[::-1]


def read_runs(results: Path) -> list[Run]:
    """The oldest first."""
    return standing([_read_run(file) for file in _files_in(results)])


def has_been_appended_to(results: Path) -> bool:
    return any(_header_of(file)["is_appended"] for file in _files_in(results)[-1:])


def write_run(staging: Path, results: Path, run: Run) -> None:
    number = max((int(file.stem) for file in _files_in(results)), default=0) + 1
    (staging / FOLDER).mkdir()
    file = staging / FOLDER / f"{number:06}.jsonl"
    with file.open("w", encoding="ascii") as lines, file.with_suffix(".jpegs").open("wb") as jpegs:
        lines.writelines(f"{json.dumps(line)}\n" for line in _lines_of(run))
        shown = (*(span.clip for judged in run.judged for span in judged.spans), *run.suggested.clips)
        for clip in shown:
            location = _middle_of(clip), jpegs.tell(), jpegs.write(run.thumbnail(clip))
            lines.write(f"{json.dumps(['thumbnail', clip.video.digest, *location])}\n")
        lines.write('["end"]\n')


def _files_in(results: Path) -> list[Path]:
    files = (results / FOLDER / name for name in sorted(names_in(results / FOLDER)))
    return [file for file in files if file.suffix == ".jsonl" and file.stem.isdecimal()]


def _lines_of(run: Run) -> Iterator[object]:
    flags = {name: getattr(run, name) for name in ("has_windows", "has_tags", "is_appended")}
    rules = {"classes": list(run.predictions.classes), "min_familiarity": run.predictions.min_familiarity}
    yield {"format_version": VERSION, **flags, **rules}
    if run.predictions.recall_thresholds is not None:
        yield "recall thresholds", run.predictions.recall_thresholds.tolist()
    yield "changes", run.replaces, run.exported, run.beginnings
    yield "row keys", run.row_keys
    yield "starts", {str(path): start.isoformat() for path, start in (run.predictions.starts or {}).items()}
    for judged in run.judged:
        spans = [
            (s.clip.span, s.predicted, s.confidence, s.familiarity, s.note, s.tags, *s.confidences)
            for s in judged.spans
        ]
        yield "judged", _cells_of(judged.clip), judged.seconds, spans, *(span.box for span in judged.spans)
    for kind, rows in (("row", run.predictions), ("suggestion", run.suggested)):
        for n, clip in enumerate(rows.clips):
            threshold = None if rows.thresholds is None else float(rows.thresholds[n])
            yield kind, _cells_of(clip), rows.probabilities[n].tolist(), float(rows.familiarity[n]), threshold
    for note in run.predictions.skipped:
        yield "skipped", note.entry.name, str(note.entry.path), note.reason


def _middle_of(clip: Clip) -> float:
    return sum(clip.span or ()) / 2


def _cells_of(clip: Clip) -> tuple[object, ...]:
    return clip.name, str(clip.path), clip.video.digest, clip.video.signature, clip.label, clip.span, clip.tags


def _clip_of(name: str, path: str, digest: str, signature: str, label: str, span: Any, tags: Any) -> Clip:
    video = Video(digest, Path(path), signature)
    return Clip(name, video.path, label, video=video, span=span and Span(*span), tags=_as_tuple(tags))


def _as_tuple(tags: list[str] | None) -> tuple[str, ...] | None:
    return None if tags is None else tuple(tags)


def _header_of(file: Path) -> dict[str, Any]:
    with file.open("rb") as lines:
        header = _parsed(file, lines.readline())
    if header["format_version"] > VERSION:
        raise PipelineError(f"{file} has format {header['format_version']}; upgrade video-rtm")
    return header


def _parsed(file: Path, line: bytes) -> Any:
    try:
        return json.loads(line)
    except ValueError:
        raise PipelineError(f"{file} is damaged; restore it from a backup, or delete it and lose its rows") from None


def _read_run(file: Path) -> Run:
    header, lines = _header_of(file), defaultdict(list)
    *rest, end = file.read_bytes().splitlines()[1:] or [b""]
    _parsed(file, end if end == b'["end"]' else b"")
    for kind, *cells in (_parsed(file, line) for line in rest):
        lines[kind].append(cells)
    locations = defaultdict(list)
    for digest, *location in lines["thumbnail"]:
        locations[digest].append(location)

    if lines["starts"]:
        starts = {Path(path): datetime.fromisoformat(start) for path, start in lines["starts"][0][0].items()}
    else:  # an earlier release kept no times, but the names may tell them
        paths = {Path(cells[1]) for cells, *_ in lines["judged"]}
        starts = {path: start for path in paths if (start := recording_start(path))}

    def thumbnail(clip: Clip) -> bytes:
        _, start, size = min(locations[clip.video.digest], key=lambda location: abs(location[0] - _middle_of(clip)))
        with suppress(FileNotFoundError), file.with_suffix(".jpegs").open("rb") as jpegs:
            jpegs.seek(start)
            return jpegs.read(size)
        return b""

    def judged(cells: list[Any], seconds: float, spans: list[Any], *boxes: Any) -> Judged:
        clip = _clip_of(*cells)
        answers = [
            Prediction(
                replace(clip, span=span and Span(*span)),
                name,
                confidence,
                familiarity,
                note,
                _as_tuple(tags),
                confidences=tuple(each),
                box=box and Box(*box),
            )
            for (span, name, confidence, familiarity, note, tags, *each), box in zip_longest(spans, boxes)
        ]
        return Judged(clip, seconds, with_times_of_day(answers, starts))

    def predictions(rows: list[Any], **rules: Any) -> Predictions:
        clips, probabilities, familiarity, thresholds = zip(*rows, strict=True) if rows else [()] * 4
        return Predictions(
            [_clip_of(*cells) for cells in clips],
            header["classes"],
            np.reshape(probabilities, (len(rows), len(header["classes"]))),
            np.array(familiarity),
            thresholds=None if None in thresholds or not header["has_tags"] else np.array(thresholds),
            **rules,
        )

    skipped = [Note(Entry(name, Path(path)), reason) for name, path, reason in lines["skipped"]]
    least = np.array(lines["recall thresholds"][0][0]) if lines["recall thresholds"] else None
    return Run(
        [judged(*cells) for cells in lines["judged"]],
        predictions(
            lines["row"],
            min_familiarity=header["min_familiarity"],
            skipped=skipped,
            starts=starts,
            recall_thresholds=least,
        ),
        lines["row keys"][0][0],
        predictions(lines["suggestion"]),
        thumbnail,
        *(header[name] for name in ("has_windows", "has_tags", "is_appended")),
        *lines["changes"][0],
    )
