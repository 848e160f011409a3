"""Evaluate: train on one part of a collection and score on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.analysis.evaluation import Assessment, assess, describe
from pipeline.collection.clips import ClipSet
from pipeline.collection.entries import Collection
from pipeline.collection.labels import check_classes, check_copies, check_trainable, classes_of
from pipeline.collection.splitting import Split, evaluation_splits
from pipeline.errors import PipelineError
from pipeline.formats.bow import write_bow
from pipeline.formats.predictions import write_predictions, write_with_times
from pipeline.pages.evaluation import write_evaluation_page
from pipeline.pages.page import Pictures
from pipeline.settings import Settings
from pipeline.stages.baselines import Fitted, fit_with_baselines
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors, check_readable, extract
from pipeline.stages.fit import Rows
from pipeline.stages.quantise import quantise
from pipeline.stages.ready_counts import ReadyCounts, holds_ready_counts, read_ready_counts
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.files import write_json
from pipeline.storage.outputs import Outcome
from pipeline.storage.text import write_csv
from pipeline.workflows import demo
from pipeline.workflows.running import Options, list_videos, open_results, publish, warnings_of
from pipeline.workflows.train import as_training_rows

FILES = ("metrics.json", "predictions.csv", "copies.csv", "doubts.csv", "bow.h5", "model.h5", "report.html")


@dataclass(frozen=True)
class Folds:
    """One split, or one per fold, each with the blocks by codebooks that saw only its training side."""

    source: Descriptors | ReadyCounts
    splits: list[Split]
    rows: Sequence[Rows]


def evaluate(workspace: Workspace, options: Options) -> Outcome:
    results = open_results(options, FILES)
    if is_demo := options.source == demo.folder_in(workspace.cache):
        demo.generate(workspace)
    folds = prepare_folds(workspace, options.source)
    fitted = fit_folds(workspace, folds)

    def write(folder: Path) -> Outcome:
        assessment = score_folds(workspace, folds, fitted, synthetic=is_demo)
        attribute_names = folds.source.clip_set.collection.attribute_names
        write_json(folder / "metrics.json", assessment.metrics)
        write_predictions(folder / "predictions.csv", assessment.predictions)
        _write_reviews(folder, assessment)
        write_bow(folder / "bow.h5", assessment.split.clips, assessment.blocks, attribute_names)
        (folder / "model.h5").write_bytes(assessment.model.content)
        notices = [demo.NOTICE] if is_demo else []
        pictures = Pictures(folds.source.thumbnail, results.path if isinstance(folds.source, Descriptors) else None)
        write_evaluation_page(folder / "report.html", options.source.name, assessment, notices, pictures)
        return Outcome(notices + describe(assessment.metrics), warnings_of(folds.source))

    return publish(workspace, results, [FILES, folds.source.clip_set.identity(), [f.model.name for f in fitted]], write)


def prepare_folds(workspace: Workspace, collection: Path | Collection) -> Folds:
    settings = workspace.settings
    if isinstance(collection, Path) and holds_ready_counts(collection):
        ready = workspace.remember(read_ready_counts, collection)
        check_trainable(ready.clip_set.collection)
        splits = _divide(ready.clip_set, settings)
        return Folds(ready, splits, [ready] * len(splits))
    collection = list_videos(workspace, collection)
    check_trainable(collection)
    clip_set = scan(workspace, collection)
    # Refuse a collection that cannot be divided before it is decoded, unless that depends on its lengths.
    if not clip_set.skipped and not any(clip.span for clip in clip_set.clips):
        _divide(clip_set, settings)
    descriptors = extract(workspace, clip_set, settings, preload="rtm.baselines")
    check_readable(descriptors.clip_set, settings.videos.max_unreadable)
    descriptors = as_training_rows(workspace, descriptors)
    splits = _divide(descriptors.clip_set, settings)
    codebooks = [fit_codebooks(workspace, descriptors, split.train) for split in splits]
    return Folds(descriptors, splits, [quantise(workspace, descriptors, own, splits[0].clips) for own in codebooks])


def fit_folds(workspace: Workspace, folds: Folds) -> list[Fitted]:
    return [fit_with_baselines(workspace, rows, split) for rows, split in zip(folds.rows, folds.splits, strict=True)]


def score_folds(workspace: Workspace, folds: Folds, fitted: Sequence[Fitted], *, synthetic: bool = False) -> Assessment:
    with workspace.working(Stage.Results, "Evaluate"):
        assessment = assess(folds.source.clip_set, folds.splits, folds.rows, fitted, workspace.settings.prediction)
    notes = {"skipped": folds.source.clip_set.skipped, "partial": folds.source.partial}
    about_the_run = {
        "synthetic": synthetic,
        **{kind: [{"path": note.entry.name, "reason": note.reason} for note in own] for kind, own in notes.items()},
        "seconds": {stage: round(seconds, 2) for stage, seconds in workspace.seconds.items()},
        "settings": workspace.settings.model_dump(mode="json"),
    }
    return replace(assessment, metrics=assessment.metrics | about_the_run)


def _write_reviews(folder: Path, assessment: Assessment) -> None:
    copies = [(copy.clip.name, copy.original.name, copy.kind, copy.found_by) for copy in assessment.copies]
    write_csv(folder / "copies.csv", ("path", "copy_of", "kind", "found_by"), copies)
    doubts = [(clip, (clip.name, clip.label, rival, round(doubt, 3))) for clip, rival, doubt in assessment.doubts]
    write_with_times(folder / "doubts.csv", ("path", "label", "rival", "doubt"), doubts)


def _divide(clip_set: ClipSet, settings: Settings) -> list[Split]:
    source, clips = clip_set.collection.source, clip_set.clips
    check_classes(clip_set.collection, clips)
    check_copies(source, clips)
    splits = evaluation_splits(
        source, clips, folds=settings.evaluation.folds, test_share=settings.evaluation.test_share, seed=settings.seed
    )
    if any(not classes_of(split.test) or len(classes_of(split.train)) < 2 for split in splits):
        raise PipelineError(
            f"{source} has too few labels to train and test on; give each class at least two videos "
            "in different groups, or use Train"
        )
    return splits
