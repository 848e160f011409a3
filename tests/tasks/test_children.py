"""The tasks in Luigi's child processes, which only some start methods give the parent's memory."""

import os
import signal
import subprocess

import pytest

from tests.support import LUIGI, command, wait_until

MINE = """
import luigi, tasks

class Upkeep(luigi.Task):
    def run(self):
        yield tasks.Clean()
"""
METHODS = pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
# Any time limit puts each task in a child process.
LIMITED = {"worker_timeout": 200}


def starting_by(method, sounds):
    code = f"import multiprocessing\nmultiprocessing.set_start_method({method!r})"
    # Luigi forks while its thread for heartbeats runs.
    return sounds.starting_with(code + "\nimport warnings\nwarnings.filterwarnings('ignore', '.*use of fork')")


@METHODS
def test_a_task_that_a_child_yields_has_its_flags(sounds, method):
    env = os.environ | starting_by(method, sounds)
    (sounds.root / "site/mine.py").write_text(MINE)
    words = [LUIGI[0], "--module", "mine", "Upkeep", "--local-scheduler", "--workers=2", "--Clean-workdir=work"]
    done = subprocess.run([*words, "--Clean-dry-run"], cwd=sounds.root, env=env, capture_output=True, text=True)
    assert "This progress looks :)" in done.stderr, done.stderr
    assert f"The cache at {sounds.root}/work/rtm-cache holds" in done.stdout
    assert done.stdout.count("Would remove") == 1


@METHODS
def test_a_child_gives_its_plain_error_and_its_status(sounds, method):
    env = starting_by(method, sounds)
    errors = sounds.run("Train", collection=sounds.root / "absent", status=1, env=env, **LIMITED).stderr
    assert errors == f"error: {sounds.root}/absent: no such folder or file; check --collection\n"
    (sounds.collection / "pulsing").rename(sounds.root / "away")
    assert "--accept-loss" in sounds.retrain(status=7, env=env, **LIMITED).stdout


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_a_signal_ends_parent_and_child_in_one_line(sounds, number, send):
    words = command("Label", output_dir=sounds.root / "out", **sounds.flags, **LIMITED)
    with subprocess.Popen(words, start_new_session=True, stdout=-1, stderr=subprocess.STDOUT, text=True) as run:
        wait_until((sounds.root / "out/labels.csv").exists)
        send(run.pid, number)
        said = run.communicate(timeout=30)[0]
    assert (run.returncode, said.count("Stopped."), "Traceback" in said) == (128 + number, 1, False), said
