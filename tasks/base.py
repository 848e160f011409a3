"""What the tasks share: their flags, and how Luigi's `complete`, `requires` and `run` map to a workflow."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields, replace
from multiprocessing import parent_process
from pathlib import Path
from typing import Any, ClassVar

import luigi
from luigi.task import flatten

from pipeline.formats.registry import Registry
from pipeline.stages.workspace import Pending, Stage, Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.files import absolute
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.text import say
from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from pipeline.workflows.running import Options, first_pending, open_workspace, run
from tasks.builds import ProgramId, current_build, has_run, note_run
from tasks.children import take_flags_from_parent
from tasks.command_line import (
    USER_ERRORS,
    Flag,
    asked_for,
    pass_status_to_parent,
    take_over,
    take_status_from_child,
    tell,
    user_boundary,
)

_PATHS = ("collection", "workdir", "output_dir", "model", "like", "labels", "registry")


class BaseTask(luigi.Task):
    example: ClassVar[str] = "--collection videos"
    own_flags: ClassVar[tuple[str, ...]] = ()  # for --help, if it has no use for the others
    _has_demo: ClassVar[bool] = False

    collection = Flag(Path, "A folder of videos, or a CSV manifest")
    workdir = Flag(Path, "The cache. Default: your user cache folder")
    output_dir = Flag(Path, "Where results go. Default: a folder of their own under ./rtm-results")
    config = Flag(str, "A TOML settings file, or a preset's name")
    jobs = Flag(int, "Cores to use. Default: all", significant=False)
    cluster = Flag(str, "The address of a Dask scheduler", significant=False)
    program_id = ProgramId(default="")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._root = self  # the task whose workflow this one takes part in
        self._workspace: Workspace | None = None
        self._build = ""  # Luigi reuses a task in later builds, which must look afresh
        if asked_for() is type(self):
            self._take_over()

    @classmethod
    def get_param_values(cls, *args: Any) -> Any:
        take_flags_from_parent()
        return super().get_param_values(*args)

    def __getstate__(self) -> dict[str, Any]:
        """For a child process, which opens a workspace of its own."""
        return vars(self) | {"_workspace": None}

    def on_failure(self, exception: BaseException) -> Any:
        pass_status_to_parent()
        return super().on_failure(exception)

    @classmethod
    def _take_over(cls) -> None:
        take_over(has_other_tasks=cls.requires not in (luigi.Task.requires, ChainTask.requires))

    @abstractmethod
    def _workflow(self, workspace: Workspace, options: Options) -> Outcome: ...

    def output(self) -> Any:
        return luigi.LocalTarget(Cache(self._options().workdir).root)

    def _options(self) -> Options:
        """A subclass may give any of them as a parameter, a constant or a property."""
        given: dict[str, Any] = {field.name: getattr(self, field.name, field.default) for field in fields(Options)[1:]}
        given |= {name: absolute(given[name]) for name in _PATHS if given[name]}
        if self._has_demo and not given["collection"]:
            given["collection"] = demo.folder_in(Cache(given["workdir"]))
        return Options(self.task_family, **given)

    def _shared_workspace(self) -> Workspace:
        """One for the root and its stages, so that they share worker processes and see the same files."""
        root, build = self._root, current_build()
        if root._workspace is None or not build or build != root._build:
            self._release()
            root._workspace, root._build = open_workspace(root._options()), build
        return root._workspace

    def _release(self) -> None:
        if self._root._workspace:
            self._root._workspace.workers.close()
        self._root._workspace = None

    @contextmanager
    def _running(self) -> Iterator[Workspace]:
        take_flags_from_parent()
        if parent_process() and issubclass(root := asked_for(), BaseTask):
            root._take_over()
        if self._foreign_requirements() or not self.deps():
            self._release()  # the collection may have changed since `complete` looked
        try:
            with user_boundary():
                yield self._shared_workspace()
        except BaseException:
            self._release()
            raise
        if self is self._root or parent_process():  # under --workers, each task has a process of its own
            self._release()
        note_run(self)

    def _foreign_requirements(self) -> list[luigi.Task]:
        """Those that a subclass adds."""
        return [task for task in self.deps() if not (isinstance(task, StageTask) and task._root is self._root)]


class Command(BaseTask):
    """It runs once in each build that asks for it."""

    def complete(self) -> bool:
        return has_run(self)

    def run(self) -> None:
        with self._running() as workspace:
            tell(self._workflow(workspace, self._options()))


class RegistryCommand(Command):
    registry = Flag(Path, "The folder that keeps every version and current.h5")

    def output(self) -> luigi.LocalTarget:
        return luigi.LocalTarget(Registry(self._options().registry_folder).current_file)


class ChainTask(BaseTask):
    """It takes its root's workflow as far as its own stage."""

    _stage: ClassVar[Stage] = Stage.Results
    _follows: ClassVar[type[StageTask] | None] = None

    def requires(self) -> list[StageTask]:
        if self._follows is None:
            return []
        earlier = self.clone(self._follows, needed_by=self._root.task_id)
        earlier._root = self._root
        return [earlier]

    def complete(self) -> bool:
        if has_run(self):  # even if a video failed for a passing reason, or more have arrived since
            return True
        if not all(task.complete() for task in self._foreign_requirements()):  # they may change its inputs
            return False
        with suppress(*USER_ERRORS):  # `run` meets it again, and tells the user
            pending = first_pending(self._root._workflow, self._shared_workspace(), self._root._options())
            if pending is None and self is self._root:
                self._release()
            return pending is None or pending > self._stage
        return False


class StageTask(ChainTask):
    """Asked for by name, it does its part of `Features`, which needs no labels, or else of `Evaluate`."""

    _has_demo = True
    needed_by = luigi.Parameter(default="")  # keeps the stages of different workflows apart

    def _workflow(self, workspace: Workspace, options: Options) -> Outcome:
        return (features if self.collection and self._stage < Stage.Fit else evaluate)(workspace, options)

    def run(self) -> None:
        with self._running() as workspace, suppress(Pending):
            run(self._root._workflow, replace(workspace, until=self._stage), self._root._options())


class ResultTask(ChainTask):
    _files: ClassVar[tuple[str, ...]]

    def output(self) -> luigi.LocalTarget | dict[str, luigi.LocalTarget]:
        """The one file, or else each by its name."""
        targets = {name: luigi.LocalTarget(self._result_path(name)) for name in self._result_files()}
        return targets if len(targets) > 1 else targets[self._files[0]]

    def _result_files(self) -> tuple[str, ...]:
        return self._files

    def _result_path(self, name: str) -> Path:
        return self._options().results_folder / name

    def run(self) -> None:
        with self._running() as workspace:
            self._tell(run(self._workflow, workspace, self._options()))

    def _tell(self, outcome: Outcome) -> None:
        paths = [target.path for target in flatten(ResultTask.output(self)) if target.exists()]
        tell(replace(outcome, lines=outcome.lines + paths))


@BaseTask.event_handler(luigi.Event.PROCESS_FAILURE)
def _exit_as_the_child_did(_: BaseTask, message: str) -> None:
    take_status_from_child(message)


@BaseTask.event_handler(luigi.Event.TIMEOUT)
def _tell_of_the_time_limit(task: BaseTask, _: str) -> None:
    say(f"error: {task.task_family} outlasted Luigi's [worker] timeout; raise that, or run again to resume")


@ResultTask.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _repeat_the_result(task: ResultTask) -> None:
    task._tell(OutputFolder(task._options().results_folder, task.task_family).last_outcome())
