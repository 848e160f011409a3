"""Which tasks have run in this build: one call of the `luigi` command or of `luigi.build`.

A task that always runs cannot tell that from its output. Nor can it from its instance, which outlives the build
and, under `--workers`, is a copy in a child process. So each run leaves an empty file.
"""

import atexit
import shutil
import socket
import tempfile
import traceback
from functools import cache
from multiprocessing import current_process, parent_process
from pathlib import Path

from luigi import Parameter, Task
from luigi.worker import TaskProcess, Worker

from pipeline.storage.files import key_of


class ProgramId(Parameter):
    """Makes a task a new one in each program, or luigid would hold an earlier success, failure or kill against it."""

    def task_value(self, task_name: str, param_name: str) -> str:
        return f"{socket.gethostname()}-{(parent_process() or current_process()).pid}"


def current_build() -> str:
    """Luigi tells a task nothing of its build, but calls it from a worker that has a random id. Empty outside one."""
    for frame, _ in traceback.walk_stack(None):
        caller = frame.f_locals.get("self")
        if isinstance(caller, Worker | TaskProcess):
            return caller._id if isinstance(caller, Worker) else caller.worker_id
    return ""


def has_run(task: Task) -> bool:
    return bool(build := current_build()) and (_folder_of(build) / key_of(task.task_id)).exists()


def note_run(task: Task) -> None:
    if build := current_build():
        _folder_of(build).mkdir(mode=0o700, exist_ok=True)
        (_folder_of(build) / key_of(task.task_id)).touch()


@cache
def _folder_of(build: str) -> Path:
    folder = Path(tempfile.gettempdir(), f"video-rtm-{key_of(build)}")
    if not parent_process():
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
