"""Ways to run the product and read what it wrote."""

import csv
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import h5py

from pipeline import demo
from pipeline.jobs.base import Options

LUIGI = [str(Path(sys.executable).with_name("luigi")), "--module", "tasks"]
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


def luigi(task, *, status=0, cwd=None, **flags):
    """Run the real command and check its exit status."""
    done = subprocess.run(command(task, **flags), cwd=cwd, capture_output=True, text=True, timeout=240)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def run_job(job_class, **options):
    """Run a job in this process, which saves the seconds that a command spends on imports."""
    if "config" in options:
        options["config"] = str(options["config"])
    with closing(job_class(Options(**options))) as job:
        return job.finish()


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
