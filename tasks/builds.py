"""Which tasks have run in this build: one call of the `luigi` command or of `luigi.build`.

A task that always runs cannot tell that from its output. Nor can it from its instance, which outlives the build
and, under `--workers`, is a copy in a child process. So each run leaves an empty file.
"""

import atexit
import shutil
import tempfile
import threading
from functools import cache
from multiprocessing import current_process, parent_process
from pathlib import Path

from luigi import Task
from luigi.worker import KeepAliveThread, TaskProcess

from pipeline.storage.files import key_of


def current_build() -> str:
    """The random id of the build's worker, or "" outside a build.

    Luigi gives it to a child process. In the parent, only the thread that lasts as long as the build has it.
    """
    for thread in reversed(threading.enumerate()):  # a task may start a build of its own
        if isinstance(thread, KeepAliveThread):
            return thread._worker_id
    return process.worker_id if isinstance(process := current_process(), TaskProcess) else ""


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
