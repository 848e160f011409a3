"""Label: serve a page on which a person labels a pile, and then sort it and save the model."""

import traceback
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING, Any

from pipeline.analysis.spans import spans_by_class
from pipeline.collection.entries import Collection
from pipeline.errors import PipelineError, name_some
from pipeline.formats.label_file import LabelFile
from pipeline.formats.predictions import Judged, write_spans
from pipeline.stages.export import FOLDERS, export
from pipeline.stages.extract import check_readable, extract, follow_subjects
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.text import say
from pipeline.workflows import demo
from pipeline.workflows.predictor import TAPE_SECONDS
from pipeline.workflows.running import Options, list_videos, run, warnings_of

if TYPE_CHECKING:
    from pipeline.pages.labelling.pile import Pile
    from pipeline.pages.labelling.routes import Backend
    from pipeline.pages.labelling.session import Session

SORTED = "sorted.csv"


def labels_file(options: Options) -> Path:
    return options.labels or options.results_folder / "labels.csv"


def label(workspace: Workspace, options: Options) -> Outcome:
    """It runs until it is stopped."""
    from pipeline.pages.labelling.exporting import Export
    from pipeline.pages.labelling.results import is_spans_table, without_results
    from pipeline.pages.labelling.routes import Backend
    from pipeline.pages.labelling.server import serving

    if options.source == demo.folder_in(workspace.cache):
        demo.generate(workspace)
    is_results = is_spans_table(options.source)
    file, collection = LabelFile(labels_file(options)), list_videos(workspace, options.source)
    if not collection.entries:
        raise PipelineError(f"{options.source} holds no videos to label; check the path")
    collection = without_results(collection) if is_results else collection
    results = options.source if is_results else _results_in(options.results_folder)
    backend = Backend(options.source.name, file.path, export := Export(options.results_folder))
    with serving(backend, options.port or 0) as address, workspace.cache.in_use():
        print(address, flush=True)
        say(f"Open that address in your browser. Labels are saved to {file.path}. Ctrl-C stops the page.")
        with closing(open_pile(workspace, options, collection, file)) as pile:
            workspace.workers.close()
            session = open_session(workspace, backend, pile, file, results)
            while True:
                with suppress(Empty):  # on Windows, Ctrl-C would not end an endless wait
                    export.outcome = _export(workspace, options, session, export.wanted.get(timeout=1))


def open_session(workspace: Workspace, backend: Backend, pile: Pile, file: LabelFile, results: Path | None) -> Session:
    """From here on, the page has its cards."""
    from pipeline.pages.labelling.labels import Labels
    from pipeline.pages.labelling.listings import Listings
    from pipeline.pages.labelling.results import adopt_classes, read_proposals
    from pipeline.pages.labelling.session import Session
    from pipeline.pages.labelling.views import Views

    if (labels := Labels(file)).lost:
        say(f"warning: {file.path} lacks {labels.lost[0]} of the page's changes; the page can put them back")
    try:
        proposals = read_proposals(results, pile) if results else []
    except PipelineError as error:  # it was edited, which is no reason to keep anyone from labelling
        proposals = []
        say(f"warning: results are not shown: {error}")
    if results and proposals:
        adopt_classes(labels, proposals)
        backend.results_name = results.name
    session = Session(workspace, pile, labels)
    backend.opened = session, Listings(session, Views(session, proposals))
    return session


def _results_in(folder: Path) -> Path | None:
    """The table that `Predict` or `Events` has left there."""
    tables = ("Predict", "spans.csv"), ("Predict", "predictions.csv"), ("Events", "spans.csv")
    return next((folder / name for task, name in tables if OutputFolder(folder, task).has_made(name)), None)


def open_pile(workspace: Workspace, options: Options, collection: Collection, file: LabelFile) -> Pile:
    """Read the videos, and bring the labels file up to date with them."""
    pile = run(lambda inner, _: _read_pile(inner, collection, options.topics), workspace, options)
    clips, is_demo = pile.descriptors.clip_set.clips, options.source == demo.folder_in(workspace.cache)
    file.follow(clips, options.source)
    file.add_missing([replace(clip, label="", split="") for clip in clips] if is_demo else clips)
    if strays := [file.name_of(key) for key in file.marks if not pile.clip_of(key)]:
        say(f"warning: labels in {file.path} whose videos are not in this pile are kept: {name_some(strays)}")
    if not file.marks and not options.labels and not options.output_dir:
        _point_to_earlier_labels(pile, file, options.source)
    return pile


