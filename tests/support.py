"""Ways to run the product and read what it wrote."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from pipeline.collection.clips import Clip, Video
from pipeline.execution.workers import Workers
from pipeline.formats.predictions import Predictions
from pipeline.workflows import demo
from pipeline.workflows.running import Options, open_workspace, run
from tests.launcher import HEEDED, launch, launched

LUIGI = [str(Path(sys.executable).with_name("luigi")), "--module", "tasks"]
_workers, _environment = {}, {}
SMALL_SETTINGS = """
[sift]
words = 60
[stip]
words = 60
[mfcc]
words = 40
[model]
topics = 6
"""


def command(task, **flags):
    """The command line, with `output_dir=x` as `--output-dir x` and `dry_run=True` as `--dry-run`."""
    words = [*LUIGI, task]
    for name, value in flags.items():
        words += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return words


def luigi(task, *, status=0, cwd=None, env=None, **flags):
    """Run the real command and check its exit status."""
    words = command(task, **flags)
    if env and env.keys() - HEEDED:  # it may bear on how Python or a library starts
        done = subprocess.run(words, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=240)
    else:
        done = launch(words, cwd, env)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def unprivileged(task, **flags):
    """Root reads every folder unless it gives that up."""
    return launch(command(task, **flags), privileged=False)


def run_here(workflow, **options):
    """Run a workflow in this process, which saves the seconds that a command spends on imports."""
    if "config" in options:
        options["config"] = str(options["config"])
    options = Options(workflow.__name__.capitalize(), **options)
    workspace = workspace_here(options)
    with closing(workspace.workers) if options.cluster else nullcontext():
        return run(workflow, workspace, options)


def workspace_here(options):
    """With the workers of earlier runs in the same environment, since starting them takes longer than most runs."""
    workspace = open_workspace(options)
    return workspace if options.cluster else replace(workspace, workers=workers_here(options.jobs))


def workers_here(jobs=None):
    """One process unless more are asked for, since each core has its own test process already."""
    if (environment := os.environ | {"PYTEST_CURRENT_TEST": ""}) != _environment:
        stop_workers()
        _environment.update(environment)
    return _workers.setdefault(jobs or 1, Workers(Path(), jobs or 1))  # only a cluster needs the cache's folder


def stop_workers():
    _environment.clear()
    while _workers:
        _workers.popitem()[1].close()


def make_clip(name="", label="", *, digest=None, **columns):
    """A row with no file behind it. Its content is known by its name, unless a digest is given."""
    return Clip(name, Path(), label, video=Video(name if digest is None else digest), **columns)


def predictions_of(clips, classes, probabilities):
    return Predictions(clips, classes, probabilities, np.ones(len(clips)))


def answered(labels, predicted, classes):
    """Certain answers, with "" for a row without evidence."""
    rows = np.vstack([np.eye(len(classes)), np.full(len(classes), np.nan)])[
        [[*classes, ""].index(p) for p in predicted]
    ]
    return predictions_of([make_clip(label=label) for label in labels], classes, rows)


def write_clip(path, kind, seed, *, seconds=1.5):
    frames = demo.draw_frames(look=kind, motion=kind, seed=seed, seconds=seconds)
    demo.write_video(path, frames, demo.play_sound(kind, seed=seed, seconds=seconds))
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_json(path):
    return json.loads(path.read_text())


def read_counts(path):
    """{video's name: {modality: counts}} of a bow.h5."""
    with h5py.File(path) as file:
        tables = {name: file["counts"][name][:] for name in file.attrs["modalities"]}
        return {
            video: {name: tables[name][row] for name in tables} for row, video in enumerate(file["path"].asstr()[:])
        }


def cached(workdir):
    """{path within the cache: when it was written} of every result in a work folder."""
    root = workdir / "rtm-cache"
    files = (file.relative_to(root) for file in root.rglob("*.npz"))
    records = "uses", "digests", "probes", "lengths"
    return {file: (root / file).stat().st_mtime_ns for file in files if file.parts[0] not in records}


@contextmanager
def watching(workdir):
    """Gives a Counter that ends up with the number of cached files written meanwhile, by kind."""
    before, written = cached(workdir), Counter()
    yield written
    written.update(path.parts[0] for path, time in cached(workdir).items() if before.get(path) != time)


def wait_until(condition, seconds=120, every=0.005):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(every)


def running(task, *, env=None, **flags):
    """The real command, for a `with` block that does something meanwhile. It starts sooner than by `start`."""
    return launched(command(task, **flags), env=env)


def start(task, **flags):
    """Start the real command in a new interpreter, and a process group of its own."""
    return subprocess.Popen(
        command(task, **flags), start_new_session=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def assert_same_results(folder, other):
    np.testing.assert_equal(read_counts(folder / "bow.h5"), read_counts(other / "bow.h5"))
    assert read_rows(folder / "predictions.csv") == read_rows(other / "predictions.csv")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
