"""Evaluate: train on one part of a collection and score on the rest, or score a given model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.analysis.evaluation import Assessment, assess, describe
from pipeline.analysis.folds import Fold
from pipeline.collection.clips import ClipSet
from pipeline.collection.entries import Collection
from pipeline.collection.labels import check_classes, check_copies, check_trainable, lone_tag_as_class
from pipeline.collection.splitting import Split, evaluation_splits
from pipeline.errors import DamagedCacheError, PipelineError, cause_of
from pipeline.execution.progress import batches
from pipeline.formats.bow import write_bow
from pipeline.formats.predictions import write_copies, write_predictions, write_with_times
from pipeline.pages.evaluation import write_evaluation_page
from pipeline.pages.page import GALLERY, Pictures
from pipeline.stages.baselines import baselines_file, fit_with_baselines
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors, check_readable, extract, follow_subjects
from pipeline.stages.fit import Rows, model_file, read_fitted
from pipeline.stages.needs import check_room_to_evaluate, widths_of
from pipeline.stages.quantise import quantise
from pipeline.stages.ready_counts import ReadyCounts, holds_ready_counts, read_ready_counts
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.files import write_json
from pipeline.storage.outputs import Outcome
from pipeline.workflows import demo, scoring
from pipeline.workflows.event_scoring import event_metrics, labelled_ranges
from pipeline.workflows.options import Options
from pipeline.workflows.running import list_videos, open_results, publish, published, warnings_of
from pipeline.workflows.train import as_training_rows

FILES = ("metrics.json", "predictions.csv", "copies.csv", "doubts.csv", "bow.h5", "model.h5", "report.html")


@dataclass(frozen=True, eq=False)
class Folds:
    """One split, or one per fold, each with the blocks by codebooks that saw only its training side."""

    source: Descriptors | ReadyCounts
    splits: list[Split]
    rows: Sequence[Rows]


type RoomCheck = Callable[[Collection, Mapping[str, int], Workspace], None]  # given the blocks' widths


def files_of(options: Options) -> tuple[str, ...]:
    return scoring.FILES if options.model else FILES


def evaluate(workspace: Workspace, options: Options) -> Outcome:
    is_demo = options.source == demo.folder_in(workspace.cache)
    if options.model:
        return scoring.score(workspace, options, options.model, is_demo=is_demo)
    results = open_results(options, "Evaluate", FILES)
    if is_demo:
        demo.generate(workspace)
    folds = prepare_folds(workspace, options.source)
    source, planned = folds.source, _plan(workspace, folds)
    inputs = [
        FILES,
        source.clip_set.identity(),
        [fold.model.name for fold in planned],
        *labelled_ranges(source.clip_set.clips),
    ]
    if outcome := published(workspace, results, inputs):  # its models may have left the cache since
        return outcome
    failures = _fit_folds(workspace, folds)

    def write(folder: Path) -> Outcome:
        (folder / results.model_name).write_bytes(read_fitted(planned[0].model).content)
        notices, clips, lost = [demo.NOTICE] if is_demo else [], folds.splits[0].clips, list[str]()
        lines = ["The model was fitted, but could not be scored."]
        with _dispensable(folder, ["metrics.json", "predictions.csv", "copies.csv", "doubts.csv"], lost):
            assessment, unscored = _score_folds(workspace, folds, synthetic=is_demo)
            failures.extend(unscored)
            lines = describe(assessment.metrics)
            _write_tables(folder, assessment)
            with _dispensable(folder, ["report.html"], lost):
                linked_from = results.path if isinstance(source, Descriptors) else None
                pictures = Pictures(source.thumbnail, linked_from, workspace.workers)
                write_evaluation_page(folder / "report.html", options.source.name, assessment, notices, pictures)
        with _dispensable(folder, ["bow.h5"], lost):
            blocks = map(folds.rows[0].read, batches(clips, "bow.h5"))
            write_bow(folder / "bow.h5", clips, blocks, source.clip_set.collection.attribute_names)
        warnings = warnings_of(source) + failures + lost + results.warnings_on_model()
        return Outcome(notices + lines, warnings, exit_status=int(bool(lost)), is_whole=not failures + lost)

    replaced = [name for name in FILES if (results.path / name).resolve() != options.source.resolve()]
    return publish(workspace, results, inputs, write, [*replaced, GALLERY])


def fit_and_score(workspace: Workspace, collection: Path | Collection) -> scoring.Evaluated:
    """As `evaluate`, but it writes no results."""
    folds = prepare_folds(workspace, collection)
    warnings = warnings_of(folds.source) + _fit_folds(workspace, folds)
    assessment, unscored = _score_folds(workspace, folds, synthetic=False)
    predictions = replace(assessment.predictions, skipped=folds.source.clip_set.skipped)
    return scoring.Evaluated(assessment.metrics, predictions, assessment.first.model, warnings + unscored)


@once
def prepare_folds(
    workspace: Workspace, collection: Path | Collection, check_room: RoomCheck = check_room_to_evaluate
) -> Folds:
    def check(listed: Collection, widths: Mapping[str, int]) -> None:
        check_trainable(listed)
        check_room(listed, widths, workspace)

    settings = workspace.settings
    if isinstance(collection, Path) and holds_ready_counts(collection):
        ready = read_ready_counts(collection, check)
        splits = _divide(workspace, ready.clip_set)
        return Folds(ready, splits, [ready] * len(splits))
    collection = lone_tag_as_class(list_videos(workspace, collection))
    check(collection, widths_of(settings))
    clip_set = scan(workspace, collection)
    # Refuse a collection that cannot be divided before it is decoded, unless that depends on its lengths.
    if not clip_set.skipped and not any(clip.span for clip in clip_set.clips):
        _divide(workspace, clip_set)
    descriptors = extract(workspace, clip_set, settings, preload="rtm.baselines")
    check_readable(descriptors.clip_set, settings.videos.max_unreadable)
    descriptors = as_training_rows(workspace, descriptors)
    splits = _divide(workspace, descriptors.clip_set)
    rows = []
    for split in splits:
        described = follow_subjects(workspace, descriptors, split.train)
        rows.append(quantise(workspace, described, fit_codebooks(workspace, described, split.train), splits[0].clips))
    return Folds(descriptors, splits, rows)


def _fit_folds(workspace: Workspace, folds: Folds) -> list[str]:
    """Returns a warning for baselines that failed."""
    planned = _plan(workspace, folds)
    return sorted({line for fold in planned for line in fit_with_baselines(workspace, fold.rows, fold.split)})


def _score_folds(workspace: Workspace, folds: Folds, *, synthetic: bool) -> tuple[Assessment, list[str]]:
    """It comes with a warning if the events could not be scored."""
    with workspace.working(Stage.Results, "Evaluate"):
        assessment = assess(folds.source.clip_set, _plan(workspace, folds), workspace.settings.prediction)
    events, unscored = dict[str, Any](), list[str]()
    if isinstance(folds.source, Descriptors):
        trials = ((read_fitted(fold.model), fold.split.clips) for fold in _plan(workspace, folds))
        events, unscored = event_metrics(workspace, folds.source, trials, assessment.metrics["classes"])
    about = scoring.about_the_run(workspace, folds.source, synthetic=synthetic)
    return replace(assessment, metrics=assessment.metrics | events | about), unscored


@once
def _plan(workspace: Workspace, folds: Folds) -> list[Fold]:
    return [
        Fold(split, rows, model_file(workspace, rows, split.train), baselines_file(workspace, rows, split))
        for split, rows in zip(folds.splits, folds.rows, strict=True)
    ]


@contextmanager
def _dispensable(folder: Path, names: Sequence[str], lost: list[str]) -> Iterator[None]:
    """A failure costs these files, and not the model."""
    try:
        yield
    except DamagedCacheError:
        raise
    except Exception as error:
        for name in names:
            (folder / name).unlink(missing_ok=True)
        lost.append(f"could not make {', '.join(names)}: {cause_of(error)}")


def _write_tables(folder: Path, assessment: Assessment) -> None:
    write_json(folder / "metrics.json", assessment.metrics)
    write_predictions(folder / "predictions.csv", assessment.predictions)
    write_copies(folder / "copies.csv", assessment.copies)
    doubts = [(clip, (clip.name, clip.label, rival, round(doubt, 3))) for clip, rival, doubt in assessment.doubts]
    write_with_times(folder / "doubts.csv", ("path", "label", "rival", "doubt"), doubts)


@once
def _divide(workspace: Workspace, clip_set: ClipSet) -> list[Split]:
    source, clips, settings = clip_set.collection.source, clip_set.clips, workspace.settings
    check_classes(clip_set.collection, clips)
    check_copies(source, clips)
    splits = evaluation_splits(
        source, clips, folds=settings.evaluation.folds, test_share=settings.evaluation.test_share, seed=settings.seed
    )
    if not all(split.can_be_scored for split in splits):
        raise PipelineError(
            f"{source} has too few labels to train and test on; give each class at least two videos "
            "in different groups, or use Train"
        )
    return splits
