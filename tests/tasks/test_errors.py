import re
import shlex

import pytest

from pipeline.command.catalogue import TASKS
from pipeline.errors import PipelineError
from tests.commands import VIDEO_RTM
from tests.launcher import launch
from tests.support import LUIGI, workspace_here

PROGRAMS = {"video-rtm": [VIDEO_RTM], "luigi": LUIGI}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name in ("empty/notes.txt", "single/cat/a.mp4", "pair/cat/a.mp4", "pair/dog/b.mp4", "taken/model.h5"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "typo.toml").write_text("[sift]\nwrods = 5")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("video-rtm evaluate missing", 1, "missing: no such folder or file"),
        ("video-rtm predcit pair", 2, "Did you mean 'predict'?"),
        ("video-rtm evaluate ''", 2, "COLLECTION is empty"),
        ("video-rtm predict pair --output-dir --append", 2, "--output-dir is empty"),
        ("video-rtm evaluate pair --jobs 1 --jobs 2", 2, "--jobs is given twice"),
        ("luigi evalute", 2, "there is no task evalute; did you mean Evaluate?"),
        ("luigi Evaluate --jobs 0", 1, "--jobs is 0"),
        ("luigi Evaluate --jobs two", 2, "--jobs is 'two'; give a whole number"),
        ("luigi Evaluate --collection=", 2, "--collection is empty"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(line, status, message):
    program, *words = shlex.split(line)
    done = launch([*PROGRAMS[program], *words, "--workdir", "work"])
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1), done.stderr
    assert done.stderr.startswith("error: ") and message in done.stderr


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("Evaluate", {"collection": "empty"}, "empty holds no videos"),
        ("Evaluate", {"collection": "single"}, "single has only one class, 'cat',"),
        ("Evaluate", {}, "pair has too few labels to train and test on"),
        ("Evaluate", {"config": "typo.toml"}, "typo.toml: unknown setting sift.wrods; did you mean sift.words?"),
        ("Evaluate", {"config": "quick"}, "quick: no such settings file"),
        ("Train", {"collection": None}, "Train needs --collection"),
        ("Train", {"output_dir": "taken"}, "model.h5 was not made by this program"),
        ("Predict", {}, "Predict needs either --model"),
        ("Predict", {"export": "zip"}, "--export has 'zip'; choose from folders, copies, clips"),
        ("Predict", {"classes": "a;b"}, "put commas between the names"),
        ("Predict", {"model": "taken/model.h5"}, "model.h5 is not a video-rtm model file"),
        ("Search", {}, "Search needs either --text"),
        ("Label", {"labels": "labels.xlsx"}, "labels are kept in a .csv file"),
        ("Retrain", {}, "--registry is missing"),
    ],
)
def test_a_task_names_what_is_wrong(name, flags, message):
    task = next(task for task in TASKS if task.name == name)
    options = task.options({"collection": "pair", "workdir": "work", "jobs": 1} | flags)
    with pytest.raises(PipelineError, match=re.escape(message)):
        task.perform(workspace_here(options), options)
