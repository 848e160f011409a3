import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.formats.model import read_model
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import writing
from pipeline.storage.text import escape_cell, unescape


@given(
    st.lists(
        st.sampled_from([b"\\", b"x", b"3d", b"=", b"-", b"@", b"+", b";", b" ", b"\t", b"\xff", b"\xc3\xa9", b"1"])
    )
)
def test_the_escape_is_reversible_and_leaves_no_formula(pieces):
    name = os.fsdecode(b"".join(pieces))
    cell = escape_cell(name)
    assert unescape(cell.encode().decode()) == name
    assert re.fullmatch(r"[+-]1+", cell) or not any(part.strip().startswith(tuple("=+-@")) for part in cell.split(";"))


@pytest.mark.parametrize("name", ["-1", "01", "a-b=c.mp4", "clips\\a.mp4", "日本 50%.mp4"])
def test_harmless_names_are_written_as_they_are(name):
    assert escape_cell(name) == name


def test_no_damage_to_an_archive_goes_unnoticed(tmp_path):
    file, arrays = tmp_path / "a.npz", {"a": np.arange(9), "b": np.ones(3)}
    write_arrays(file, arrays)
    whole = file.read_bytes()
    noticed = 0
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            try:
                np.testing.assert_equal(read_arrays(file), arrays)
            except DamagedCacheError:
                noticed += 1
    assert noticed > len(whole)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "a") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a", "old")]


def truncate(path):
    path.write_bytes(path.read_bytes()[:20_000])


def change_a_weight(path):
    with h5py.File(path, "r+") as file:
        file["encoders/sift/words"][0, 0] += 1


def claim_a_newer_format(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (truncate, "is truncated, damaged or not a video-rtm model file"),
        (change_a_weight, "checksum is wrong"),
        (claim_a_newer_format, "has format 99, and this release reads up to 4; upgrade"),
        (lambda path: h5py.File(path, "w").close(), "not a video-rtm model file"),
        (lambda path: path.write_text("hello"), "not a video-rtm model file"),
        (lambda path: shutil.copy(path.with_name("bow.h5"), path), "but a video-rtm counts file"),
        (Path.unlink, "no such model file"),
    ],
)
def test_a_bad_model_file_is_named_with_the_cause(project, spoil, message):
    spoil(project.model)
    with pytest.raises(PipelineError, match=rf"model\.h5.*{message}"):
        read_model(project.model)
