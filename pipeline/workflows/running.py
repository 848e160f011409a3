"""What all workflows share: their options, and how one is run and published."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from pipeline.collection.clips import ClipSet
from pipeline.collection.entries import Collection
from pipeline.collection.reading import is_manifest
from pipeline.errors import SHORTEST_WINDOW, DamagedCacheError, PipelineError
from pipeline.execution.process import place_kernels
from pipeline.execution.workers import Workers
from pipeline.settings import load_settings
from pipeline.stages.extract import Descriptors
from pipeline.stages.fit import MODELS
from pipeline.stages.ready_counts import ReadyCounts, holds_ready_counts
from pipeline.stages.scan import list_collection
from pipeline.stages.workspace import Pending, Stage, Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.files import key_of
from pipeline.storage.lookup import exists
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.releases import FITTING, releases
from pipeline.storage.text import say

RESULTS_VERSION = 6  # raise it when the same model and blocks would give other result files
SOME_SKIPPED = 8  # an exit status
_OTHER_MODELS_KEPT = 2  # results hold their own, so these only save a fit when a change is undone


@dataclass(frozen=True)
class Options:
    """What the user asked for. Paths are absolute."""

    task: str
    collection: Path | None = None
    workdir: Path | None = None
    output_dir: Path | None = None
    config: str | None = None
    jobs: int | None = None
    cluster: str | None = None
    model: Path | None = None
    window: float | None = None
    classes: str | None = None
    export: str | None = None
    like: Path | None = None
    text: str | None = None
    labels: Path | None = None
    port: int | None = None
    registry: Path | None = None
    version: int | None = None
    accept_loss: bool = False
    dry_run: bool = False
    append: bool = False
    list_key: str = ""  # of the videos under `collection` that a program listed

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise PipelineError(f"--jobs is {self.jobs}; give 1 or more, or leave it out to use every core")
        if self.port is not None and not 0 <= self.port < 2**16:
            raise PipelineError(f"--port is {self.port}; give 1024 to 65535, or leave it out")
        if self.window is not None and not SHORTEST_WINDOW <= self.window < float("inf"):
            raise PipelineError(f"--window is {self.window}; give {SHORTEST_WINDOW} seconds or more")

    @property
    def source(self) -> Path:
        if self.collection is None:
            raise PipelineError(f"{self.task} needs --collection: a folder of videos or a CSV manifest")
        return self.collection

    @property
    def registry_folder(self) -> Path:
        if self.registry is None:
            raise PipelineError("--registry is missing; give the folder that keeps the model's versions")
        return self.registry

    @property
    def results_folder(self) -> Path:
        if self.output_dir:
            return self.output_dir
        inside = Path.cwd().is_relative_to((self.source.parent if is_manifest(self.source) else self.source).resolve())
        name = re.sub(r"[^\w.-]+", "-", f"{self.task.lower()}-{self.source.stem[:40]}", flags=re.ASCII)
        parent = user_data_path("video-rtm") if inside else Path.cwd()  # never inside the collection
        # By its relative path, so that labels and appended rows are still found when both have been moved.
        relative = self.source.relative_to(parent) if self.source.is_relative_to(parent) else self.source
        by_place, by_relative = (
            parent / "rtm-results" / f"{name}-{key_of(str(p))[:6]}" for p in (self.source, relative)
        )
        return by_place if exists(by_place) else by_relative


type Workflow[Result] = Callable[[Workspace, Options], Result]


def open_workspace(options: Options) -> Workspace:
    """It changes nothing and starts nothing. Close its workers after use."""
    cache, settings = Cache(options.workdir), load_settings(options.config)
    return Workspace(
        settings, cache, Workers(cache.root, options.jobs, options.cluster, settings.videos.wait_for_workers)
    )


def run[Result](workflow: Workflow[Result], workspace: Workspace, options: Options) -> Result:
    """Keep `Clean` out meanwhile, make damaged cache files again, note what was needed, and drop old models."""
    place_kernels(workspace.cache.root)
    has_its_models = False
    with workspace.cache.in_use():
        try:
            result, has_its_models = _with_repairs(workflow, workspace, options), True
            return result
        except Pending as pending:
            has_its_models = pending.stage > Stage.Fit
            raise
        finally:
            if has_its_models:
                workspace.cache.trim(MODELS, keep=_OTHER_MODELS_KEPT)
            passing: dict[str, Any] = dict.fromkeys(("output_dir", "jobs", "cluster", "export", "like", "port"))
            user = replace(options, **passing, accept_loss=False, append=False, text=options.text and "any")
            if options.collection and (workspace.cache.sources or holds_ready_counts(options.collection)):
                with suppress(PipelineError):  # a full disk must not turn a finished run into a failure
                    workspace.cache.record_use(key_of(repr(user)), options.collection)


def _with_repairs[Result](workflow: Workflow[Result], workspace: Workspace, options: Options) -> Result:
    for _ in Stage:  # each try can uncover damage one stage further on
        with suppress(DamagedCacheError):
            return workflow(workspace, options)
        say("The cache has damaged files; they are being made again")
        workspace.cache.remove_damaged()
        workspace.results.clear()
    return workflow(workspace, options)


def first_pending(workflow: Workflow[object], workspace: Workspace, options: Options) -> Stage | None:
    """The first stage that has work to do, found by following the workflow without letting any run."""
    try:
        workflow(replace(workspace, until=None), options)
    except Pending as pending:
        return pending.stage
    return None


def list_videos(workspace: Workspace, collection: Path | Collection) -> Collection:
    if isinstance(collection, Collection):
        return collection
    if holds_ready_counts(collection):
        raise PipelineError(f"{collection} holds ready counts, which only Evaluate and Compare take; give the videos")
    return list_collection(workspace, collection)


def open_results(options: Options, task: str, files: Sequence[str]) -> OutputFolder:
    results = OutputFolder(options.results_folder, task)
    results.check_free(files)
    return results


def publish(
    workspace: Workspace,
    results: OutputFolder,
    inputs: Sequence[object],
    write: Callable[[Path], Outcome],
    replaces: Sequence[str] = (),
) -> Outcome:
    """Let `write` fill a folder, unless the results of these `inputs`, which are JSON values, are there already."""
    if outcome := published(workspace, results, inputs):
        return outcome
    with workspace.working(Stage.Results):
        return results.publish(_key(workspace, inputs), write, replaces)


def published(workspace: Workspace, results: OutputFolder, inputs: Sequence[object]) -> Outcome | None:
    return results.outcome(_key(workspace, inputs))


def _key(workspace: Workspace, inputs: Sequence[object]) -> str:
    return key_of(RESULTS_VERSION, releases(*FITTING), workspace.settings.model_dump(mode="json"), *inputs)


def partly_done(workspace: Workspace, outcome: Outcome, clip_set: ClipSet, *, has_failures: bool = False) -> Outcome:
    """The outcome of a task that answers for each video on its own, with the status that tells of the others."""
    videos, skipped = workspace.settings.videos, len(clip_set.skipped)
    allowed = videos.max_unreadable if "max_unreadable" in videos.model_fields_set else 0
    if has_failures or skipped > allowed * (skipped + len(clip_set.clips)):
        return replace(outcome, exit_status=SOME_SKIPPED, is_whole=False)
    return outcome


def warnings_of(source: Descriptors | ReadyCounts) -> list[str]:
    return source.clip_set.warnings() + [f"used only part of {note}" for note in source.partial]
