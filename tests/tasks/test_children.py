"""The tasks in Luigi's child processes, which only some start methods give the parent's memory."""

import os
import signal
import subprocess

import pytest

from tests.support import LUIGI, command

pytestmark = pytest.mark.slow

MINE = """
import luigi, tasks

class Upkeep(luigi.Task):
    def run(self):
        yield tasks.Clean()
"""
# Any time limit puts each task in a child process.
LIMITED = {"worker_timeout": 200}


def starting_by(method, sounds):
    code = f"import multiprocessing\nmultiprocessing.set_start_method({method!r})"
    # Luigi forks while its thread for heartbeats runs.
    return sounds.starting_with(code + "\nimport warnings\nwarnings.filterwarnings('ignore', '.*use of fork')")


def test_a_task_that_a_child_yields_has_its_flags(sounds):
    env = os.environ | starting_by("spawn", sounds) | {"XDG_CACHE_HOME": str(sounds.root / "cache")}
    (sounds.root / "site/mine.py").write_text(MINE)
    words = [LUIGI[0], "--module=mine", "--Clean-dry-run", "Upkeep", "--Clean-workdir=work", "--workers=2"]
    words.append("--local-scheduler")
    done = subprocess.run(words, cwd=sounds.root, env=env, capture_output=True, text=True)
    assert "This progress looks :)" in done.stderr, done.stderr
    assert f"The cache at {sounds.root}/work/rtm-cache holds" in done.stdout
    assert done.stdout.count("Would remove") == 1


@pytest.mark.parametrize("method", ["fork", "forkserver"])  # with its parent's memory, and without
def test_a_child_gives_its_plain_error_and_its_status(sounds, method):
    env = starting_by(method, sounds)
    errors = sounds.run("Train", collection=sounds.root / "absent", status=1, env=env, **LIMITED).stderr
    assert errors == f"error: {sounds.root}/absent: no such folder or file; check the path\n"
    (sounds.collection / "pulsing").rename(sounds.root / "away")
    assert "--accept-loss" in sounds.retrain(status=7, env=env, **LIMITED).stdout


@pytest.mark.parametrize(
    ("method", "number", "send"),
    [("forkserver", signal.SIGINT, os.killpg), ("spawn", signal.SIGTERM, os.kill)],
)
def test_a_signal_ends_a_parent_and_its_busy_child_in_one_line(sounds, method, number, send):
    sounds.add(0, range(100, 110))
    words, env = command("Extract", **sounds.flags, **LIMITED), os.environ | starting_by(method, sounds)
    with subprocess.Popen(words, env=env, start_new_session=True, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr.readline().startswith("Measure")
        send(run.pid, number)
        said = [line for line in run.stderr if not line.startswith(("Measure", "Extract"))]
    assert (run.returncode, said) == (128 + number, ["Stopped. The same command resumes from here.\n"])
