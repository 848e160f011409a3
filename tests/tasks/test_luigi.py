"""The tasks in other people's pipelines, and the `luigi` command's own habits."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.launcher import launch
from tests.support import LUIGI, free_port, is_listening, read_json, start, wait_until

ROOT = Path(__file__).parents[2]
MINE = """
import json, luigi, multiprocessing, pathlib, tasks

FLAGS = {"collection": "videos", "workdir": "work", "config": "settings.toml"}

class MyExtract(tasks.Extract):
    pass

class MyPredict(tasks.Predict):
    collection, stage = "videos", luigi.Parameter(default="mine")
    model = property(lambda self: self.input().path)

    def requires(self):
        return tasks.Train(output_dir="trained", **FLAGS)

class Upkeep(luigi.Task):  # with no output, which Luigi allows by default
    def requires(self):
        return MyExtract(**FLAGS)

    def run(self):
        current = yield tasks.Retrain(registry="registry", **FLAGS)
        yield tasks.Rollback(registry="registry")
        yield tasks.Clean(workdir="work")
        is_child = bool(multiprocessing.parent_process())
        seen = [self.input().exists(), current.path, luigi.interface.core().no_lock, is_child]
        pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def run_mine(sounds, *words):
    env = {"PYTHONPATH": os.pathsep.join([str(sounds.root), str(ROOT)])}
    done = launch([LUIGI[0], "--module", "mine", *words], sounds.root, env)
    assert "This progress looks :)" in done.stderr, done.stderr


@pytest.fixture
def luigid(serve, tmp_path):
    """The address of a scheduler that disables a task for a day at its first failure."""
    (tmp_path / "luigi.cfg").write_text("[scheduler]\nretry_count = 1")
    port = free_port()
    serve("luigid", "--address", "127.0.0.1", "--port", port, "--state-path", tmp_path / "state")
    wait_until(lambda: is_listening(port))
    return f"http://127.0.0.1:{port}/"


def finished_tasks(address):
    with urlopen(f"{address}api/task_list") as reply:
        return {task["name"] for task in json.load(reply)["response"].values() if task["status"] == "DONE"}


@pytest.mark.slow
def test_the_documented_task_reads_the_model_that_it_requires_under_luigid(sounds, luigid):
    (example,) = re.findall(r"```python\n(import luigi.*?)```", (ROOT / "docs/guide.md").read_text(), re.DOTALL)
    (sounds.root / "mine.py").write_text(example)
    flags = "--Train-workdir", "work", "--Train-config", "settings.toml"
    sounds.add(0, [100])
    run_mine(sounds, "ListClasses", *flags, "--scheduler-url", luigid, "--workers", "2")
    assert (sounds.root / "classes.txt").read_text().split() == ["bouncing", "orbiting", "pulsing"]
    assert finished_tasks(luigid) == {"ListClasses", "Train", "Fit", "Quantise", "Codebook", "Extract", "Scan"}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_a_users_task_keeps_its_settings_and_can_yield_or_subclass_ours(sounds, workers):
    (sounds.root / "mine.py").write_text(MINE)
    sounds.add(0, [100])
    run_mine(sounds, "Upkeep", "--local-scheduler", "--workers", str(workers))
    assert read_json(sounds.root / "seen.json") == [True, str(sounds.registry / "current.h5"), False, workers > 1]
    assert (sounds.current(), sounds.outcomes()) == (1, ["promoted", "promoted", "rolled back"])


@pytest.mark.slow
def test_a_subclass_waits_for_its_own_requirement_in_each_of_two_quick_runs(sounds, luigid):
    (sounds.root / "mine.py").write_text(MINE)
    for n_classes in 3, 4:
        run_mine(
            sounds, "MyPredict", "--scheduler-url", luigid, "--workdir=work", "--output-dir=out", "--log-level=INFO"
        )
        assert (sounds.root / "out/predictions.csv").read_text().count(",p_") == n_classes
        sounds.add(3, range(100, 104))


def test_each_build_of_a_program_runs_a_command_again(sounds):
    program = "import luigi, mine, tasks\nfor _ in range(2):\n"
    program += "    assert luigi.build([tasks.Retrain(registry='registry', **mine.FLAGS)], local_scheduler=True)"
    (sounds.root / "mine.py").write_text(MINE)
    subprocess.run([sys.executable, "-c", program], cwd=sounds.root, check=True, capture_output=True)
    assert sounds.outcomes() == ["promoted", "unchanged", "unchanged"]


@pytest.mark.slow
def test_luigid_holds_neither_a_failure_nor_a_signal_against_the_next_run(sounds, luigid):
    away = sounds.collection.rename(sounds.root / "away")
    assert "no such folder" in sounds.run("Features", scheduler_url=luigid, status=1).stderr
    away.rename(sounds.collection)
    sounds.add(0, range(100, 120))
    with start("Features", scheduler_url=luigid, output_dir=sounds.root / "out", jobs=1, **sounds.flags) as run:
        assert run.stderr.readline()
        run.send_signal(signal.SIGTERM)
        assert run.wait() == 128 + signal.SIGTERM
    assert "Counted the words of 56 videos" in sounds.run("Features", scheduler_url=luigid).stdout
    assert "Features" in finished_tasks(luigid)


def test_help_lists_the_tasks_and_gives_the_flags_of_one():
    assert re.search(r"Retrain +Train a candidate", launch([*LUIGI, "--help"]).stdout)
    done = launch([*LUIGI, "Predict", "--help"])
    assert (done.returncode, done.stdout.count("--window")) == (0, 1)
