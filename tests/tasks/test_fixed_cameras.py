"""`Events`, and models that follow the subjects of fixed cameras."""

import json

import av
import numpy as np
import pytest
from filelock import FileLock

from pipeline.collection.manifest import read_manifest
from pipeline.errors import PipelineError
from pipeline.formats.answers import read_runs
from pipeline.formats.model import read_model
from pipeline.storage.text import write_csv
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.events import events
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.cameras import Visit, crossing, film, record
from tests.labelling import labelling
from tests.support import SMALL_SETTINGS, luigi, read_rows, run_here, watching
from tests.videos import encode, scene, tune

SIZE = 256, 144
KINDS = "animal", "car"
VISITS = {8: "animal", 21: "car", 24.5: "car", 50: "animal"}


@pytest.fixture(scope="session")
def garden(shared_folder):
    """A recording of 64 seconds, and one in which nothing happens. Do not change them."""
    folder = shared_folder / "garden"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "quiet.mp4").exists():
            visits = [crossing(start, 1.5, kind=kind, size=0.2) for start, kind in VISITS.items()]
            record(folder / "cam_20260501_235930.mp4", 3, 64, visits, size=SIZE)
            record(folder / "quiet.mp4", 3, 6, size=SIZE)
    return folder


def test_events_lists_shows_and_cuts_what_happens_and_decodes_once(garden, tmp_path):
    flags = {"collection": garden, "workdir": tmp_path / "work", "output_dir": (out := tmp_path / "out")}
    assert "Found 4 event(s) in 1 of 2 video(s)" in luigi("Events", **flags).stdout
    rows = read_rows(out / "spans.csv")
    assert [float(row["start"]) for row in rows] == pytest.approx(list(VISITS), abs=0.3)
    assert all(0.5 < float(row["top"]) < 0.65 and float(row["height"]) < 0.35 for row in rows)
    assert [row["time"][:18] for row in rows[::3]] == ["2026-05-01T23:59:3", "2026-05-02T00:00:2"]
    assert [(row["date"], row["events"]) for row in read_rows(out / "daily.csv")] == [
        ("2026-05-01", "3"),
        ("2026-05-02", "1"),
    ]
    assert read_manifest(out / "spans.csv").warnings == []
    assert (out / "report.html").read_text().count("data:image/jpeg") == 4

    with watching(flags["workdir"]) as written:
        run_here(events, export="clips", margin=1.5, **flags)
    assert not written
    lengths = []
    for clip in sorted(out.glob("clips/activity/*")):
        with av.open(clip) as container:
            lengths.append(container.duration / av.time_base)
    assert lengths == pytest.approx([4.5, 8, 4.5], abs=0.6)  # the margins of the two cars meet

    run_here(events, mask="0,0.4,0.5,0.6; 0.5,0.4,0.5,0.6", **flags)
    assert read_rows(out / "spans.csv") == []
    assert not (out / "daily.csv").exists()


@pytest.mark.parametrize("flag", [{"mask": "0,0,640,30"}, {"mask": "0,0,1"}, {"sensitivity": 9}, {"margin": -1}])
def test_a_bad_flag_is_named(tmp_path, flag):
    with pytest.raises(PipelineError, match=f"--{next(iter(flag))} is .*; give "):
        run_here(events, collection=tmp_path, workdir=tmp_path / "work", output_dir=tmp_path / "out", **flag)


def test_boxes_are_in_the_frame_as_it_is_shown(tmp_path):
    stored = (np.rot90(frame) for frame in film(1, 8, [crossing(3, 2, height=0.8)], size=SIZE))
    encode(tmp_path / "in/a.mp4", stored, rate=12, prepare=lambda _, stream: stream.set_display_rotation(-90))
    run_here(events, collection=tmp_path / "in", workdir=tmp_path / "work", output_dir=tmp_path / "out")
    (row,) = read_rows(tmp_path / "out/spans.csv")
    assert float(row["top"]) == pytest.approx(0.75, abs=0.05)


@pytest.mark.slow
def test_a_model_learns_the_subject_and_not_its_camera_and_names_the_events_of_another(garden, tmp_path):
    rows = []
    for number in range(27):
        kind, is_tested = (*KINDS, "other")[number % 3], number >= 18
        # In training, each kind of visitor has a camera of its own. The test's is new, and partly in infrared.
        camera, is_night = (3, number >= 24) if is_tested else (number % 2 if kind == "other" else number % 3, False)
        visit = crossing(1.5, 1.5 + number % 4 / 4, height=0.55 + number % 5 / 20, kind=kind, size=0.17 + number / 500)
        options = {"size": SIZE, "take": number, "infrared": lambda _, is_night=is_night: is_night}
        path = record(tmp_path / f"{number}.mp4", camera, 7, [visit] * (kind != "other"), **options)
        rows.append((path, kind, "test" if is_tested else "train"))
    write_csv(tmp_path / "labels.csv", ("path", "label", "split"), rows)
    (tmp_path / "settings.toml").write_text(SMALL_SETTINGS)
    flags = {"workdir": tmp_path / "work", "output_dir": (out := tmp_path / "out")}
    run_here(evaluate, collection=tmp_path / "labels.csv", config=tmp_path / "settings.toml", **flags)
    assert json.loads((out / "metrics.json").read_text())["accuracy"] == 1
    assert read_model(out / "model.h5").features.follows_subjects

    run_here(predict, collection=garden, model=out / "model.h5", **flags)
    found = [row for row in read_rows(out / "spans.csv") if row["label"] != "other"]
    assert [row["label"] for row in found] == list(VISITS.values())
    assert [float(row["start"]) for row in found] == pytest.approx(list(VISITS), abs=0.3)

    write_csv(tmp_path / "labels.csv", ("path", "label", "split"), [row for row in rows if row[1] != "other"])
    run_here(train, collection=tmp_path / "labels.csv", config=tmp_path / "settings.toml", **flags)
    visits, horn = [crossing(3, 2, size=0.2), crossing(12, 2, kind="car", size=0.2)], tune(seconds=1)
    record(tmp_path / "inbox/two.mp4", 3, 20, visits, size=SIZE, sound=np.pad(horn, (8 * len(horn), 11 * len(horn))))
    (garden / "quiet.mp4").copy_into(tmp_path / "inbox")
    run_here(predict, collection=tmp_path / "inbox", model=out / "model.h5", recall=0.8, **flags)
    assert read_rows(out / "predictions.csv")[0]["note"] == "nothing happens"
    assert [(round(float(row["start"])), row["label"]) for row in read_rows(out / "spans.csv")] == [
        (3, "animal"),
        (12, "car"),
    ]


