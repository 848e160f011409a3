"""How Luigi's `complete`, `requires` and `run` map to a workflow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import parent_process
from typing import Any, ClassVar

import luigi

from pipeline.command.catalogue import TASKS, Task, member
from pipeline.command.telling import FAILED, USER_ERRORS, tell, tell_error
from pipeline.errors import PipelineError
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.outputs import OutputFolder
from pipeline.storage.text import say
from pipeline.workflows.options import FLAGS, Options
from pipeline.workflows.running import first_pending, open_workspace
from tasks.arguments import check_flags, flags_for
from tasks.builds import current_build, has_run, note_run
from tasks.command_line import fail_with, is_asked_for, is_taken_over, take_over, take_over_process
from tasks.parameters import ProgramId, parameter_for


class BaseTask(luigi.Task):
    """It runs once in each build that asks for it."""

    _task: ClassVar[Task]
    program_id = ProgramId(default="", positional=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._root = self  # the task whose workflow this one takes part in
        self._workspace: Workspace | None = None
        self._build = ""  # Luigi reuses a task in later builds, which must look afresh
        self._is_in_our_command = False  # for a child process, which cannot tell
        self._status = FAILED  # if it fails

    @classmethod
    def get_param_values(cls, parameters: Any, args: Any, kwargs: Any) -> Any:
        """The first that Luigi asks of a task. Its flags are not yet converted, and Luigi has not read its settings."""
        family = cls.get_task_family()
        if parent_process():
            given = [name for name, parameter in parameters if parameter.positional][: len(args)]
            kwargs = flags_for([pair for pair in parameters if pair[0] not in given], family) | kwargs
        elif is_asked_for(family) and not is_taken_over():
            check_flags(parameters, family)
            take_over(has_other_tasks=cls.requires not in (luigi.Task.requires, ChainTask.requires))
        return super().get_param_values(parameters, args, kwargs)

    def __getstate__(self) -> dict[str, Any]:
        """For a child process, which opens a workspace of its own."""
        return vars(self) | {"_workspace": None, "_is_in_our_command": is_taken_over()}

    def complete(self) -> bool:
        return has_run(self)

    def output(self) -> Any:
        """The one file, or else each by its name."""
        if not self._task.files:
            return luigi.LocalTarget(member(self._task.target)(self._options()))
        targets = {name: luigi.LocalTarget(path) for name, path in self._task.results(self._options()).items()}
        return targets if len(targets) > 1 else targets.popitem()[1]

    def run(self) -> None:
        root = self._root
        with self._running() as workspace:
            if self is not root:
                self._task.perform_stage_of(root._task, workspace, root._options())
                status = 0
            else:
                status = tell(self._task.perform(workspace, self._options()))
        if status:
            self._status = status
            raise PipelineError(f"{self.task_family} ended with status {status}")
        note_run(self)

    def on_failure(self, exception: BaseException) -> Any:
        fail_with(self._status)
        return super().on_failure(exception)

    def _options(self) -> Options:
        """A subclass may give any of them as a parameter, a constant or a property."""
        given = {flag.name: getattr(self, flag.name, getattr(Options, flag.name)) for flag in FLAGS}
        return self._task.options(given, name=self.task_family)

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
        if parent_process() and (self._is_in_our_command or is_taken_over()):
            take_over_process()
        if self._foreign_requirements() or not self.deps():
            self._release()  # the collection may have changed since `complete` looked
        try:
            yield self._shared_workspace()
        except BaseException as error:
            self._status = tell_error(error) if isinstance(error, USER_ERRORS) else FAILED
            self._release()
            raise
        if self is self._root or parent_process():  # under --workers, each task has a process of its own
            self._release()

    def _foreign_requirements(self) -> list[luigi.Task]:
        """Those that a subclass adds."""
        return [task for task in self.deps() if not (isinstance(task, BaseTask) and task._root is self._root)]


class ChainTask(BaseTask):
    """It takes its root's workflow as far as its own stage, unless that is cached."""

    def requires(self) -> list[BaseTask]:
        if not self._task.follows:
            return []
        stage = next(task for task in TASKS if task.name == self._task.follows)
        earlier = self.clone(task_class(stage), needed_by=self._root.task_id)
        earlier._root = self._root
        return [earlier]

    def complete(self) -> bool:
        if has_run(self):  # even if a video failed for a passing reason, or more have arrived since
            return True
        if not all(task.complete() for task in self._foreign_requirements()):  # they may change its inputs
            return False
        with suppress(*USER_ERRORS):  # `run` meets it again, and tells the user
            root = self._root
            pending = first_pending(member(root._task.workflow), self._shared_workspace(), root._options())
            if pending is None and self is root:
                self._release()
            return pending is None or (self._task.is_stage and pending > Stage[self._task.name])
        return False


@cache
def task_class(task: Task) -> type[BaseTask]:
    """Each takes the shared flags, so that a pipeline can give one set of them to all."""
    helps = {flag: flag.shared for flag in FLAGS if flag.shared} | task.flags
    members: dict[str, Any] = {flag.name: parameter_for(flag, text) for flag, text in helps.items()}
    if task.is_stage:
        members["needed_by"] = luigi.Parameter(default="")  # keeps the stages of different workflows apart
    base = ChainTask if task.files or task.is_stage else BaseTask
    return type(task.name, (base,), members | {"__module__": "tasks", "__doc__": task.summary, "_task": task})


@BaseTask.event_handler(luigi.Event.PROCESS_FAILURE)
def _exit_as_the_child_did(_: BaseTask, message: str) -> None:
    fail_with(int(message.rpartition(" ")[2]))  # "… died unexpectedly with exit code 3"


@BaseTask.event_handler(luigi.Event.TIMEOUT)
def _tell_of_the_time_limit(task: BaseTask, _: str) -> None:
    say(f"error: {task.task_family} outlasted Luigi's [worker] timeout; raise that, or run again to resume")


@ChainTask.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _repeat_the_result(task: ChainTask) -> None:
    if task._task.files:
        options = task._options()
        tell(task._task.with_paths(OutputFolder(options.results_folder, options.task).last_outcome(), options))
