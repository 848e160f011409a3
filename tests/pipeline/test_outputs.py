"""The results folder, and the names of exports."""

import json
import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.stages.export import safe_names
from pipeline.storage.outputs import Exports, Outcome, OutputFolder


def publish(folder, files, task="Predict", clips=None, judged=(), replaces=()):
    """`files` are texts by name, and `clips` the video that each is of. Gives all texts that the folder then holds."""
    clips = clips or {}

    def write(staging):
        for name, text in (files | clips).items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_text(text)
        renewed = {"clips": {*clips.values(), *judged}}
        return Outcome(list(files), exports=Exports({name: [video] for name, video in clips.items()}, renewed))

    OutputFolder(folder, task).publish(str(files), write, replaces)
    return {file.relative_to(folder).as_posix(): file.read_text() for file in folder.rglob("[!.]*") if file.is_file()}


def test_results_never_replace_a_strangers_file(tmp_path):
    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(PipelineError, match=r"table\.csv was not made by this program"):
        publish(tmp_path, {"table.csv": "result"})
    assert (tmp_path / "table.csv").read_text() == "mine"


def test_an_edited_result_is_written_again_and_the_edit_is_kept(tmp_path):
    results = OutputFolder(tmp_path, "Predict")
    publish(tmp_path, first := {"table.csv": "first"})
    assert (results.outcome(str(first)), results.outcome("other")) == (Outcome(["table.csv"]), None)
    (tmp_path / "table.csv").write_text("corrected")
    assert results.outcome(str(first)) is None
    publish(tmp_path, {"table.csv": "second"})
    assert sorted(publish(tmp_path, {"table.csv": "third"}).values()) == ["corrected", "third"]


def test_another_tasks_file_is_set_aside_and_never_removed(tmp_path):
    publish(tmp_path, {"report.html": "old", "spans.csv": "spans"})
    publish(tmp_path, {"report.html": "scores"}, "Evaluate", replaces=["spans.csv"])
    publish(tmp_path, {"report.html": "new"})
    assert publish(tmp_path, {"report.html": "matches"}, "Search") == {
        "report.html": "matches",
        "report.evaluate.html": "scores",
        "report.predict.html": "new",
        "spans.csv": "spans",
    }


def test_an_export_gives_way_only_to_its_own_videos_and_only_if_nobody_changed_it(tmp_path):
    publish(tmp_path, {}, clips={"clips/a/1": "one", "clips/a/2": "two", "clips/b/3": "three", "clips/c/4": "four"})
    (tmp_path / "clips/b/3").write_text("edited")
    (tmp_path / "clips/b/5").write_text("mine")
    publish(tmp_path, {}, "Label", judged=["two"])
    fresh = {"clips/b/1": "one", "clips/a/2": "namesake", "clips/b/5": "five"}
    held = publish(tmp_path, {}, clips=fresh, judged=["three", "four"])
    assert {(name.partition("~")[0], text) for name, text in held.items()} == {
        *fresh.items(),
        *{"clips/a/2": "two", "clips/b/3": "edited", "clips/b/5": "mine"}.items(),
    }
    assert publish(tmp_path, {}, clips=fresh) == held


def test_an_export_that_two_tasks_have_made_stays_until_neither_has_it(tmp_path):
    for task in ("Predict", "Label"):
        publish(tmp_path, {}, task, clips={"clips/a/1": "one"})
    assert publish(tmp_path, {}, "Label", clips={"clips/b/1": "one"}).keys() == {"clips/a/1", "clips/b/1"}
    assert publish(tmp_path, {}, judged=["one"]).keys() == {"clips/b/1"}


def test_a_record_from_before_tasks_were_noted_keeps_its_model_and_exports(tmp_path):
    before = publish(tmp_path, {"model.h5": "trained"}, "Train", clips={"clips/a/1": "one"})
    record = json.loads((tmp_path / ".rtm-results.json").read_text())
    (tmp_path / ".rtm-results.json").write_text(json.dumps({name: record[name] for name in ("digests", "current")}))
    assert OutputFolder(tmp_path, "Evaluate").model_name == "model.evaluate.h5"
    assert publish(tmp_path, {}, judged=["one"]) == before


def test_a_link_in_the_place_of_a_folder_is_never_followed(tmp_path):
    publish(out := tmp_path / "out", {}, clips={"clips/a/1": "one"})
    (out / "clips/a").rename(tmp_path / "moved")
    (out / "clips/a").symlink_to(tmp_path / "moved")
    with pytest.raises(PipelineError, match="a was not made by this program"):
        publish(out, {}, clips={"clips/a/2": "one"})
    publish(out, {}, clips={"clips/b/1": "one"})
    assert [file.name for file in (tmp_path / "moved").iterdir()] == ["1"]


def test_a_run_may_not_read_what_it_would_remove(tmp_path):
    publish(out := tmp_path / "out", {"model.h5": ""}, clips={"clips/a/1": "one"})
    (tmp_path / "link").symlink_to(out / "clips/a/1")
    OutputFolder(out, "Predict").check_spares([out / "model.h5", out / "clips/mine"], ["clips"])
    for path in (out / "clips/a/1", tmp_path / "link"):
        with pytest.raises(PipelineError, match="this run would replace; use another --output-dir"):
            OutputFolder(out, "Predict").check_spares([path], ["clips"])


@given(st.lists(st.text("aAé/\\.:\u0301 e-\n", max_size=4) | st.just("x" * 300) | st.just("x" * 301), unique=True))
def test_names_lead_nowhere_else_and_never_collide(names):
    safe = list(safe_names({name: name for name in names}).values())
    assert len({unicodedata.normalize("NFC", name).casefold() for name in safe}) == len(names)
    assert all(Path(name).name == name and name.strip(".") and len(os.fsencode(name)) < 200 for name in safe)


def test_no_name_is_one_of_windows_devices():
    names = ["con", "AUX", "nul.old", "com1", "concert"]
    assert list(safe_names({name: name for name in names}).values()) == ["_con", "_AUX", "_nul.old", "_com1", "concert"]
