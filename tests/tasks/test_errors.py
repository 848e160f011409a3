import subprocess

import pytest

from tests.support import LUIGI


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("Evaluate --collection missing", 1, "missing: no such folder or file"),
        ("Evaluate --collection empty", 1, "empty holds no videos"),
        ("Evaluate --collection single", 1, "single has only one class, 'cat',"),
        ("Evaluate --collection pair", 1, "pair has too few labels to train and test on"),
        ("Evaluate --config typo.toml", 1, "typo.toml: unknown setting sift.wrods; did you mean sift.words?"),
        ("Evaluate --config quick", 1, "quick: no such settings file"),
        ("Evaluate --jobs 0", 1, "--jobs is 0"),
        ("Evaluate --jobs two", 2, "--jobs is 'two'; give a whole number"),
        ("Evaluate --collection=", 2, "--collection is empty"),
        ("Evaluate --collection pair --collection single", 2, "--collection is given twice"),
        ("Train", 1, "Train needs --collection"),
        ("Train --collection pair --output-dir taken", 1, "model.h5 was not made by this program"),
        ("Predict --collection pair", 1, "Predict needs --model"),
        ("Predict --collection pair --model taken/model.h5", 1, "model.h5 is not a video-rtm model file"),
        ("Retrain --collection pair", 1, "--registry is missing"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(tmp_path, words, status, message):
    for name in ("empty/notes.txt", "single/cat/a.mp4", "pair/cat/a.mp4", "pair/dog/b.mp4", "taken/model.h5"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "typo.toml").write_text("[sift]\nwrods = 5")
    done = subprocess.run([*LUIGI, *words.split(), "--workdir", "work"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1), done.stderr
    assert message in done.stderr
