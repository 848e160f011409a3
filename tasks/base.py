"""The parameters of every task, and the job that a chain of tasks shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import luigi
from luigi.task_register import Register

from pipeline.jobs.base import Job, Options
from tasks.boundary import stop_on_signals, user_boundary
from tasks.parameters import Flag


class _Unmemoised(Register):
    """Luigi would hand a later `luigi.build` the same task, with its view of a collection that has changed since."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return type.__call__(cls, *args, **kwargs)


class BaseTask(luigi.Task, metaclass=_Unmemoised):
    collection = Flag(Path, "A folder of videos, or a CSV manifest")
    workdir = Flag(Path, "The cache. Default: your user cache folder")
    output_dir = Flag(Path, "Where results go. Default: a folder of their own under ./rtm-results")
    config = Flag(str, "A TOML settings file, or a preset's name")
    jobs = Flag(int, "Cores to use. Default: all", significant=False)
    cluster = Flag(str, "The address of a Dask scheduler", significant=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stop_on_signals()

    def options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name, None) for field in fields(Options)})


class JobTask(BaseTask):
    """A link in the chain of one job. The task that was asked for, the root, owns the job."""

    follows: "type[JobTask] | None" = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.root = self
        self._job: Job | None = None

    @property
    def job_name(self) -> str:
        """A class in the module of that name under `pipeline.jobs`, imported only when it is wanted."""
        return next(kind.__name__ for kind in type(self).__mro__ if kind.__module__.startswith("tasks."))

    @property
    def job(self) -> Job:
        root = self.root
        if root._job is None:
            root._job = getattr(import_module(f"pipeline.jobs.{root.job_name.lower()}"), root.job_name)(root.options())
        return root._job

    def requires(self) -> list["JobTask"]:
        if self.follows is None:
            return []
        earlier = self.clone(self.follows, needed_by=self.root.task_id)
        earlier.root = self.root
        return [earlier]

    @contextmanager
    def working(self) -> Iterator[None]:
        try:
            with user_boundary():
                yield
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """End the job. Whoever asks next gets a new one, which looks at the collection afresh."""
        job, self.root._job = self.root._job, None
        if job:
            job.close()


@JobTask.event_handler(luigi.Event.SUCCESS)
def _release_at_the_end(task: JobTask) -> None:
    if task is task.root:
        task.release()
