"""What the tasks share: their flags, and how Luigi's `complete`, `requires` and `run` map to a workflow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

import luigi

from pipeline.stages.workspace import Pending, Stage, Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from pipeline.workflows.running import Options, first_pending, open_workspace, run
from tasks.builds import current_build, has_run, note_run
from tasks.command_line import USER_ERRORS, Flag, is_asked_for, take_over, tell, user_boundary


class BaseTask(luigi.Task):
    example: ClassVar[str] = "--collection videos"
    has_demo: ClassVar[bool] = False

    collection = Flag(Path, "A folder of videos, or a CSV manifest")
    workdir = Flag(Path, "The cache. Default: your user cache folder")
    output_dir = Flag(Path, "Where results go. Default: a folder of their own under ./rtm-results")
    config = Flag(str, "A TOML settings file, or a preset's name")
    jobs = Flag(int, "Cores to use. Default: all", significant=False)
    cluster = Flag(str, "The address of a Dask scheduler", significant=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.root = self  # the task whose workflow this one takes part in
        self._workspaces: dict[str, Workspace] = {}  # Luigi reuses a task in later builds, which must look afresh
        if is_asked_for(self):
            take_over()
            self.task_id += f"_{uuid4().hex[:8]}"  # or luigid holds an earlier run's failure or death against this one

    def workflow(self, workspace: Workspace, options: Options) -> Outcome:
        raise NotImplementedError

    def options(self) -> Options:
        given = {
            field.name: self.param_kwargs[field.name] for field in fields(Options) if field.name in self.param_kwargs
        }
        if self.has_demo and not self.collection:
            given["collection"] = demo.folder_in(Cache(self.workdir))
        return Options(self.task_family, **given)

    def output(self) -> Any:
        return luigi.LocalTarget(Cache(self.workdir).root)

    def workspace(self) -> Workspace:
        """One for the root and its stages, so that they share worker processes and see the same files."""
        build, workspaces = current_build(), self.root._workspaces
        if not build or build not in workspaces:
            self.release()
            workspaces[build] = open_workspace(self.root.options())
        return workspaces[build]

    def release(self) -> None:
        while self.root._workspaces:
            self.root._workspaces.popitem()[1].workers.close()

    @contextmanager
    def running(self) -> Iterator[Workspace]:
        if not self.deps() or not all(isinstance(earlier, StageTask) for earlier in self.deps()):
            self.release()  # the collection may have changed since `complete` looked
        try:
            with user_boundary():
                yield self.workspace()
        except BaseException:
            self.release()
            raise
        if self is self.root or parent_process():  # under --workers, each task has a process of its own
            self.release()
        note_run(self)


class Command(BaseTask):
    """It runs once in each build that asks for it."""

    def complete(self) -> bool:
        return has_run(self)

    def run(self) -> None:
        with self.running() as workspace:
            tell(self.workflow(workspace, self.options()))


class ChainTask(BaseTask):
    """It takes its root's workflow as far as its own stage."""

    stage: ClassVar[Stage] = Stage.Results
    follows: "ClassVar[type[StageTask] | None]" = None
    root: "ChainTask"

    def requires(self) -> list["StageTask"]:
        if self.follows is None:
            return []
        earlier = self.clone(self.follows, needed_by=self.root.task_id)
        earlier.root = self.root
        return [earlier]

    def complete(self) -> bool:
        if has_run(self):  # even if a video failed for a passing reason, or more have arrived since
            return True
        with suppress(*USER_ERRORS):  # `run` meets it again, and tells the user
            pending = first_pending(self.root.workflow, self.workspace(), self.root.options())
            if pending is None and self is self.root:
                self.release()
            return pending is None or pending > self.stage
        return False


class StageTask(ChainTask):
    """Asked for by name, it does its part of `Evaluate`."""

    has_demo = True
    # Keeps the stages of different workflows apart.
    needed_by = luigi.Parameter(default="", description="Set by the task above")

    def workflow(self, workspace: Workspace, options: Options) -> Outcome:
        # Features has Evaluate's stages up to Fit, and needs no labels for them.
        return (features if self.collection and self.stage < Stage.Fit else evaluate)(workspace, options)

    def run(self) -> None:
        with self.running() as workspace, suppress(Pending):
            run(self.root.workflow, replace(workspace, until=self.stage), self.root.options())


class ResultTask(ChainTask):
    files: ClassVar[tuple[str, ...]]

    def output(self) -> luigi.LocalTarget | dict[str, luigi.LocalTarget]:
        """The one file, or else each by its name."""
        targets = {name: luigi.LocalTarget(self.options().results_folder / name) for name in self.files}
        return targets if len(targets) > 1 else targets[self.files[0]]

    def run(self) -> None:
        with self.running() as workspace:
            self.tell(run(self.workflow, workspace, self.options()))

    def tell(self, outcome: Outcome) -> None:
        paths = [str(self.options().results_folder / name) for name in self.files]
        tell(replace(outcome, lines=outcome.lines + paths))


@ResultTask.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _repeat_the_result(task: ResultTask) -> None:
    task.tell(OutputFolder(task.options().results_folder).last_outcome())
