import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from loky import cpu_count

from pipeline.execution.process import one_thread
from pipeline.execution.workers import Workers
from pipeline.workflows import demo
from tests.sounds import SETTINGS, Sounds
from tests.support import (
    SMALL_SETTINGS,
    start,
    stop_workers,
    wait_until,
    workers_here,
    write_clip,
)

LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """The commands that tests start, and their workers, fail on the same warnings."""
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))


def pytest_xdist_auto_num_workers():
    """One more than the cores, since many tests wait for a server or a time limit."""
    return cpu_count() + 1


@pytest.fixture(scope="session", autouse=True)
def one_thread_per_test_process():
    """Each core has such a process, and idle threads would spin on the others. Commands keep their own threads."""
    with one_thread():
        yield
    stop_workers()


@dataclass(frozen=True)
class Project:
    """Three classes of six short clips under train/ and test/, and an `Evaluate` of them that has finished."""

    root: Path

    @property
    def collection(self):
        return self.root / "videos"

    @property
    def results(self):
        return self.root / "results"

    @property
    def model(self):
        return self.results / "model.h5"

    @property
    def flags(self):
        return {
            "collection": self.collection,
            "workdir": self.root / "work",
            "output_dir": self.results,
            "config": self.root / "settings.toml",
        }


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory, worker_id):
    """For what is made once for all test processes."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def evaluated(shared_folder):
    """By new interpreters, as a user's run is, and other runs are compared with it. `project` is a copy to change."""
    project = Project(shared_folder / "evaluated")
    with FileLock(project.root.with_suffix(".lock")):
        if not project.model.exists():
            for kind, name in enumerate(demo.CLASSES[:3]):
                for index in range(6):
                    side = "train" if index < 4 else "test"
                    write_clip(project.collection / side / name / f"{index}.mp4", kind, seed=10 * kind + index)
            project.flags["config"].write_text(SMALL_SETTINGS)
            with start("Evaluate", jobs=2, **project.flags) as run:
                _, errors = run.communicate()
            assert (run.returncode, "Traceback" in errors) == (0, False), errors
    return project


@pytest.fixture
def project(evaluated, tmp_path):
    return Project(shutil.copytree(evaluated.root, tmp_path / "project"))


@pytest.fixture(scope="session")
def retrained(shared_folder):
    """Three classes of twelve sounds, and a registry with their first model. Do not change it: `sounds` is a copy."""
    sounds = Sounds(shared_folder / "retrained")
    with FileLock(sounds.root.with_suffix(".lock")):
        if not sounds.model(1).exists():
            for kind in range(3):
                sounds.add(kind, range(12 * kind, 12 * kind + 12))
            sounds.flags["config"].write_text(SETTINGS)
            sounds.retrain(output_dir=sounds.root / "first")
    return sounds


@pytest.fixture
def sounds(retrained, tmp_path):
    return Sounds(shutil.copytree(retrained.root, tmp_path / "sounds"))


@pytest.fixture
def kept_workers(monkeypatch):
    """For code that would start workers and close them, as the Python interface does: it gets those of `run_here`."""
    real = Workers.map
    monkeypatch.setattr(Workers, "map", lambda _, *arguments, **options: real(workers_here(), *arguments, **options))


@pytest.fixture
def serve(tmp_path):
    """Starts a program in a process group that ends with the test."""

    def stop(process):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def serve(program, *words):
        words = [Path(sys.executable).with_name(program), *map(str, words)]
        process = subprocess.Popen(words, cwd=tmp_path, start_new_session=True)
        processes.callback(stop, process)
        return process

    with ExitStack() as processes:
        yield serve


@pytest.fixture
def scheduler(serve, tmp_path, monkeypatch):
    """It chooses its own port, since one that was free a moment ago can be taken while it starts."""
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "1")
    file = tmp_path / "scheduler.json"
    process = serve("dask", "scheduler", "--port", 0, "--scheduler-file", file, *LOCAL)
    wait_until(lambda: file.exists() and file.read_text().endswith("\n}"))
    process.address = json.loads(file.read_text())["address"]
    process.add_worker = lambda *flags: serve(
        "dask", "worker", process.address, "--nthreads", 1, "--no-nanny", *LOCAL, *flags
    )
    return process