@pytest.fixture(scope="module")
def predict_with(tmp_path_factory):
    """Trains on some of three classes, and gives the folder of results for a video."""
    folder = tmp_path_factory.mktemp("triggers")
    (folder / "settings.toml").write_text(f'modalities = ["sift"]\n{SMALL_SETTINGS}')
    for number, kind in enumerate((*KINDS, "empty") * 3):
        visits = [crossing(1, 1 + number / 12, kind=kind, size=0.2)] * (kind != "empty")
        record(folder / f"{kind}/{number}.mp4", number // 3, 4, visits, size=SIZE, take=number)

    def run(classes, video):
        rows = [(path, kind) for kind in classes for path in sorted((folder / kind).iterdir())]
        write_csv(folder / "labels.csv", ("path", "label"), rows)
        flags = {"workdir": folder / "work", "output_dir": (out := video.parent / "out")}
        run_here(train, collection=folder / "labels.csv", config=folder / "settings.toml", **flags)
        run_here(predict, collection=video, model=out / "model.h5", **flags)
        return out

    return run


def test_the_briefest_events_are_named_whenever_they_begin(predict_with, tmp_path):
    starts = [2 + 13 / 6 * number for number in range(3)]
    cars = [Visit({start - 0.01: (0.3, 0.6), start + 0.3: (0.6, 0.6)}, size=0.2, kind="car") for start in starts]
    rows = read_rows(predict_with(KINDS, record(tmp_path / "a.mp4", 3, 9, cars, size=SIZE)) / "spans.csv")
    assert [float(row["start"]) for row in rows] == pytest.approx(starts, abs=0.001)


def test_a_long_visit_does_not_hide_a_brief_one(predict_with, tmp_path):
    visits = [crossing(1, 7, size=0.2), crossing(10, 1.5, kind="car", size=0.2)]
    rows = read_rows(predict_with(KINDS, record(tmp_path / "a.mp4", 3, 12, visits, size=SIZE)) / "spans.csv")
    assert [(round(float(row["start"])), row["label"]) for row in rows] == [(1, "animal"), (10, "car")]
    assert all(float(row["width"]) > 0.5 > float(row["height"]) > 0 for row in rows)
    (stored,) = read_runs(tmp_path / "out")
    assert [str(span.box.top) for span in stored.judged[0].spans if span.predicted] == [row["top"] for row in rows]


def test_a_class_of_empty_clips_takes_one_with_only_a_sound(predict_with, tmp_path):
    horn = tune(seconds=1)
    video = record(tmp_path / "a.mp4", 3, 4, size=SIZE, sound=np.pad(horn, (2 * len(horn), len(horn))))
    (row,) = read_rows(predict_with((*KINDS, "empty"), video) / "predictions.csv")
    assert row["predicted"] == "empty"


def test_still_videos_are_not_taken_for_empty_recordings(tmp_path):
    def still(name, kind, seed, seconds):
        picture = next(scene(kind, seed, size=(128, 96)))
        encode(tmp_path / name, [picture] * 2 * seconds, rate=2)

    for number in range(8):
        still(f"videos/{KINDS[number % 2]}/{number}.mp4", number % 2, number, 3)
    still("long.mp4", 1, 9, 70)
    (tmp_path / "settings.toml").write_text(f"prediction.min_familiarity = 0\n{SMALL_SETTINGS}")
    flags = {"workdir": tmp_path / "work", "output_dir": tmp_path / "out", "config": tmp_path / "settings.toml"}
    run_here(train, collection=tmp_path / "videos", **flags)
    run_here(predict, collection=tmp_path / "long.mp4", model=tmp_path / "out/model.h5", export="folders", **flags)
    assert [link.name for link in tmp_path.glob("out/by-class/*/*")] == ["long.mp4"]


@pytest.mark.slow
def test_the_page_offers_the_events_and_learns_from_a_range_between_them(garden, tmp_path):
    (tmp_path / "settings.toml").write_text(SMALL_SETTINGS)
    flags = {"workdir": tmp_path / "work", "output_dir": tmp_path / "out", "config": tmp_path / "settings.toml"}
    with labelling(collection=garden / "cam_20260501_235930.mp4", **flags) as page:
        page.ask("classes", {"new": "fox"})
        cards = sorted(page.cards(), key=lambda card: card["span"])
        assert [card["span"][0] for card in cards] == pytest.approx(list(VISITS), abs=0.3)
        page.give(cards[0] | {"span": [30, 34]}, [])
        assert [card["span"] for card in page.cards("labelled")] == [[30, 34]]
        for card in cards:
            page.give(card, ["fox"])
        page.export()
    run_here(predict, collection=garden / "quiet.mp4", model=tmp_path / "out/model.h5", **flags)
    (row,) = read_rows(tmp_path / "out/predictions.csv")
    assert (row["predicted"], row["note"]) == ("other", "nothing happens")
