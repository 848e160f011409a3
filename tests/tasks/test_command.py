"""`video-rtm`, and the declarations that it shares with the Luigi tasks."""

import os
import shlex
import signal
import subprocess

import pytest

from pipeline.command.catalogue import TASKS, member
from pipeline.command.parsing import parse
from pipeline.workflows.options import FLAGS
from tests.commands import VIDEO_RTM, video_rtm


def test_help_gives_flags_presets_and_an_example_without_luigi_or_numerics():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([VIDEO_RTM, "predict", "--help"], env=env, capture_output=True, text=True, check=True)
    assert all(part in done.stdout for part in ("--window SECONDS", "accurate", "video-rtm predict pile --model"))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"click", "luigi", "numpy", "pydantic"} == {"click"}


def test_the_declarations_name_only_what_exists_and_their_examples_parse(monkeypatch):
    assert {name for flag in FLAGS for name in flag.helps} <= {task.name for task in TASKS}
    for task in TASKS:
        assert callable(member(task.workflow)) and member(task.files or task.target)
        monkeypatch.setattr("sys.argv", ["video-rtm", task.name.lower(), *shlex.split(task.example)])
        assert parse()[0] is task


def test_it_prints_its_files_and_exits_with_the_status_of_its_outcome(sounds):
    (sounds.collection / "empty.wav").touch()
    flags = "--model", "registry/current.h5", "--workdir=work", "--output-dir=out", "--jobs=1"
    done = video_rtm("predict", "videos", *flags, cwd=sounds.root, status=8)
    assert done.stdout.startswith("Labelled 36 video(s)") and str(sounds.root / "out/predictions.csv") in done.stdout
    assert "warning: skipped empty.wav" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_in_one_line(sounds, number):
    sounds.add(0, range(100, 110))
    words = [VIDEO_RTM, "extract", "videos", "--workdir=work", "--config=settings.toml", "--jobs=1"]
    with subprocess.Popen(words, cwd=sounds.root, start_new_session=True, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr.readline().startswith("Measure")
        os.killpg(run.pid, number)
        said = [line for line in run.stderr if not line.startswith(("Measure", "Extract"))]
    assert (run.returncode, said) == (128 + number, ["Stopped. The same command resumes from here.\n"])
