import pytest

from tests.launcher import launch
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
        ("Predict --collection pair", 1, "Predict needs either --model"),
        ("Predict --collection pair --export zip", 1, "--export has 'zip'; choose from folders, clips, subtitles"),
        ("Predict --collection pair --classes a;b", 1, "put commas between the names"),
        ("Search --collection pair", 1, "Search needs either --text"),
        ("Label --collection pair --labels labels.xlsx", 1, "labels are kept in a .csv file"),
        ("Predict --collection pair --model taken/model.h5", 1, "model.h5 is not a video-rtm model file"),
        ("Retrain --collection pair", 1, "--registry is missing"),
    ],
)
def test_a_mistake_gets_one_line_and_a_failing_status(tmp_path, words, status, message):
    for name in ("empty/notes.txt", "single/cat/a.mp4", "pair/cat/a.mp4", "pair/dog/b.mp4", "taken/model.h5"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "typo.toml").write_text("[sift]\nwrods = 5")
    done = launch([*LUIGI, *words.split(), "--workdir", "work"], tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (status, "", 1), done.stderr
    assert message in done.stderr
