"""Predict: label a collection with a model file alone, or by the names of its classes, and sort it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.analysis.spans import Cell, cells_of, join_cells, spans_by_class
from pipeline.analysis.suggestions import suggest, write_suggestions
from pipeline.collection.clips import Clip, ClipSet, windows_of
from pipeline.collection.entries import TAG_SEPARATOR, Collection
from pipeline.collection.labels import plain
from pipeline.errors import MAX_CLASSES, PipelineError, name_some
from pipeline.execution.progress import batches
from pipeline.formats.model import Model, read_model
from pipeline.formats.predictions import Answer, Predictions, write_predictions, write_skipped, write_spans
from pipeline.pages.page import Pictures
from pipeline.pages.prediction import GALLERY, write_prediction_page
from pipeline.stages.codebook import codebooks_of
from pipeline.stages.export import FOLDERS, export, parse_exports
from pipeline.stages.extract import Descriptors, check_readable, extract
from pipeline.stages.names import NameModel, texts_of
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.needs import check_room_to_predict
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.workflows.running import Options, list_videos, open_results, publish, warnings_of

FILES = ("predictions.csv", "skipped.csv", "to_label.csv", "report.html")
SPANS = "spans.csv"
_REPLACED = (SPANS, GALLERY, *FOLDERS.values())
# A tape is longer than both of these. No one class fits it, so it is shown and sorted by its spans.
TAPE_SECONDS, _TAPE_IN_CLIPS = 60, 5
_UNKNOWN_CLIP_SECONDS = 120  # for a model of format 1 or 2
_SHORTEST_OWN_WINDOW = 3.0


@dataclass(frozen=True)
class Answers:
    """What a model says of a collection. Nothing is classified until it is asked for."""

    model: Model | NameModel
    descriptors: Descriptors
    window: float | None
    windows: dict[Clip, list[Clip]]  # of each clip that is judged in parts
    cells: dict[Clip, list[Cell]]  # of the same, if their spans are wanted
    rows: Quantised

    def predictions(self, min_familiarity: float) -> Predictions:
        """A row for each clip or, if a window was asked for, for each window."""
        clips = self.descriptors.clip_set.clips
        clips = [part for clip in clips for part in self.windows[clip]] if self.window else clips
        return replace(self._classify(clips, min_familiarity), skipped=self.descriptors.clip_set.skipped)

    def spans(self, min_familiarity: float) -> list[list[Answer]]:
        """For each clip. One that is judged whole has a single answer."""
        clips = self.descriptors.clip_set.clips
        judged = [part for clip in clips for part in _windows_of_cells(clip, self.cells.get(clip))]
        predictions, spans, row = self._classify(judged, min_familiarity), [], 0
        for clip in clips:
            own = predictions.rows(range(row, row := row + len(self.cells.get(clip) or [clip])))
            reported = self._classify(self.windows.get(clip, []), min_familiarity)
            spans.append(join_cells(self.cells[clip], own, reported) if len(own) > 1 else list(own))
        return spans

    def suggestions(self, with_takes: Sequence[Clip]) -> Predictions:
        """Of long videos, moments. `with_takes` are the collection's clips, once their near-copies are found."""
        moments = [
            replace(part, take=known.take)
            for clip, known in zip(self.descriptors.clip_set.clips, with_takes, strict=True)
            for part in self.windows.get(clip, [clip])
        ]
        suggested = suggest(self._classify(moments, 0), self._topics)
        lengths = self.descriptors.lengths
        return replace(
            suggested, clips=[replace(c, span=None) if c.span == (0, lengths[c.video]) else c for c in suggested.clips]
        )

    def _topics(self, clips: Sequence[Clip]) -> np.ndarray:
        return np.vstack([self.model.topics(self.rows.read(some)) for some in batches(clips, "Suggest")])

    def _classify(self, clips: Sequence[Clip], min_familiarity: float) -> Predictions:
        everything, row_of = self._everything
        own = everything.rows([row_of[clip.key] for clip in clips])
        return replace(own, clips=clips, min_familiarity=min_familiarity)

    @cached_property
    def _everything(self) -> tuple[Predictions, dict[str, int]]:
        clips = [
            Clip("", video.path, video=video, span=span) for video, spans in self.rows.spans.items() for span in spans
        ]
        parts = [self.model.classify(some, self.rows.read(some)) for some in batches(clips, "Predict")]
        return Predictions.joined(parts, self.model.classes), {clip.key: row for row, clip in enumerate(clips)}


def files_of(options: Options) -> tuple[str, ...]:
    return (*FILES, SPANS) if options.window else FILES


