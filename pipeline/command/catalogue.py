"""Every task, declared once for `video-rtm` and for Luigi. Its flags are declared in `workflows/options.py`.

Workflows are named and not imported, so that help loads no numerics.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from pipeline.storage.files import absolute
from pipeline.workflows.options import FLAGS, Flag, Options

if TYPE_CHECKING:
    from pipeline.stages.workspace import Workspace
    from pipeline.storage.outputs import Outcome


@dataclass(frozen=True)
class Task:
    """`workflow`, `files` and `target` each name a member of a module in `pipeline.workflows`."""

    name: str
    summary: str
    workflow: str
    example: str = "videos"  # the words after its sub-command
    files: str = ""  # its results' names, or a function of the options that gives them
    target: str = ""  # without `files`, it runs whenever it is asked for; this function gives Luigi its output
    follows: str = ""  # the last stage that Luigi shows as a task before it
    is_stage: bool = False  # it stops its workflow after the stage of its name
    has_demo: bool = False
    reads_collection: bool = True

    @property
    def flags(self) -> dict[Flag, str]:
        """With their help, those of this task alone first."""
        special = {flag: flag.helps[self.name] for flag in FLAGS if self.name in flag.helps}
        return special | {f: f.shared for f in FLAGS if f.shared and self.reads_collection and f not in special}

    def options(self, given: Mapping[str, Any], *, name: str = "") -> Options:
        from pipeline.storage.cache import Cache
        from pipeline.workflows import demo

        paths = {flag.name: absolute(given[flag.name]) for flag in FLAGS if flag.kind is Path and given.get(flag.name)}
        options = Options(name or self.name, **{**given, **paths})
        if self.has_demo and not options.collection:
            return replace(options, collection=demo.folder_in(Cache(options.workdir)))
        return options

    def results(self, options: Options) -> dict[str, Path]:
        """Where each of its `files` goes."""
        from pipeline.storage.outputs import MODEL, OutputFolder

        names, folder = member(self.files), OutputFolder(options.results_folder, self.name)
        names = names(options) if callable(names) else names
        return {name: folder.path / (folder.model_name if name == MODEL else name) for name in names}

    def perform(self, workspace: Workspace, options: Options) -> Outcome:
        from pipeline.storage.outputs import Outcome
        from pipeline.workflows.running import run

        if self.is_stage:
            self.perform_stage_of(self, workspace, options)
            return Outcome([])
        if self.files:
            return self.with_paths(run(member(self.workflow), workspace, options), options)
        return member(self.workflow)(workspace, options)

    def perform_stage_of(self, root: Task, workspace: Workspace, options: Options) -> None:
        from pipeline.stages.workspace import Pending, Stage
        from pipeline.workflows.running import run

        with suppress(Pending):
            run(member(root.workflow), replace(workspace, until=Stage[self.name]), options)

    def with_paths(self, outcome: Outcome, options: Options) -> Outcome:
        paths = [str(path) for path in self.results(options).values() if path.exists()]
        return replace(outcome, lines=outcome.lines + paths)


def member(name: str) -> Any:
    return resolve_name(f"pipeline.workflows.{name}")


def _stage(name: str, summary: str, follows: str = "", workflow: str = "features:first_stages") -> Task:
    return Task(name, summary, workflow, target="clean:cache_folder", follows=follows, is_stage=True, has_demo=True)


TASKS = (
    Task(
        "Overview",
        "Show what a pile holds: its topics, copies, blank and damaged videos, and oddest clips. It needs no labels.",
        "overview:overview",
        "pile --config pretrained",
        files="overview:FILES",
        follows="Fit",
    ),
    Task(
        "Events",
        "Find when and where something happens before a fixed camera. It needs no labels.",
        "events:events",
        "recordings --export clips",
        files="events:FILES",
        follows="Extract",
    ),
    Task(
        "Search",
        "Find the videos or moments that fit some words, say them, or are like an example. It needs no labels.",
        "search:search",
        'pile --text "a dog on a beach" --top 10 --export clips',
        files="search:FILES",
        follows="Fit",
    ),
    Task(
        "Label",
        "Label a collection in the browser, while a model learns from you. With no collection, try it on the demo.",
        "label:label",
        "pile --output-dir sorted",
        target="label:labels_file",
        has_demo=True,
    ),
    Task(
        "Import",
        "Turn the labels of BORIS, ELAN, Raven, Audacity, LosslessCut, Label Studio or ActivityNet into a manifest.",
        "importing:import_labels",
        "videos --labels events.tsv --output-dir imported",
        files="importing:FILES",
    ),
    Task(
        "Evaluate",
        "Train on one part of a collection and score on the rest, or score a model. With no collection, run the demo.",
        "evaluate:evaluate",
        "videos --config fast",
        files="evaluate:files_of",
        follows="Fit",
        has_demo=True,
    ),
    Task(
        "Train",
        "Fit a model on every labelled video.",
        "train:train",
        "videos --output-dir trained",
        files="train:FILES",
        follows="Fit",
    ),
    Task(
        "Predict",
        "Label a folder, a manifest or one video, and sort it by class.",
        "predict:predict",
        "pile --model trained/model.h5 --export folders",
        files="predict:files_of",
        follows="Quantise",
    ),
    Task(
        "Retrain",
        "Train a candidate if anything has changed, and promote it if it is good enough.",
        "retrain:retrain",  # it follows no stage, since it holds the registry through them all
        "videos --registry registry",
        target="retrain:current_model",
    ),
    Task(
        "Rollback",
        "Make an earlier version, or any that you name, the registry's current model.",
        "retrain:roll_back",
        "--registry registry",
        target="retrain:current_model",
        reads_collection=False,
    ),
    Task(
        "Features",
        "Write a collection's counts to bow.h5.",
        "features:features",
        files="features:FILES",
        follows="Quantise",
    ),
    Task(
        "Compare",
        "Run the paper's experiments on a collection.",
        "compare:compare",
        files="compare:FILES",
        follows="Quantise",
    ),
    Task(
        "Clean",
        "Show the cache's size, and remove what no collection still in use needs.",
        "clean:clean",
        "--dry-run",
        target="clean:cache_folder",
        reads_collection=False,
    ),
    _stage("Scan", "List and hash the videos."),
    _stage("Extract", "Decode each video once, and cache its descriptors of look, motion and sound.", "Scan"),
    _stage("Codebook", "Fit the codebooks on the training videos.", "Extract"),
    _stage("Quantise", "Turn descriptors into counts.", "Codebook"),
    _stage("Fit", "Train the Relevance Topic Model on the training videos.", "Quantise", "evaluate:evaluate"),
)
