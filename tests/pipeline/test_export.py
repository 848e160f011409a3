"""Naming files, and replacing an earlier export."""

import os
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.stages.export import safe_names
from pipeline.storage.outputs import Outcome, OutputFolder


@given(st.lists(st.text("aAé/\\.:\u0301 e-\n", max_size=4) | st.just("x" * 300) | st.just("x" * 301), unique=True))
def test_names_lead_nowhere_else_and_never_collide(names):
    safe = list(safe_names({name: name for name in names}).values())
    assert len({unicodedata.normalize("NFC", name).casefold() for name in safe}) == len(names)
    assert all(Path(name).name == name and name.strip(".") and len(os.fsencode(name)) < 200 for name in safe)


def publish(folder, *names):
    def write(staging):
        for name in names:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_text(name)
        return Outcome([])

    OutputFolder(folder).publish("", write, replaces=["clips"])
    return {file.relative_to(folder).as_posix() for file in folder.glob("[!.]*") if file.is_file()} | {
        file.relative_to(folder).as_posix() for file in folder.glob("clips/**/*")
    }


def test_a_rerun_removes_only_what_it_made_and_nobody_changed(tmp_path):
    publish(tmp_path, "model.h5", "clips/a/1", "clips/b/1", "clips/b/2")
    (tmp_path / "clips/b/2").write_text("edited")
    (tmp_path / "clips/b/mine").touch()
    assert publish(tmp_path, "clips/c/1") == {
        "model.h5",
        "clips/b",
        "clips/b/2",
        "clips/b/mine",
        "clips/c",
        "clips/c/1",
    }
    with pytest.raises(PipelineError, match="mine was not made by this program"):
        publish(tmp_path, "clips/b/mine")


def test_a_link_in_the_place_of_a_folder_is_never_followed(tmp_path):
    publish(out := tmp_path / "out", "clips/a/1")
    (out / "clips/a").rename(tmp_path / "moved")
    (out / "clips/a").symlink_to(tmp_path / "moved")
    with pytest.raises(PipelineError, match="a was not made by this program"):
        publish(out, "clips/a/2")
    publish(out, "clips/b/1")
    assert [file.name for file in (tmp_path / "moved").iterdir()] == ["1"]


def test_a_run_may_not_read_what_it_would_remove(tmp_path):
    publish(out := tmp_path / "out", "model.h5", "clips/a/1")
    (tmp_path / "link").symlink_to(out / "clips/a/1")
    OutputFolder(out).check_spares([out / "model.h5", out / "clips/mine"], ["clips"])
    for path in (out / "clips/a/1", tmp_path / "link"):
        with pytest.raises(PipelineError, match="this run would replace; use another --output-dir"):
            OutputFolder(out).check_spares([path], ["clips"])
