"""What all workflows share: how one is run and published."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import ClipSet
from pipeline.collection.entries import Collection
from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.execution.process import set_kernel_cache
from pipeline.execution.workers import Workers
from pipeline.settings import load_settings
from pipeline.stages.extract import Descriptors
from pipeline.stages.fit import MODELS
from pipeline.stages.ready_counts import ReadyCounts, holds_ready_counts
from pipeline.stages.scan import list_collection
from pipeline.stages.workspace import Pending, Stage, Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.files import key_of
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.releases import FITTING, releases
from pipeline.storage.text import say
from pipeline.workflows.options import Options

RESULTS_VERSION = 10  # raise it when the same model and blocks would give other result files
SOME_SKIPPED = 8  # an exit status
_OTHER_MODELS_KEPT = 2  # results hold their own, so these only save a fit when a change is undone

type Workflow[Result] = Callable[[Workspace, Options], Result]


def open_workspace(options: Options) -> Workspace:
    """It changes nothing and starts nothing. Close its workers after use."""
    cache, settings = Cache(options.workdir), load_settings(options.config)
    return Workspace(
        settings, cache, Workers(cache.root, options.jobs, options.cluster, settings.videos.wait_for_workers)
    )


def run[Result](workflow: Workflow[Result], workspace: Workspace, options: Options) -> Result:
    """Keep `Clean` out meanwhile, make damaged cache files again, note what was needed, and drop old models."""
    set_kernel_cache(workspace.cache.root)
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
            if options.collection and (workspace.cache.sources or holds_ready_counts(options.collection)):
                with suppress(PipelineError):  # a full disk must not turn a finished run into a failure
                    workspace.cache.record_use(options.cache_user, options.collection)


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
