"""Predict for a camera's recordings: times, counts by day, `--recall` and `--only`."""

import json

import numpy as np
import pytest

from pipeline.collection.manifest import read_manifest
from pipeline.errors import PipelineError
from pipeline.workflows.predict import predict
from tests.support import read_rows, run_here
from tests.videos import encode, tune


@pytest.fixture
def camera(sounds):
    """Its inbox, its output folder, and a function that runs Predict."""
    (inbox := sounds.root / "inbox").mkdir()
    for name, number in (("cam_20260501_235900.wav", 0), ("cam_20260502_080000.wav", 12), ("untimed.wav", 1)):
        next(sounds.collection.glob(f"*/{number}.wav")).copy(inbox / name)
    sounds.flags["config"].write_text("prediction.min_familiarity = 0")
    usual = sounds.flags | {"collection": inbox, "output_dir": sounds.root / "out", "model": sounds.model(1)}
    return inbox, usual["output_dir"], lambda **flags: run_here(predict, **usual | flags)


def add_two_classes_in_one(inbox):
    encode(inbox / "both.mp4", sound=np.r_[tune(0, seconds=0.6), tune(1, seconds=0.6)])


def exports(out):
    return sorted(f"{path.parent.name}/{path.name[:12]}" for path in out.glob("clips/*/*"))


def test_times_and_counts_outlive_their_videos_and_earlier_records_open(camera):
    inbox, out, run = camera
    stated = {"creation_time": "2026-05-02T09:00:00Z"}
    encode(inbox / "IMG_1.mp4", sound=tune(seconds=2), prepare=lambda file, _: file.metadata.update(stated))
    run(append=True, window=1)
    times = [f"2026-05-02T09:00:0{n}+00:00" for n in (0, 1)] + ["2026-05-01T23:59:00", "2026-05-02T08:00:00", ""]
    assert sorted(row["time"] for row in read_rows(out / "predictions.csv")) == sorted(times)
    assert {row["time"] for row in read_rows(out / "spans.csv")} == set(times) - {times[1]}
    days = [(row["date"], row["label"], row["events"], float(row["seconds"])) for row in read_rows(out / "daily.csv")]
    assert days == [("2026-05-01", "bouncing", "1", 0.6), ("2026-05-02", "orbiting", "2", pytest.approx(2.6, abs=0.1))]
    assert read_manifest(out / "spans.csv").warnings == []

    tables = {name: read_rows(out / name) for name in ("predictions.csv", "spans.csv", "daily.csv")}
    for video in inbox.iterdir():
        video.unlink()
    run(append=True, window=1)
    assert tables == {name: read_rows(out / name) for name in tables}
    assert "3 events from 2026-05-01 to 2026-05-02" in (out / "report.html").read_text()

    header, *lines = (record := out / ".rtm-answers/000001.jsonl").read_text().splitlines()
    lines = [line for line in lines if not line.startswith('["starts"')]
    record.write_text("\n".join([json.dumps(json.loads(header) | {"format_version": 1}), *lines]))
    run(append=True)
    assert {row["time"] for row in read_rows(out / "predictions.csv")} == set(times[2:])


def test_a_recall_adds_classes_says_its_cost_and_is_kept_by_later_runs(camera, sounds):
    inbox, out, run = camera
    add_two_classes_in_one(inbox)
    sounds.flags["config"].write_text("prediction.min_familiarity = 0.99")
    outcome = run(append=True, window=1, recall=0.999)
    assert "of its finds were right" in "".join(outcome.lines)
    assert "is a guess" in outcome.warnings[0]
    rows, spans = read_rows(out / "predictions.csv"), read_rows(out / "spans.csv")
    assert [row["predicted"] for row in rows] == [row["label"] for row in spans] != []
    for table in (rows, spans):
        assert {table[0].get("label") or table[0]["predicted"], *table[0]["also"].split(";")} >= {
            "bouncing",
            "orbiting",
        }
    run(append=True)
    assert (read_rows(out / "predictions.csv"), read_rows(out / "spans.csv")) == (rows, spans)


def test_only_some_classes_are_exported_and_the_rest_can_follow(camera):
    inbox, out, run = camera
    with pytest.raises(PipelineError, match="--only has 'fox'; choose from bouncing, orbiting, pulsing"):
        run(export="clips", only="orbiting,fox")
    run(append=True, export="clips,subtitles", only="Orbiting, PULSING")
    assert (exports(out), len(list(out.glob("subtitles/*")))) == (["orbiting/cam_20260502"], 1)
    next(out.glob("clips/*/*")).unlink()
    run(append=True, export="clips,subtitles")
    assert (exports(out), len(list(out.glob("subtitles/*")))) == (["bouncing/cam_20260501", "bouncing/untimed_00-0"], 3)

    add_two_classes_in_one(inbox)
    run(export="clips,folders,subtitles", recall=0.999)
    given = {
        path: path.read_bytes() for top in ("clips", "by-class", "subtitles") for path in out.glob(f"{top}/**/*.*")
    }
    run(export="clips,folders,subtitles", recall=0.999, only="orbiting")
    assert given == {path: path.read_bytes() for path in given}
