"""Predict: label a collection with a model file alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.analysis.suggestions import suggest, write_suggestions
from pipeline.collection.clips import Clip, ClipSet, windows_of
from pipeline.errors import PipelineError, name_some
from pipeline.formats.model import Model, read_model
from pipeline.formats.predictions import Predictions, joined, write_predictions, write_skipped
from pipeline.pages.page import Pictures
from pipeline.pages.prediction import write_prediction_page
from pipeline.stages.codebook import codebooks_of
from pipeline.stages.extract import Descriptors, check_readable, extract
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.workflows.running import Options, list_videos, open_results, publish, warnings_of

FILES = ("predictions.csv", "skipped.csv", "to_label.csv", "report.html")
_CLIPS_AT_ONCE = 256


def predict(workspace: Workspace, options: Options) -> Outcome:
    results, window = open_results(options, FILES), options.window
    if options.model is None:
        raise PipelineError("Predict needs --model: a model.h5 from Train, Evaluate or Retrain")
    model = workspace.remember(read_model, options.model)
    clip_set = scan(workspace, list_videos(workspace, options.source))
    descriptors, clips, rows = encode(workspace, model, clip_set, window, workspace.settings.videos.max_unreadable)
    videos, skipped = find_near_copies(workspace, descriptors).clip_set.clips, descriptors.clip_set.skipped
    least = workspace.settings.prediction.min_familiarity

    def write(folder: Path) -> Outcome:
        predictions = replace(classify(model, rows, clips, least), skipped=skipped)
        whole = classify(model, rows, videos, least) if window else replace(predictions, clips=videos)
        suggested = suggest(whole, lambda some: np.vstack([model.topics(rows.read(part)) for part in _batches(some)]))
        write_predictions(folder / "predictions.csv", predictions, with_times=bool(window))
        write_skipped(folder / "skipped.csv", skipped)
        write_suggestions(folder / "to_label.csv", suggested)
        title, pictures = options.source.name, Pictures(descriptors.thumbnails, results.path)
        write_prediction_page(folder / "report.html", title, whole, predictions, suggested, pictures)
        tally = Counter(answer.predicted or answer.note for answer in predictions).most_common()
        line = f"Labelled {f'{len(clips)} windows of ' if window else ''}{len(videos)} video(s)"
        found = f": {name_some([f'{name} {count}' for name, count in tally])}" if tally else ""
        return Outcome([line + found], warnings_of(descriptors))

    inputs = [FILES, descriptors.clip_set.identity(), rows.key, model.checksum, window]
    return publish(workspace, results, inputs, write)


def encode(
    workspace: Workspace, model: Model, clip_set: ClipSet, window: float | None, max_unreadable: float
) -> tuple[Descriptors, list[Clip], Quantised]:
    """The readable clips, or their windows, and their blocks by the model's own features and codebooks."""
    descriptors = extract(workspace, clip_set, model.features)
    check_readable(descriptors.clip_set, max_unreadable)
    clips = descriptors.clip_set.clips
    if window:
        clips = [part for clip in clips for part in windows_of(clip, descriptors.seconds(clip.video), window)]
    return descriptors, clips, quantise(workspace, descriptors, codebooks_of(workspace, model), clips)


def classify(model: Model, rows: Quantised, clips: Sequence[Clip], min_familiarity: float = 0) -> Predictions:
    parts = [model.classify(some, rows.read(some)) for some in _batches(clips)]
    return replace(joined(parts, model.classes), min_familiarity=min_familiarity)


def _batches(clips: Sequence[Clip]) -> Iterator[Sequence[Clip]]:
    return (clips[start : start + _CLIPS_AT_ONCE] for start in range(0, len(clips), _CLIPS_AT_ONCE))
