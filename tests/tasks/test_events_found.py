"""Recordings of a few events between long stretches of `other`."""

import numpy as np
import pytest
from scipy.io import wavfile

from pipeline.formats.model import read_model
from pipeline.storage.text import write_csv
from pipeline.workflows import event_scoring
from pipeline.workflows.evaluate import evaluate
from tests.sounds import SETTINGS
from tests.support import read_json, read_rows, run_here
from tests.videos import tune

PARTS = [("other", 20), ("x", 3), ("other", 20), ("y", 3), ("other", 15), ("x", 3)]


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    root, rows, ends = tmp_path_factory.mktemp("recordings"), [], np.cumsum([seconds for _, seconds in PARTS])
    for number, side in enumerate(("train", "train", "test")):
        sounds = [
            tune(["x", "y", "other"].index(label), 10 * number + n, sample_rate=8000, seconds=seconds)
            for n, (label, seconds) in enumerate(PARTS)
        ]
        wavfile.write(root / f"{number}.wav", 8000, (30_000 * np.hstack(sounds)).astype("<i2"))
        rows += [(f"{number}.wav", end - s, end, label, side) for (label, s), end in zip(PARTS, ends, strict=True)]
    write_csv(root / "labels.csv", ("path", "start", "end", "label", "split"), rows)
    (root / "settings.toml").write_text("prediction.min_familiarity = 0\n" + SETTINGS)
    return {"collection": root / "labels.csv", "workdir": root / "work", "config": root / "settings.toml"}


def test_evaluate_counts_the_events_that_predict_finds(flags, tmp_path):
    lines, model = run_here(evaluate, output_dir=tmp_path, **flags).lines, tmp_path / "model.h5"
    metrics = read_json(tmp_path / "metrics.json")
    assert (read_model(model).clip_seconds, metrics["per_class"]["other"]["n_test"]) == (3, 19)
    assert len(read_rows(tmp_path / "doubts.csv")) == 3 * len(PARTS)
    assert [metrics["events"][key] for key in ("recall", "precision", "false_per_hour")] == [1, 1, 0]
    for text in ("\n".join(lines), (tmp_path / "report.html").read_text()):
        assert "In 1:04 of labelled test time, Predict finds 3 of 3 events" in text

    # A label that the model lacks still says that none of its classes is there.
    renamed = flags["collection"].with_name("renamed.csv")
    renamed.write_text(flags["collection"].read_text().replace(",y,", ",z,"))
    run_here(evaluate, model=model, output_dir=tmp_path / "given", **flags | {"collection": renamed})
    events = read_json(tmp_path / "given/metrics.json")["events"]
    assert (events["n_found"], events["n_events"], events["per_class"]["y"]["n_false"]) == (2, 2, 1)


def test_a_failure_to_score_events_costs_nothing_else(flags, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(event_scoring, "answer", lambda *_: 1 / 0)
        done = run_here(evaluate, output_dir=tmp_path, **flags)
    assert "events have no figures" in done.warnings[-1]
    assert read_json(tmp_path / "metrics.json")["events"] is None
    assert {"model.h5", "report.html"} <= {file.name for file in tmp_path.iterdir()}
    run_here(evaluate, output_dir=tmp_path, **flags)
    assert read_json(tmp_path / "metrics.json")["events"]["recall"] == 1
