"""What a model says of a collection: whole, by windows and by spans."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.analysis.spans import Cell, cells_of, join_cells
from pipeline.analysis.suggestions import suggest
from pipeline.collection.clips import Clip, ClipSet, windows_of
from pipeline.collection.ranges import gaps_in
from pipeline.execution.progress import batches
from pipeline.formats.model import Model
from pipeline.formats.predictions import NOTHING_HAPPENS, Prediction, Predictions
from pipeline.stages.codebook import codebooks_of
from pipeline.stages.extract import Descriptors, extract, follow_subjects
from pipeline.stages.names import NameModel
from pipeline.stages.needs import check_room_to_predict
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.workspace import Workspace

# A tape is longer than both of these. No one class fits it, so it is shown and sorted by its spans.
TAPE_SECONDS, _TAPE_IN_CLIPS = 60, 5
_RECORDING_IN_CLIPS = 2  # a fixed camera's, which can hold several events
_SHORTEST_OWN_WINDOW = 3.0


@dataclass(frozen=True)
class Predictor:
    """What a model says of a collection. Nothing is classified until it is asked for."""

    model: Model | NameModel
    descriptors: Descriptors
    window: float | None
    events: dict[Clip, list[Clip]]  # of each recording of a fixed camera, in which nothing else is judged
    windows: dict[Clip, list[Clip]]  # of each clip or event that is judged in parts
    cells: dict[Clip, list[Cell]]  # of the same, if their spans are wanted
    rows: Quantised

    def predictions(self, min_familiarity: float) -> Predictions:
        """A row for each clip or, if a window was asked for, for each window."""
        clips = self.descriptors.clip_set.clips
        clips = [part for clip in clips for part in self.windows[clip]] if self.window else clips
        return replace(self._classify(clips, min_familiarity), skipped=self.descriptors.clip_set.skipped)

    def spans(self, min_familiarity: float) -> list[list[Prediction]]:
        """For each clip. One that is judged whole has a single answer."""
        clips = self.descriptors.clip_set.clips
        judged = iter(
            self._spans_of([part for clip in clips for part in self.events.get(clip, [clip])], min_familiarity)
        )
        return [
            self._of_recording(clip, [span for _ in self.events[clip] for span in next(judged)])
            if clip in self.events
            else next(judged)
            for clip in clips
        ]

    def _of_recording(self, clip: Clip, spans: list[Prediction]) -> list[Prediction]:
        """With the boxes of its events, and the pauses between them."""
        taken = list(map(self.descriptors.span, self.events[clip]))
        pauses = (replace(clip, span=gap) for gap in gaps_in(self.descriptors.span(clip), taken))
        timeline = self.descriptors.timeline(clip.video)
        spans = [span._replace(box=timeline.box_within(*self.descriptors.span(span.clip))) for span in spans]
        spans += [Prediction(pause, "", np.nan, note=NOTHING_HAPPENS) for pause in pauses]
        return sorted(spans, key=lambda span: self.descriptors.span(span.clip))

    def _spans_of(self, clips: list[Clip], min_familiarity: float) -> list[list[Prediction]]:
        judged = [part for clip in clips for part in _windows_of_cells(clip, self.cells.get(clip))]
        predictions, spans, row = self._classify(judged, min_familiarity), [], 0
        for clip in clips:
            parts = predictions.rows(range(row, row := row + len(self.cells.get(clip) or [clip])))
            if len(parts) > 1:
                spans.append(join_cells(self.cells[clip], parts, self._classify(self.windows[clip], min_familiarity)))
            else:
                spans.append(list(parts))
        return spans

    def suggestions(self) -> Predictions:
        """Of long videos, their events or windows."""
        clips = [event for clip in self.descriptors.clip_set.clips for event in self.events.get(clip, [clip])]
        parts = [part for clip in clips for part in self.windows.get(clip, [clip])]
        suggested = suggest(self._classify(parts, 0), self._embed)
        lengths = self.descriptors.lengths
        return replace(
            suggested, clips=[replace(c, span=None) if c.span == (0, lengths[c.video]) else c for c in suggested.clips]
        )

    def _embed(self, clips: Sequence[Clip]) -> np.ndarray:
        return np.vstack([self.model.embed(self.rows.read(some)) for some in batches(clips, "Suggest")])

    def _classify(self, clips: Sequence[Clip], min_familiarity: float) -> Predictions:
        everything, row_of = self._everything
        chosen = everything.rows([row_of[clip.key] for clip in clips])
        return replace(chosen, clips=clips, min_familiarity=min_familiarity)

    @cached_property
    def _everything(self) -> tuple[Predictions, dict[str, int]]:
        clips = [
            Clip("", video.path, video=video, span=span) for video, spans in self.rows.spans.items() for span in spans
        ]
        parts = [self.model.classify(some, self.rows.read(some)) for some in batches(clips, "Predict")]
        return Predictions.joined(parts, self.model.classes), {clip.key: row for row, clip in enumerate(clips)}


def answer(
    workspace: Workspace,
    model: Model | NameModel,
    clip_set: ClipSet,
    window: float | None = None,
    *,
    with_spans: bool = True,
) -> Predictor:
    """Encode the readable clips, and their windows, by the model's own features and codebooks."""
    check_room_to_predict(clip_set.collection, len(clip_set.clips), len(model.classes))
    descriptors = extract(workspace, clip_set, model.features)
    if isinstance(model, NameModel):  # it was trained on nothing, so the collection decides
        descriptors = follow_subjects(workspace, descriptors, descriptors.clip_set.clips)
        model = replace(model, features=descriptors.features)
    clips, usual = descriptors.clip_set.clips, model.clip_seconds
    size, windows, cells = window or max(usual, _SHORTEST_OWN_WINDOW), {}, {}

    def seconds_of(clip: Clip) -> float:
        return (span := descriptors.span(clip)).end - span.start

    events = _events_of(descriptors, model) if with_spans and not window else {}
    tapes = [clip for clip in clips if with_spans and seconds_of(clip) > max(TAPE_SECONDS, _TAPE_IN_CLIPS * usual)]
    every_event = [event for found in events.values() for event in found]
    long_events = [event for event in every_event if seconds_of(event) > _TAPE_IN_CLIPS * size]
    for clip in clips if window else [clip for clip in tapes if clip not in events] + long_events:
        windows[clip] = windows_of(clip, descriptors.lengths[clip.video], size)
        if with_spans:
            cells[clip] = cells_of(descriptors.span(clip), descriptors.cuts(clip.video), size)
    wanted = [] if window else [*clips, *every_event]
    wanted += [part for clip in windows for part in (*windows[clip], *_windows_of_cells(clip, cells.get(clip, [])))]
    check_room_to_predict(clip_set.collection, len(wanted), len(model.classes))
    rows = quantise(workspace, descriptors, codebooks_of(workspace, model), wanted)
    return Predictor(model, descriptors, window, events, windows, cells, rows)


def _events_of(descriptors: Descriptors, model: Model | NameModel) -> dict[Clip, list[Clip]]:
    """Of each recording that is judged by its events alone.

    A model with a class for empty clips must judge those too, and so must names in a video where nothing ever moves.
    """
    found = {}
    for clip in descriptors.clip_set.clips:
        start, end = descriptors.span(clip)
        events = descriptors.events_in(clip) if end - start > _RECORDING_IN_CLIPS * model.clip_seconds else None
        if events is not None and (model.declines.empty or (events and isinstance(model, NameModel))):
            found[clip] = events
    return found


def _windows_of_cells(clip: Clip, cells: Sequence[Cell] | None) -> list[Clip]:
    return [clip] if cells is None else [replace(clip, span=cell.window) for cell in cells]
