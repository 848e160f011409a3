"""Label: serve a page on which a person labels a pile, and then train on those labels and sort it."""

import traceback
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.analysis.spans import spans_by_class
from pipeline.collection.entries import Collection
from pipeline.errors import PipelineError, name_some
from pipeline.formats.label_file import LabelFile
from pipeline.formats.predictions import Judged, write_spans
from pipeline.stages.export import FOLDERS, export
from pipeline.stages.extract import check_readable, extract
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.text import say
from pipeline.workflows import demo
from pipeline.workflows.answering import TAPE_SECONDS
from pipeline.workflows.running import Options, list_videos, run, warnings_of
from pipeline.workflows.train import train

if TYPE_CHECKING:
    from pipeline.pages.labelling.pile import Pile
    from pipeline.pages.labelling.session import Session

SORTED = "sorted.csv"
_MOST_NOTES = 5


def labels_file(options: Options) -> Path:
    return options.labels or options.results_folder / "labels.csv"


def label(workspace: Workspace, options: Options) -> Outcome:
    """It runs until it is stopped."""
    from pipeline.pages.labelling.labels import Labels
    from pipeline.pages.labelling.server import Desk, serving
    from pipeline.pages.labelling.session import Session

    if options.source == demo.folder_in(workspace.cache):
        demo.generate(workspace)
    file, collection = LabelFile(labels_file(options)), list_videos(workspace, options.source)
    if not collection.entries:
        raise PipelineError(f"{options.source} holds no videos to label; check --collection")
    desk = Desk(options.source.name, file.path)
    with serving(desk, options.port or 0) as address, workspace.cache.in_use():
        print(address, flush=True)
        say(f"Open that address in your browser. Labels are saved to {file.path}. Ctrl-C stops the page.")
        with closing(open_pile(workspace, options, collection, file)) as pile:
            workspace.workers.close()
            if (labels := Labels(file)).lost:
                say(f"warning: {file.path} lacks {labels.lost[0]} of the page's changes; the page can put them back")
            desk.session = Session(workspace, pile, labels)
            while True:
                desk.export = _train_and_export(workspace, options, desk.session, desk.exports_wanted.get())


def open_pile(workspace: Workspace, options: Options, collection: Collection, file: LabelFile) -> Pile:
    """Read the videos, and bring the labels file up to date with them."""
    pile = run(lambda own, _: _read_pile(own, collection), workspace, options)
    clips, is_demo = pile.descriptors.clip_set.clips, options.source == demo.folder_in(workspace.cache)
    file.follow(clips, options.source)
    file.add_missing([replace(clip, label="", split="") for clip in clips] if is_demo else clips)
    if strays := [file.name_of(key) for key in file.marks if not pile.place(key)]:
        say(f"warning: labels in {file.path} whose videos are not in this pile are kept: {name_some(strays)}")
    if not file.marks and not options.labels and not options.output_dir:
        _point_to_earlier_labels(pile, file, options.source)
    return pile


def _point_to_earlier_labels(pile: Pile, file: LabelFile, source: Path) -> None:
    """A pile that has moved on its own gets another default folder."""
    for other in sorted(set(file.path.parents[1].glob("label-*/labels.csv")) - {file.path}):
        with suppress(PipelineError, OSError):
            (earlier := LabelFile(other)).follow(pile.descriptors.clip_set.clips, source)
            if count := sum(bool(pile.place(key)) for key in earlier.marks):
                say(f"warning: {other} has {count} label(s) of these videos; to use them, give it as --labels")


def _read_pile(workspace: Workspace, collection: Collection) -> Pile:
    from pipeline.pages.labelling.pile import Pile

    descriptors = extract(workspace, scan(workspace, collection), workspace.settings)
    check_readable(descriptors.clip_set, allowed=1)
    for warning in warnings_of(descriptors):
        say(f"warning: {warning}")
    return Pile(workspace, descriptors, TAPE_SECONDS)


def _train_and_export(workspace: Workspace, options: Options, session: Session, kinds: list[str]) -> dict[str, Any]:
    """The pile is sorted as the page shows it, which is what spot checks have judged. The model is for new videos."""
    results, lines = OutputFolder(options.results_folder, "Label"), list[str]()
    training = replace(options, task="Train", collection=session.labels.file.path, output_dir=results.path)
    try:
        with closing(workspace.workers):
            lines += _sort(workspace, session, kinds, results).lines
            if len({mark.label for mark in session.labels.now().marks.values()}) < 2:
                raise PipelineError("it needs labels of a second class, or of “None of these”.")
            trained = run(partial(train, task="Label"), replace(workspace, results={}), training)
    except Exception as error:  # the page goes on, whatever becomes of an export
        if not isinstance(error, PipelineError | OSError):
            traceback.print_exc()
        if not lines:
            return {"status": "failed", "lines": [str(error)]}
        return {"status": "sorted", "folder": str(results.path), "lines": [*lines, f"No model: {error}"]}
    lines += [f"{line}. Predict takes {results.model_name}." for line in trained.lines]
    lines += [f"Note: {warning}" for warning in trained.warnings[:_MOST_NOTES]]
    return {"status": "done", "folder": str(results.path), "lines": lines}


def _sort(workspace: Workspace, session: Session, kinds: list[str], results: OutputFolder) -> Outcome:
    if not (spans := spans_by_class(session.answers())):
        raise PipelineError("There is nothing to sort yet. Add a class, and label some videos.")
    counts = name_some([f"{name} {count}" for name, count in Counter(span.predicted for span in spans).most_common()])
    descriptors = session.pile.descriptors
    videos = {clip.path: Judged(clip, descriptors.lengths[clip.video], []) for clip in descriptors.clip_set.clips}
    for span in spans:
        videos[span.clip.path].spans.append(span)

    def write(folder: Path) -> Outcome:
        write_spans(folder / SORTED, spans + session.without_tags(), with_tags=session.labels.now().has_tags)
        exports, uncut = export(workspace, {kind: [*videos.values()] for kind in kinds}, folder)
        made = ", ".join([*(f"{FOLDERS[kind]}/" for kind in kinds), SORTED])
        return Outcome([f"Sorted your labels and the finds into {made}: {counts}", *uncut], exports=exports)

    results.check_spares(videos, [FOLDERS[kind] for kind in kinds])
    return results.publish("", write)