def _point_to_earlier_labels(pile: Pile, file: LabelFile, source: Path) -> None:
    """A pile that has moved on its own gets another default folder."""
    for other in sorted(set(file.path.parents[1].glob("label-*/labels.csv")) - {file.path}):
        with suppress(PipelineError, OSError):
            (earlier := LabelFile(other)).follow(pile.descriptors.clip_set.clips, source)
            if count := sum(bool(pile.clip_of(key)) for key in earlier.marks):
                say(f"warning: {other} has {count} label(s) of these videos; to use them, give it as --labels")


def _read_pile(workspace: Workspace, collection: Collection, topic_count: int | None) -> Pile:
    from pipeline.pages.labelling.pile import Pile

    descriptors = extract(workspace, scan(workspace, collection), workspace.settings)
    check_readable(descriptors.clip_set, allowed=1)
    for warning in warnings_of(descriptors):
        say(f"warning: {warning}")
    descriptors = follow_subjects(workspace, descriptors, descriptors.clip_set.clips)
    return Pile(workspace, find_near_copies(workspace, descriptors), TAPE_SECONDS, topic_count)


def _export(workspace: Workspace, options: Options, session: Session, kinds: list[str]) -> dict[str, Any]:
    results = OutputFolder(options.results_folder, "Label")
    try:
        with closing(workspace.workers):
            outcome = run(lambda inner, _: _sort(inner, session, kinds, results), workspace, options)
    except Exception as error:  # the page goes on, whatever becomes of an export
        if not isinstance(error, PipelineError | OSError):
            traceback.print_exc()
        return {"status": "failed", "lines": [str(error)]}
    notes = [f"Note: {warning}" for warning in outcome.warnings]
    return {"status": "done", "folder": str(results.path), "lines": outcome.lines + notes}


def _sort(workspace: Workspace, session: Session, kinds: list[str], results: OutputFolder) -> Outcome:
    """The model that is saved is the one whose finds the page shows, and the spot checks have judged."""
    from pipeline.pages.labelling.sorting import sorted_clips, without_tags

    state, descriptors = session.current(), session.pile.descriptors
    if state.labels.version != session.labels.now().version and session.failure:
        raise PipelineError(f"The model has not followed your latest labels: {session.failure}")
    if not (spans := spans_by_class(sorted_clips(session.pile, state))):
        raise PipelineError("There is nothing to sort yet. Add a class, and label some videos.")
    counts = name_some([f"{name} {count}" for name, count in Counter(span.predicted for span in spans).most_common()])
    videos = {clip.path: Judged(clip, descriptors.lengths[clip.video], []) for clip in descriptors.clip_set.clips}
    for span in spans:
        videos[span.clip.path].spans.append(span)

    def write(folder: Path) -> Outcome:
        write_spans(folder / SORTED, spans + without_tags(state), with_tags=state.labels.has_tags)
        (folder / results.model_name).write_bytes(session.fitter.model_file(state.fitted))
        exports, uncut = export(workspace, {kind: [*videos.values()] for kind in kinds}, folder)
        made = ", ".join([*(f"{FOLDERS[kind]}/" for kind in kinds), SORTED])
        lines = [
            f"Sorted your labels and the finds into {made}: {counts}",
            f"Trained on {len(state.clips)} label(s). Predict takes {results.model_name}.",
        ]
        return Outcome(lines + uncut, warnings + results.warnings_on_model(), exports=exports)

    lost = session.labels.lost
    warnings = (
        [f"{session.labels.file.path} lacks {lost[0]} of the page's changes, which it can put back"] if lost else []
    )
    results.check_spares(videos, [FOLDERS[kind] for kind in kinds])
    return results.publish("", write)
