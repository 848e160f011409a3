"""Predict: label a collection with a model file alone, or by the names of its classes, and sort it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.analysis.days import DAILY, events_in, write_daily
from pipeline.analysis.recall import RecallPlan, plan_recall
from pipeline.analysis.spans import spans_by_class
from pipeline.analysis.suggestions import with_runners_up, write_suggestions
from pipeline.collection.clips import ClipSet
from pipeline.collection.entries import TAG_SEPARATOR, Collection
from pipeline.collection.labels import plain
from pipeline.errors import MAX_CLASSES, PipelineError, name_some
from pipeline.formats import answers as stored
from pipeline.formats.answers import Run
from pipeline.formats.model import Model, read_model
from pipeline.formats.predictions import (
    Judged,
    Prediction,
    extra_columns,
    with_times_of_day,
    write_predictions,
    write_skipped,
    write_spans,
)
from pipeline.pages.page import GALLERY, Pictures
from pipeline.pages.prediction import write_prediction_page
from pipeline.settings import Features
from pipeline.stages.export import FOLDERS, describe_exports, export, narrowed, parse_exports, parse_only, sources_of
from pipeline.stages.extract import check_readable
from pipeline.stages.names import NameModel, texts_of
from pipeline.stages.scan import scan
from pipeline.stages.times_of_day import starts_of
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Exports, Outcome, OutputFolder
from pipeline.storage.text import say
from pipeline.workflows.appending import Earlier, due_for_export, export_key
from pipeline.workflows.predictor import Predictor, answer
from pipeline.workflows.running import Options, list_videos, open_results, partly_done, publish, warnings_of

FILES = ("predictions.csv", "skipped.csv", "to_label.csv", "report.html")
SPANS = "spans.csv"


def files_of(options: Options) -> tuple[str, ...]:
    return (*FILES, SPANS) if options.window else FILES


def predict(workspace: Workspace, options: Options) -> Outcome:
    results, kinds = open_results(options, "Predict", files_of(options)), parse_exports(options.export)
    if options.only and not kinds:
        raise PipelineError("--only limits what is exported; add --export, such as --export clips")
    collection = list_videos(workspace, options.source)
    workspace.remember(_check_inputs_survive, options, collection)
    model, recall = workspace.remember(_choose_model, workspace, options), None
    only = parse_only(options.only, model.classes) if options.only else []
    if options.recall and isinstance(model, Model):
        recall = plan_recall(model, options.recall)
        model = model.with_thresholds(recall.thresholds)
    clip_set = scan(workspace, collection)
    new = workspace.remember(_not_yet_judged, results.path, clip_set) if options.append else clip_set
    answers = answer(workspace, model, new, options.window)
    descriptors = answers.descriptors
    if not options.append:
        check_readable(descriptors.clip_set, allowed=1)
    present = replace(clip_set, skipped=descriptors.clip_set.skipped) if options.append else descriptors.clip_set
    replaced = [SPANS, DAILY, GALLERY]

    def write(folder: Path) -> Outcome:
        # Only now is the folder ours alone, and another run may have added to it meanwhile.
        is_appended = options.append or stored.has_been_appended_to(results.path)
        if not is_appended:
            replaced.append(stored.FOLDER)
        earlier = Earlier(stored.read_runs(results.path) if is_appended else [])
        run = _judge(answers, 0 if recall else workspace.settings.prediction.min_familiarity)
        run = replace(earlier.followed_by(run, present, afresh=not options.append), is_appended=is_appended)
        runs = stored.standing([*earlier.runs, run])
        exports, uncut = _export(workspace, runs, kinds, only, present, folder, model.features)
        if not options.append or earlier.lacks(runs[-1]):
            stored.write_run(folder, results.path, runs[-1])
        if options.append and not earlier.runs:
            _keep_unrecorded_tables(results, folder)
        _write_tables_and_report(workspace, folder, options, runs if options.append else runs[-1:], present, recall)
        lines = _summary(run)
        if options.append:
            lines.append(f"Kept the answers for {sum(len(kept.judged) for kept in runs[:-1]):,} earlier video(s)")
        elif is_appended:
            lines.append("The answers of earlier runs are kept; --append lists them again")
        lines += describe_exports(exports, kinds, results.path)
        if (folder / SPANS).exists() and not options.window:
            lines.append(f"Listed the spans in {results.path / SPANS}")
        if (folder / DAILY).exists():
            lines.append(f"Counted the events of each day in {results.path / DAILY}")
        warnings = warnings_of(descriptors) + uncut
        if recall:
            lines, warnings = lines + recall.lines, warnings + recall.warnings
        # The next run must not tell of these videos as new again.
        outcome = Outcome(lines, warnings, 0, not (options.append and run.judged), exports)
        return partly_done(workspace, outcome, present, has_failures=bool(uncut))

    # What is new changes as soon as it is published, so an appending run goes by the whole collection.
    asked = [clip_set.identity(), descriptors.clip_set.warnings(), None if options.append else answers.rows.key]
    flags = [options.window, kinds, only, options.recall]
    return publish(workspace, results, [FILES, *asked, model.checksum, *flags], write, replaced)


def answer_collection(
    workspace: Workspace, model: Model, collection: Path | Collection, window: float | None, *, with_spans: bool
) -> Predictor:
    """As `predict`, but it writes no results."""
    answers = answer(
        workspace, model, scan(workspace, list_videos(workspace, collection)), window, with_spans=with_spans
    )
    check_readable(answers.descriptors.clip_set, allowed=1)
    return answers


def _not_yet_judged(results: Path, clip_set: ClipSet) -> ClipSet:
    judged = Earlier(stored.read_runs(results)).keys
    return replace(clip_set, clips=[clip for clip in clip_set.clips if clip.key not in judged])


def _judge(answers: Predictor, min_familiarity: float) -> Run:
    descriptors, starts = answers.descriptors, starts_of(answers.descriptors)
    spans = zip(descriptors.clip_set.clips, answers.spans(min_familiarity), strict=True)
    return Run(
        [Judged(clip, descriptors.lengths[clip.video], with_times_of_day(parts, starts)) for clip, parts in spans],
        replace(answers.predictions(min_familiarity), starts=starts),
        [clip.key for clip in descriptors.clip_set.clips for _ in (answers.windows[clip] if answers.window else [0])],
        replace(answers.suggestions(), recall_thresholds=None),
        descriptors.thumbnail,
        has_windows=bool(answers.window),
        has_tags=answers.model.has_tags,
    )


def _export(
    workspace: Workspace,
    runs: Sequence[Run],
    kinds: Sequence[str],
    only: Sequence[str],
    present: ClipSet,
    folder: Path,
    features: Features,
) -> tuple[Exports, list[str]]:
    """It notes in the last run what was exported."""
    due, limits = {}, {}
    for kind in kinds:
        videos, limits[kind] = due_for_export(runs, kind, present, only)
        due[kind] = [video._replace(spans=spans_by_class(video.spans)) for video in videos]
    exports, uncut = export(workspace, due, folder, limits, features)
    standing = {judged.clip.video.digest for run in runs for judged in run.judged}
    unfinished = {key.partition(" ")[0] for key in runs[-1].replaces} - standing
    for kind, judged in due.items():
        renewed = exports.renewed[FOLDERS[kind]]
        for clip in (video.clip for video in judged if kind != "timeline"):
            if renewed.issuperset(sources_of(kind, clip, limits[kind].get(clip.video))):
                for key in [export_key(kind, name) for name in only] or [export_key(kind)]:
                    runs[-1].exported.setdefault(key, {}).setdefault(clip.key, []).append(str(clip.path))
        renewed.update(narrowed(kind, list(unfinished), only or None))
    return exports, uncut


def _write_tables_and_report(
    workspace: Workspace,
    folder: Path,
    options: Options,
    runs: Sequence[Run],
    present: ClipSet,
    recall: RecallPlan | None,
) -> None:
    has_windows, has_tags = any(run.has_windows for run in runs), any(run.has_tags for run in runs)
    predictions, spans = [run.predictions for run in runs], [video.spans for run in runs for video in run.judged]
    # A label is given by a path, which may be another video's by now.
    unmoved = {(clip.path, clip.video) for clip in present.clips}
    suggested = [pair for run in reversed(runs) for pair in with_runners_up(run.suggested)]
    suggested = [(row, second) for row, second in suggested if (row.clip.path, row.clip.video) in unmoved]
    write_predictions(folder / "predictions.csv", *predictions, with_times=has_windows)
    write_skipped(folder / "skipped.csv", [note for part in predictions for note in part.skipped])
    write_suggestions(folder / "to_label.csv", suggested)
    if has_windows or any(map(_is_divided, (video for run in runs for video in run.judged))):
        rows, extras = [span for video in spans for span in video], extra_columns(predictions)
        write_spans(folder / SPANS, rows, with_tags=has_tags, with_content=options.append, extras=extras)
    events = events_in(video for run in runs for video in run.judged)
    if any(video[0].time for video in spans):
        write_daily(folder / DAILY, events)
    thumbnails = {judged.clip.video: run.thumbnail for run in runs for judged in run.judged}
    pictures = Pictures(lambda clip: thumbnails[clip.video](clip), options.results_folder, workspace.workers)
    write_prediction_page(
        folder / "report.html", options.source.name, predictions, spans, suggested, pictures, events, recall
    )


def _keep_unrecorded_tables(results: OutputFolder, folder: Path) -> None:
    """An earlier release wrote them, and kept nothing from which they could be made again."""
    for table in (results.path / name for name in ("predictions.csv", SPANS) if results.has_made(name)):
        kept = table.copy(folder / table.with_stem(f"{table.stem}.earlier").name)
        say(f"warning: rows cannot be added to {table}, which is from an earlier release; it is kept as {kept.name}")


def _check_inputs_survive(options: Options, collection: Collection) -> None:
    inputs = [options.source, *(entry.path for entry in collection.entries)]
    replaced = [SPANS, *(FOLDERS[kind] for kind in parse_exports(options.export))]
    OutputFolder(options.results_folder, "Predict").check_spares(inputs, replaced)


def _choose_model(workspace: Workspace, options: Options) -> Model | NameModel:
    if options.model and not options.classes:
        return read_model(options.model)
    if options.model or not options.classes:
        raise PipelineError(
            "Predict needs either --model, a model.h5 from Train, Evaluate or Retrain, or else --classes"
        )
    if options.recall:
        raise PipelineError(
            "--recall needs held-out scores, and --classes has none; label some videos, and use --model"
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


def _is_divided(video: Judged) -> bool:
    return video.spans[0].clip.span != video.clip.span


def _summary(run: Run) -> list[str]:
    """It counts what is exported: a video that is judged in parts by its spans, and any other by its one answer."""

    def tally(answers: Iterable[Prediction]) -> str:
        counts = Counter(name for answer in answers for name in answer.classes or [answer.note]).most_common()
        return f": {name_some([f'{name} {count}' for name, count in counts])}" if counts else ""

    clips = run.predictions.clips
    divided = {video.clip for video in run.judged if _is_divided(video)}
    kind = "window(s)" if run.has_windows else "range(s)"
    parts = f"{len(clips)} {kind} of " if run.has_windows or any(clip.span for clip in clips) else ""
    rows = (row for row in run.predictions if run.has_windows or row.clip not in divided)
    lines = [f"Labelled {parts}{len({clip.name for clip in clips})} video(s){tally(rows)}"]
    if divided:
        spans = (span for video in run.judged if video.clip in divided for span in spans_by_class(video.spans))
        lines.append(f"Spans in {len({clip.name for clip in divided})} video(s){tally(spans) or ': none'}")
    return lines
