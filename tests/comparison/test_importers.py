import numpy as np
import pytest
from scipy import sparse

from pipeline.errors import PipelineError
from pipeline.stages.ready_counts import holds_ready_counts, read_ready_counts
from tests.comparison.downloads import CCV_CATEGORIES, usaa_variables, write_ccv, write_v5, write_v73

both_formats = pytest.mark.parametrize("write", [write_v5, write_v73])


def read(path):
    ready = read_ready_counts(path)
    return ready.clip_set.collection, ready.blocks


def refusal(path):
    with pytest.raises(PipelineError) as caught:
        read_ready_counts(path)
    assert str(path) in str(caught.value) and "\n" not in str(caught.value)
    return str(caught.value)


@both_formats
@pytest.mark.parametrize(
    "changes",
    [{}, {"Xtrain": sparse.csc_array}, {"test_video_label": np.transpose}, {"train_attr": np.uint8}],
    ids=["as published", "sparse counts", "labels in a row", "integer attributes"],
)
def test_usaa_is_read(tmp_path, write, changes):
    variables = usaa_variables()
    path = write(
        tmp_path / "input.mat", variables | {name: change(variables[name]) for name, change in changes.items()}
    )

    collection, counts = read(path)

    assert holds_ready_counts(path)
    assert counts.widths == {"sift": 5000, "stip": 5000, "mfcc": 4000}
    np.testing.assert_allclose(counts.matrix, np.vstack([variables["Xtrain"], variables["Xtest"]]), 1e-6)
    assert [video.split for video in collection.entries] == ["train"] * 24 + ["test"] * 24
    assert [collection.entries[row].label for row in (0, 12, 47)] == ["birthday", "parade", "wedding reception"]
    assert len(collection.attribute_names) == 69
    assert collection.entries[30].attributes == tuple(variables["test_attr"][6])


@both_formats
@pytest.mark.parametrize(
    "name", ["Xtrain", "Xtest", "train_video_label", "test_video_label", "train_attr", "test_attr"]
)
def test_a_missing_variable_is_named(tmp_path, write, name):
    variables = usaa_variables(per_class=1)
    del variables[name]
    assert f"has no variable {name};" in refusal(write(tmp_path / "input.mat", variables))


def test_usaa_may_lack_attributes_altogether(tmp_path):
    variables = {name: value for name, value in usaa_variables(per_class=1).items() if "attr" not in name}
    collection, _ = read(write_v5(tmp_path / "input.mat", variables))
    assert collection.attribute_names == () and len(collection.entries) == 16


@both_formats
@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("Xtest", lambda counts: counts[:, 1:], "Xtest has shape 8 x 13999; it must be 8 x 14000"),
        ("Xtrain", np.transpose, "Xtrain has shape 14000 x 8"),
        ("Xtrain", lambda counts: {"values": counts}, "Xtrain is not a matrix of numbers"),
        ("test_video_label", lambda labels: labels[1:], "test_video_label has shape 7 x 1; it must be 8 x 1"),
        ("train_video_label", lambda labels: labels - 1, "train_video_label holds 0 in row 1"),
        ("train_video_label", lambda labels: labels * np.nan, "train_video_label holds nan in row 1"),
        ("test_attr", lambda flags: flags[:, 1:], "test_attr has shape 8 x 68; it must be 8 x 69"),
        ("train_attr", lambda flags: flags / 2, "train_attr holds 0.5 in row 1"),
    ],
)
def test_a_wrong_variable_is_named(tmp_path, write, name, change, cause):
    variables = usaa_variables(per_class=1)
    assert cause in refusal(write(tmp_path / "input.mat", variables | {name: change(variables[name])}))


@both_formats
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_truncated_matlab_file_is_refused(tmp_path, write, kept):
    path = write(tmp_path / "input.mat", usaa_variables(per_class=1))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert "truncated, damaged or not a MATLAB file" in refusal(path)


def test_ccv_is_read(tmp_path):
    expected = write_ccv(tmp_path, per_class=1)

    collection, counts = read(tmp_path)

    assert counts.widths == {"sift": 12, "stip": 9, "mfcc": 6}
    np.testing.assert_array_equal(counts.matrix, expected)
    assert [video.tags for video in collection.entries] == [*zip(CCV_CATEGORIES), (), tuple(CCV_CATEGORIES[:2])] * 2
    assert [video.split for video in collection.entries] == ["train"] * 5 + ["test"] * 5


def test_ccv_saved_on_windows_reads_alike(tmp_path):
    write_ccv(tmp_path)
    collection, counts = read(tmp_path)
    for file in tmp_path.iterdir():
        file.write_text(file.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    again, counts_again = read(tmp_path)
    assert again.entries == collection.entries and np.array_equal(counts_again.matrix, counts.matrix)


def test_ccv_may_lack_a_whole_modality_and_its_key_follows_its_files(tmp_path):
    write_ccv(tmp_path)
    key = read_ready_counts(tmp_path).key
    for file in tmp_path.glob("STIP-*"):
        file.unlink()
    ready = read_ready_counts(tmp_path)
    assert list(ready.blocks.widths) == ["sift", "mfcc"] and ready.key != key


@pytest.mark.parametrize("name", ["categoryName.txt", "testLabel.txt", "MFCC-trainFeature.txt"])
def test_a_missing_ccv_file_is_named(tmp_path, name):
    write_ccv(tmp_path)
    (tmp_path / name).unlink()
    assert holds_ready_counts(tmp_path)
    assert f"has no {name};" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("MFCC-testFeature.txt", "1 2 3 4 5 6\n", "has 1 rows but testLabel.txt has 20"),
        ("MFCC-testFeature.txt", "1 2 3\n", "line 1: 3 columns, but MFCC-trainFeature.txt begins with 6"),
        ("MFCC-trainFeature.txt", "1 2\n1 2,5\n", "line 2: could not convert string to float: '2,5'"),
        ("SIFT-trainFeature.txt", "", "is empty"),
        ("trainLabel.txt", "0 1\n", "line 1: 2 columns, but categoryName.txt names 3"),
        ("trainLabel.txt", "0 1 0\n0 -1 0\n", "line 2: holds -1"),
    ],
)
def test_a_wrong_ccv_file_is_named(tmp_path, name, text, cause):
    write_ccv(tmp_path)
    (tmp_path / name).write_text(text)
    message = refusal(tmp_path)
    assert name in message and cause in message


def test_folders_of_videos_are_not_ready_counts(tmp_path):
    assert not holds_ready_counts(tmp_path)
    write_ccv(tmp_path)
    (tmp_path / "labels.csv").write_text("path,label\n")
    assert not holds_ready_counts(tmp_path)
