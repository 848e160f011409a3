"""Evaluate with a model: score it on a labelled collection, and fit nothing."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.analysis.evaluation import describe_scoring, figures_of
from pipeline.collection.entries import NO_TAGS, TEST, Collection, Entry, parse_tags
from pipeline.collection.labels import check_copies, check_labels, classes_of, has_tags, lone_tag_as_class, plain
from pipeline.collection.ranges import has_ranges
from pipeline.collection.splitting import Split
from pipeline.errors import PipelineError, name_some
from pipeline.formats.model import Model, read_model
from pipeline.formats.predictions import Predictions, write_predictions
from pipeline.pages.evaluation import write_scoring_page
from pipeline.pages.page import GALLERY, Pictures
from pipeline.stages.extract import Descriptors, check_readable, extract
from pipeline.stages.needs import check_room_to_predict
from pipeline.stages.ready_counts import ReadyCounts, holds_ready_counts
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.files import write_json
from pipeline.storage.outputs import Outcome
from pipeline.workflows import demo
from pipeline.workflows.event_scoring import event_metrics, labelled_ranges
from pipeline.workflows.options import Options
from pipeline.workflows.predictor import Predictor, answer
from pipeline.workflows.running import list_videos, open_results, publish, warnings_of
from pipeline.workflows.train import as_training_rows

FILES = ("metrics.json", "predictions.csv", "report.html")
_MAKER = "Evaluate-model"  # another question than Evaluate's, whose files in the same folder are therefore kept


@dataclass(frozen=True)
class Evaluated:
    """An evaluation for a program, which needs no files."""

    metrics: dict[str, Any]
    predictions: Predictions
    model: Model
    warnings: list[str]


@dataclass(frozen=True)
class _TestSet:
    answers: Predictor
    labelled: Descriptors  # with the rows whose labels the model lacks, if there are ranges
    is_marked: bool  # as test, by the collection's split
    unknown_labels: dict[str, int]  # that the model lacks, with the rows that have each


def score(workspace: Workspace, options: Options, model_file: Path, *, is_demo: bool) -> Outcome:
    results, model = open_results(options, _MAKER, FILES), workspace.remember(read_model, model_file)
    results.check_spares([model_file, options.source], FILES)
    if is_demo:
        demo.generate(workspace)
    test = _prepare(workspace, model, options.source)
    descriptors = test.answers.descriptors

    def write(folder: Path) -> Outcome:
        scored, notices = _assess(workspace, model, test, synthetic=is_demo), [demo.NOTICE] * is_demo
        write_json(folder / "metrics.json", scored.metrics)
        write_predictions(folder / "predictions.csv", scored.predictions)
        pictures = Pictures(descriptors.thumbnail, results.path, workspace.workers)
        write_scoring_page(
            folder / "report.html", options.source.name, scored.metrics, scored.predictions, notices, pictures
        )
        is_whole = scored.metrics.get("events", {}) is not None
        return Outcome(notices + describe_scoring(scored.metrics), scored.warnings, is_whole=is_whole)

    asked = [descriptors.clip_set.identity(), test.answers.rows.key, test.is_marked, test.unknown_labels]
    asked += labelled_ranges(test.labelled.clip_set.clips)
    return publish(workspace, results, [FILES, *asked, str(model_file), model.checksum], write, [GALLERY])


def score_model(workspace: Workspace, model: Model, collection: Path | Collection, min_familiarity: float) -> Evaluated:
    """As `score`, but it writes no results."""
    rules = workspace.settings.prediction.model_copy(update={"min_familiarity": min_familiarity})
    workspace = replace(workspace, settings=workspace.settings.model_copy(update={"prediction": rules}))
    return _assess(workspace, model, _prepare(workspace, model, collection), synthetic=False)


def about_the_run(workspace: Workspace, source: Descriptors | ReadyCounts, *, synthetic: bool) -> dict[str, Any]:
    """The end of metrics.json."""
    kinds = {"skipped": source.clip_set.skipped, "partial": source.partial}
    return {
        "synthetic": synthetic,
        **{kind: [{"path": n.entry.name, "reason": n.reason} for n in notes] for kind, notes in kinds.items()},
        "seconds": {stage: round(seconds, 2) for stage, seconds in workspace.seconds.items()},
        "settings": workspace.settings.model_dump(mode="json"),
    }


@once
def _prepare(workspace: Workspace, model: Model, source: Path | Collection) -> _TestSet:
    """Only the videos that are scored are decoded."""
    if isinstance(source, Path) and holds_ready_counts(source):
        raise PipelineError(f"{source} holds ready counts, but --model counts by its own codebooks; give the videos")
    features = model.features  # a model that cannot read videos is refused before any is hashed
    collection, is_marked, unknown = workspace.remember(_relabel, list_videos(workspace, source), model)
    clip_set = scan(workspace, collection)
    skipped = collection.skipped + [note for note in clip_set.skipped if note.entry.label]
    clips = [clip for clip in clip_set.clips if clip.label]
    check_copies(collection.source, clips)
    check_room_to_predict(collection, len(clips), len(model.classes))
    descriptors = extract(workspace, replace(clip_set, clips=clips, skipped=list(dict.fromkeys(skipped))), features)
    check_readable(descriptors.clip_set, workspace.settings.videos.max_unreadable)
    # With recordings joined, overlaps settled and long ranges divided.
    descriptors = as_training_rows(workspace, descriptors, model.clip_seconds)
    descriptors = descriptors.with_clips([replace(clip, split=TEST) for clip in descriptors.clip_set.clips])
    test = Split([clip for clip in descriptors.clip_set.clips if {*clip.classes} <= {*model.classes}]).test
    if not classes_of(test):
        raise PipelineError(f"{collection.source}: no video with a label of {model.path} is usable; fix or add some")
    answers = answer(workspace, model, replace(descriptors.clip_set, clips=test), with_spans=False)
    return _TestSet(answers, descriptors, is_marked, unknown)


def _relabel(collection: Collection, model: Model) -> tuple[Collection, bool, dict[str, int]]:
    """The rows to score get the model's spelling of their labels, and all others lose theirs.

    Among ranges, a label that the model lacks stays: it tells where there is none of the model's classes.
    """
    check_labels(collection)
    if not model.has_tags:
        collection = lone_tag_as_class(collection)
    # A range is in the group, and on the side, of its video's row.
    wholes = {entry.path: entry for entry in collection.entries if not entry.span}
    entries = [
        replace(entry, group=entry.group or whole.group, split=entry.split or whole.split)
        for entry in collection.entries
        for whole in [wholes.get(entry.path, entry) if entry.span else entry]
    ]
    if is_marked := any(entry.split == TEST for entry in entries):
        entries = [entry if entry.split == TEST else replace(entry, label="", tags=None) for entry in entries]
    _check_scorable(collection.source, entries, model, is_marked=is_marked)
    spellings = {plain(name): name for name in model.classes}
    unknown = Counter(name for entry in entries for name in entry.classes if plain(name) not in spellings)
    keeps_unknown = has_ranges(entries)

    def relabelled(entry: Entry) -> Entry:
        known = [spellings[plain(name)] for name in entry.classes if name not in unknown]
        if model.has_tags and entry.label:  # with none of the model's tags, it is a row to which none must be given
            return replace(entry, **parse_tags([*known, NO_TAGS]))
        return replace(entry, label="".join(known) or entry.label * keeps_unknown, tags=None)

    return replace(collection, entries=list(map(relabelled, entries))), is_marked, dict(unknown.most_common())


def _check_scorable(source: Path, entries: list[Entry], model: Model, *, is_marked: bool) -> None:
    if not (labels := classes_of(entries)):
        which = "labelled videos marked test" if is_marked else "labelled videos"
        raise PipelineError(f"{source} has no {which} to score {model.path} on; label some, or use Predict")
    if {*map(plain, labels)}.isdisjoint(map(plain, model.classes)):
        raise PipelineError(
            f"{source} is labelled {name_some(labels)}, but {model.path} knows only {name_some(model.classes)}; "
            "use its names, or another --model"
        )
    if not model.has_tags and has_tags(entries) and (rows := [e for e in entries if e.label and len(e.classes) != 1]):
        raise PipelineError(
            f"{source} has several tags or none in {name_some(rows)}, but {model.path} gives each video one class; "
            "give those rows one tag, or use a model that was trained on tags"
        )


def _assess(workspace: Workspace, model: Model, test: _TestSet, *, synthetic: bool) -> Evaluated:
    descriptors, settings = test.answers.descriptors, workspace.settings
    with workspace.working(Stage.Results, "Evaluate"):
        predictions = test.answers.predictions(min_familiarity=0)
        metrics = figures_of(predictions, settings.prediction)
    events, unscored = event_metrics(workspace, test.labelled, [(model, test.labelled.clip_set.clips)], model.classes)
    metrics |= events | {"model": str(model.path), "test_split": test.is_marked, "unknown_labels": test.unknown_labels}
    metrics |= about_the_run(workspace, descriptors, synthetic=synthetic)
    metrics["settings"] = model.features.tables() | settings.model_dump(mode="json", include={"prediction", "videos"})
    return Evaluated(metrics, predictions, model, warnings_of(descriptors) + unscored)