def predict(workspace: Workspace, options: Options) -> Outcome:
    results, exports = open_results(options, files_of(options)), parse_exports(options.export)
    collection = list_videos(workspace, options.source)
    workspace.remember(_check_inputs_survive, options, collection)
    model, clip_set = workspace.remember(_choose_model, workspace, options), scan(workspace, collection)
    answers = answer(
        workspace, model, clip_set, options.window, max_unreadable=workspace.settings.videos.max_unreadable
    )
    descriptors, least = answers.descriptors, workspace.settings.prediction.min_familiarity
    with_takes = find_near_copies(workspace, descriptors).clip_set.clips

    def write(folder: Path) -> Outcome:
        predictions, spans, suggested = (
            answers.predictions(least),
            answers.spans(least),
            answers.suggestions(with_takes),
        )
        in_order = [span for own in spans for span in own]
        write_predictions(folder / "predictions.csv", predictions, with_times=bool(options.window))
        write_skipped(folder / "skipped.csv", predictions.skipped)
        write_suggestions(folder / "to_label.csv", suggested)
        if options.window:
            write_spans(folder / SPANS, in_order, with_tags=model.has_tags)
        pictures = Pictures(descriptors.thumbnail, results.path)
        write_prediction_page(folder / "report.html", options.source.name, predictions, spans, suggested, pictures)
        uncut = export(workspace, descriptors, spans_by_class(in_order), exports, folder)
        places = [f"Exported {kind} to {results.path / FOLDERS[kind]}" for kind in exports]
        return Outcome([_summary(predictions, options.window), *places], warnings_of(descriptors) + uncut)

    inputs = [FILES, descriptors.clip_set.identity(), answers.rows.key, model.checksum, options.window, exports]
    return publish(workspace, results, inputs, write, replaces=_REPLACED)


def answer(
    workspace: Workspace,
    model: Model | NameModel,
    clip_set: ClipSet,
    window: float | None = None,
    *,
    max_unreadable: float,
    with_spans: bool = True,
) -> Answers:
    """Encode the readable clips, and their windows, by the model's own features and codebooks."""
    check_room_to_predict(clip_set.collection, len(clip_set.clips), len(model.classes))
    descriptors = extract(workspace, clip_set, model.features)
    check_readable(descriptors.clip_set, max_unreadable)
    clips, usual = descriptors.clip_set.clips, model.clip_seconds or _UNKNOWN_CLIP_SECONDS
    size, windows, cells = window or max(usual, _SHORTEST_OWN_WINDOW), {}, {}
    for clip in clips:
        span = descriptors.span(clip)
        if window or (with_spans and span.end - span.start > max(TAPE_SECONDS, _TAPE_IN_CLIPS * usual)):
            windows[clip] = windows_of(clip, descriptors.lengths[clip.video], size)
            if with_spans:
                cells[clip] = cells_of(span, descriptors.cuts(clip.video), size)
    wanted = [] if window else list(clips)
    wanted += [part for clip in windows for part in (*windows[clip], *_windows_of_cells(clip, cells.get(clip, [])))]
    check_room_to_predict(clip_set.collection, len(wanted), len(model.classes))
    rows = quantise(workspace, descriptors, codebooks_of(workspace, model), wanted)
    return Answers(model, descriptors, window, windows, cells, rows)


def _windows_of_cells(clip: Clip, cells: Sequence[Cell] | None) -> list[Clip]:
    return [clip] if cells is None else [replace(clip, span=cell.window) for cell in cells]


def _check_inputs_survive(options: Options, collection: Collection) -> None:
    inputs = [options.source, *(entry.path for entry in collection.entries)]
    OutputFolder(options.results_folder).check_spares(inputs, _REPLACED)


def _choose_model(workspace: Workspace, options: Options) -> Model | NameModel:
    if options.model and not options.classes:
        return read_model(options.model)
    if options.model or not options.classes:
        raise PipelineError(
            "Predict needs either --model, a model.h5 from Train, Evaluate or Retrain, or else --classes"
        )
    if TAG_SEPARATOR in options.classes:
        raise PipelineError(f"--classes has a {TAG_SEPARATOR!r}; put commas between the names")
    spellings: dict[str, str] = {}
    for name in filter(None, map(str.strip, options.classes.split(","))):
        spellings.setdefault(plain(name), name)
    classes = list(spellings.values())
    if not 0 < len(classes) <= MAX_CLASSES:
        raise PipelineError(f"--classes has {len(classes):,} names; give 1 to {MAX_CLASSES:,}, with commas between")
    return NameModel.of(workspace, classes, texts_of(workspace, classes))


def _summary(predictions: Predictions, window: float | None) -> str:
    tally = Counter(name for answer in predictions for name in answer.classes or [answer.note]).most_common()
    clips = predictions.clips
    parts = (
        f"{len(clips)} {'windows' if window else 'ranges'} of " if window or any(clip.span for clip in clips) else ""
    )
    found = f": {name_some([f'{name} {count}' for name, count in tally])}" if tally else ""
    return f"Labelled {parts}{len({clip.name for clip in clips})} video(s){found}"
