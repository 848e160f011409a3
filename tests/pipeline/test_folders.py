import pytest

from pipeline.collection.reading import read_collection
from pipeline.errors import PipelineError


def listing(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return {video.name: (video.label, video.split) for video in read_collection(root).videos}


def test_the_first_folder_is_the_class(tmp_path):
    assert listing(tmp_path, "cat/a.MP4", "dog/2019/a.MP4", "loose.mov", "Unlabelled/b.webm") == {
        "cat/a.MP4": ("cat", ""),
        "dog/2019/a.MP4": ("dog", ""),
        "loose.mov": ("", ""),
        "Unlabelled/b.webm": ("", ""),
    }


def test_train_and_test_folders_give_the_split(tmp_path):
    assert listing(tmp_path, "Train/cat/a.mp4", "val/cat/b.mp4", "test/cat/c.mp4", "test/d.mp4") == {
        "Train/cat/a.mp4": ("cat", "train"),
        "val/cat/b.mp4": ("cat", "train"),
        "test/cat/c.mp4": ("cat", "test"),
        "test/d.mp4": ("", "test"),
    }


def test_train_beside_other_vehicles_is_a_class(tmp_path):
    assert listing(tmp_path, "train/a.mp4", "car/b.mp4") == {"train/a.mp4": ("train", ""), "car/b.mp4": ("car", "")}


def test_litter_and_the_cache_are_not_videos(tmp_path):
    litter = "cat/.DS_Store", "cat/._a.mp4", "cat/Thumbs.db", "cat/a.srt", "__MACOSX/a.mp4", "w/rtm-cache/demo/a.mp4"
    assert list(listing(tmp_path, "cat/a.mp4", *litter)) == ["cat/a.mp4"]


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    root = tmp_path / "videos"
    listing(tmp_path, "videos/cat/a.mp4", "elsewhere/b.mp4", "private/c.mp4")
    for link, target in {"dog": "../elsewhere", "cat/up": "..", "cat/out": "../..", "cat/self": "self"}.items():
        (root / link).symlink_to(target)
    (tmp_path / "elsewhere" / "back").symlink_to(root)
    assert listing(root) == {"cat/a.mp4": ("cat", ""), "dog/b.mp4": ("dog", "")}


def test_a_manifest_in_the_folder_wins(tmp_path):
    (tmp_path / "Labels.CSV").write_text("path,label\ncat/a.mp4,dog\n")
    assert listing(tmp_path, "cat/a.mp4", "cat/b.mp4") == {"cat/a.mp4": ("dog", "")}


def test_a_workbook_is_refused_with_the_fix(tmp_path):
    (tmp_path / "labels.xlsx").touch()
    with pytest.raises(PipelineError, match="save its sheet as CSV"):
        read_collection(tmp_path / "labels.xlsx")
