"""No video or column is dropped in silence."""

import os
import shutil
from types import SimpleNamespace

import openpyxl
import pytest

from pipeline.errors import PipelineError
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.launcher import launch
from tests.support import command, luigi, read_rows, run_here, unprivileged
from tests.videos import encode, tune

SETTINGS = 'modalities = ["mfcc"]\n[mfcc]\nwords = 20\n[model]\ntopics = 4\n[videos]\nmax_unreadable = 0.5'
NAMES = [f"{label}/take {take}.mp4" for label in ("cat", "dog") for take in range(3)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two class folders of sounds, their model and a warm cache."""
    root = tmp_path_factory.mktemp("trained")
    for seed, name in enumerate(NAMES):
        encode(root / "videos" / name, sound=tune(seed // 3, seed, seconds=0.6))
    (root / "settings.toml").write_text(SETTINGS)
    luigi("Train", **flags_of(root, root / "videos", root))
    return root


@pytest.fixture
def videos(trained, tmp_path):
    return shutil.copytree(trained / "videos", tmp_path / "videos")


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def run(trained, results):
    """In this process: other tests show that the command prints these outcomes and errors."""

    def run(task, collection, status=0, **flags):
        flags |= flags_of(trained, collection, results) | ({"model": trained / "model.h5"} if task == "Predict" else {})
        workflow = {"Evaluate": evaluate, "Predict": predict, "Train": train}[task]
        if status:
            with pytest.raises(PipelineError) as refusal:
                run_here(workflow, **flags)
            return SimpleNamespace(stderr=str(refusal.value))
        done = run_here(workflow, **flags)
        assert done.exit_status == 0
        return SimpleNamespace(stdout="\n".join(done.lines), stderr="".join(f"{line}\n" for line in done.warnings))

    return run


def flags_of(root, collection, results):
    shared = {"workdir": root / "work", "config": root / "settings.toml", "jobs": 1}
    return shared | {"collection": collection, "output_dir": results}


def labels_in(results):
    return {row["path"]: row.get("label", "") for row in read_rows(results / "predictions.csv")}


def test_unlisted_videos_are_unlabelled_and_their_suggestions_can_be_passed_back(run, videos, results):
    (videos / NAMES[2]).rename(videos / os.fsdecode(b"cat/caf\xe9;=.mp4"))
    manifest = videos / "labels.csv"
    manifest.write_text(f"path,label,group,split\n{NAMES[0]},cat,a\n{NAMES[1]},,b\n{NAMES[3]},dog,c\n")
    assert "does not list 3 of the folder's videos" in run("Predict", videos).stderr
    assert sorted(labels_in(results).values()) == ["", "", "", "", "cat", "dog"]

    header, *rows = (results / "to_label.csv").read_text().splitlines(keepends=True)
    filled = "".join(row.replace(",,", ",cat," if "cat/" in row else ",dog,") for row in rows)
    (results / "to_label.csv").write_text(header + filled)
    done = run("Train", results / "to_label.csv")
    assert "on 4 labelled videos of 2 classes, and 0 unlabelled" in done.stdout

    manifest.write_text(manifest.read_text() + filled)
    done = run("Train", videos)
    assert "on 6 labelled videos of 2 classes, and 0 unlabelled" in done.stdout
    assert "warning" not in done.stderr


def test_retrain_sees_a_video_that_labels_csv_does_not_list(run, videos, tmp_path):
    (videos / "labels.csv").write_text("path,label,group\n" + "".join(f"{n},{n[:3]},{n}\n" for n in NAMES))
    (tmp_path / "settings.toml").write_text(f"{SETTINGS}\n[retraining]\nheld_out_share = 0.01")
    flags = {"collection": videos, "workdir": tmp_path, "registry": tmp_path / "registry", "jobs": 1}
    words = command("Retrain", config=tmp_path / "settings.toml", **flags)
    assert "Version 1" in launch(words).stdout
    encode(videos / "new.mp4", sound=tune(0, 99, seconds=0.6))
    done = launch(words)
    assert "Version 2" in done.stdout
    assert done.stderr.count("does not list 1 of") == 1


def test_content_decides_and_twins_and_a_third_folder_are_named(run, videos, results, tmp_path):
    root = tmp_path / "camera"
    kept = {"train/cat/a.dav": "cat", "train/cat/b.xyz": "cat", "val/dog/GX010123.MP4": "dog", "extra/GL010124.LRV": ""}
    for name, source in zip([*kept, "val/dog/GL010123.LRV"], NAMES, strict=False):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (videos / source).rename(root / name)
    (root / "train/cat/index.xyz").write_text("no video")
    for _ in range(2):  # the second run has nothing to do
        warnings = run("Predict", root).stderr
        assert "no video or sound: train/cat/index.xyz" in warnings
        assert "twin of another video: val/dog/GL010123.LRV" in warnings
        assert "unlabelled: extra/" in warnings
    assert labels_in(results) == kept


def test_a_workbook_with_other_column_names_gives_labels_groups_and_sides(run, videos, results):
    book = openpyxl.Workbook()
    book.active.append(["Video File", "class", "subject", "subset", "weather"])
    rows = (
        (1, "a", "train"),
        (1, "b", "test"),
        (1, "b", ""),
        (2, "c", "train"),
        (2, "d", "test"),
        ("unlabelled", "", ""),
    )
    for name, row in zip(NAMES, rows, strict=True):
        book.active.append([name, *row, "fair"])
    book.save(videos / "sheet.xlsx")
    assert "columns not used: weather\n" in run("Evaluate", videos / "sheet.xlsx").stderr
    assert labels_in(results) == {NAMES[1]: "1", NAMES[2]: "1", NAMES[4]: "2"}


def test_a_list_without_a_header_means_exactly_its_rows(run, videos, results):
    (videos / "trainlist01.txt").write_text(f"{NAMES[0]} 1\n{NAMES[3]} 2\n{NAMES[4]}\n")
    run("Predict", videos / "trainlist01.txt")
    assert labels_in(results) == {NAMES[0]: "1", NAMES[3]: "2", NAMES[4]: ""}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,label,start,end\n{},cat,0,10\n{},dog,0,10", "ends at 0:10, but the video is"),
        ("path,label\n{},1\n{},1.0", "labels differ only in case or spacing"),
        ("path,label\n{},cat\n{},\uff43at.", "labels differ only in case or spacing"),
        ("path,kind\n{},cat\n{},dog", "columns not used: kind"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_stops_training(run, videos, content, message):
    (videos / "list.csv").write_text(content.format(NAMES[0], NAMES[3]))
    assert message in run("Train", videos / "list.csv", status=1).stderr


@pytest.mark.parametrize("task", ["Train", "Predict"])
def test_a_dangling_link_to_a_class_is_an_error(run, videos, task):
    (videos / "bird").symlink_to("unmounted/bird")
    assert "bird is a link to unmounted/bird, which is missing" in run(task, videos, status=1).stderr


@pytest.mark.parametrize("flags", [{}, {"window": 1}])
def test_an_empty_inbox_gives_empty_tables(run, results, tmp_path, flags):
    (tmp_path / "inbox").mkdir()
    assert "0 video(s)" in run("Predict", tmp_path / "inbox", **flags).stdout
    for table in ("predictions.csv", "skipped.csv", "to_label.csv"):
        (header,) = (results / table).read_text().splitlines()
        assert header.startswith("path,")


def test_an_unreadable_folder_is_named_and_skipped(trained, videos, results):
    (videos / "cat/private").mkdir(mode=0)
    done = unprivileged("Predict", model=trained / "model.h5", **flags_of(trained, videos, results))
    assert done.returncode == 0, done.stderr  # these settings allow for it
    assert "skipped cat/private: cannot be read (Permission denied)" in done.stderr
    assert [row["path"] for row in read_rows(results / "skipped.csv")] == ["cat/private"]
    assert list(labels_in(results)) == NAMES
