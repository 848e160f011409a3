import pytest

from pipeline.collection.reading import read_collection
from pipeline.errors import PipelineError


def read(root, *names, find_videos=lambda paths: pytest.fail(f"{paths} were opened")):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return read_collection(root, find_videos)


def listing(root, *names):
    return {video.name: (video.label, video.split) for video in read(root, *names).entries}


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


@pytest.mark.parametrize(
    "name",
    ["@Recycle", "#Recycle", "#snapshot", "@Recently-Snapshot", "$Recycle.Bin", "RECYCLER", "~snapshot", "@EADIR"],
)
def test_bins_and_snapshots_are_left_out(tmp_path, name):
    assert list(listing(tmp_path, "cat/a.mp4", f"{name}/cat/a.mp4", f"cat/{name}/b.mp4")) == ["cat/a.mp4"]


@pytest.mark.parametrize("side", ["", "train/"])
def test_folders_named_for_a_date_or_by_a_camera_are_not_classes(tmp_path, side):
    names = "2019", "2019-07", "2019-07-14", "20190714", "14.07.2019", "July 2019", "2019_07_14 Rome"
    names += "DCIM", "dcim", "100GOPRO", "101_PANA", "PRIVATE"
    collection = read(tmp_path, f"{side}cat/a.mp4", *(f"{side}{name}/a.mp4" for name in names))
    assert sorted(entry.label for entry in collection.entries) == [""] * len(names) + ["cat"]
    (warning,) = collection.warnings
    assert "unlabelled: 100GOPRO/, 101_PANA/, 14.07.2019/, 2019/" in warning
    assert "to use one as a class, rename it" in warning


def test_a_dated_folder_beside_train_leaves_it_a_side(tmp_path):
    assert list(listing(tmp_path, "train/cat/a.mp4", "2019/b.mp4").values()) == [("", ""), ("cat", "train")]


def test_classes_that_only_resemble_litter_or_dates_stay(tmp_path):
    names = {
        "0",
        "1",
        "01",
        "1001",
        "2001",
        "1990s",
        "100meter",
        "may",
        "private",
        "recycle",
        "recycle_bin",
        "#thumbsup",
        "trash",
        "snapshot",
        "#1",
    }
    assert {label for label, _ in listing(tmp_path, *(f"{name}/a.mp4" for name in names)).values()} == names


def test_links_are_followed_but_not_round_in_circles(tmp_path):
    root = tmp_path / "videos"
    listing(tmp_path, "videos/cat/a.mp4", "elsewhere/b.mp4", "private/c.mp4")
    for link, target in {"dog": "../elsewhere", "cat/up": "..", "cat/out": "../..", "cat/self": "self"}.items():
        (root / link).symlink_to(target)
    (tmp_path / "elsewhere" / "back").symlink_to(root)
    assert listing(root) == {"cat/a.mp4": ("cat", ""), "dog/b.mp4": ("dog", "")}


def test_a_third_folder_beside_train_and_val_is_a_class_only_if_they_have_it(tmp_path):
    assert listing(tmp_path, "train/cat/a.mp4", "val/dog/b.mp4", "extra/cat/c.mp4", "dog/d.mp4") == {
        "train/cat/a.mp4": ("cat", "train"),
        "val/dog/b.mp4": ("dog", "train"),
        "extra/cat/c.mp4": ("", ""),
        "dog/d.mp4": ("dog", ""),
    }
    assert "unlabelled: extra/;" in read(tmp_path).warnings[0]


def test_content_decides_only_where_the_name_does_not(tmp_path):
    asked = []

    def find_videos(paths):
        asked.append([path.name for path in paths])
        return {path for path in paths if path.suffix == ".xyz"}

    others = "a.JPG", "b.mp4.part", "c.mp4~", "README", "d.zip", "model.h5"
    collection = read(tmp_path, "cat/a.264", "cat/b.xyz", "dog/c", *others, find_videos=find_videos)
    assert asked == [["b.xyz", "c"]]
    assert [video.name for video in collection.entries] == ["cat/a.264", "cat/b.xyz"]
    assert collection.warnings[:1] == [f"{tmp_path}: left out 1 file(s) with no video or sound: dog/c"]


@pytest.mark.parametrize(
    ("twin", "original"),
    [
        ("GL010123.LRV", "GX010123.MP4"),
        ("gl020123.lrv", "GH020123.MP4"),
        ("GL010123.LRV", "GS010123.360"),
        ("GOPR0123.LRV", "GOPR0123.MP4"),
        ("DJI_0001.LRF", "DJI_0001.MP4"),
        ("LRV_20240101_120000_11_007.insv", "VID_20240101_120000_00_007.insv"),
    ],
)
def test_a_twin_is_a_video_only_without_its_original(tmp_path, twin, original):
    kept = {f"a/{original}", f"b/{twin}", "b/GX010124.MP4", "b/GX010123.WAV"}
    assert listing(tmp_path, f"a/{twin}", *kept).keys() == kept
    assert read(tmp_path).warnings[0].endswith(f"twin of another video: a/{twin}")
    (tmp_path / "labels.csv").write_text(f"path,label\na/{twin},x\n")
    assert listing(tmp_path).keys() == kept - {f"a/{original}"} | {f"a/{twin}"}


def test_results_are_left_out_but_not_the_videos_beside_them(tmp_path):
    listing(tmp_path, "cat/a.mp4", "cat/clips/b.mp4", "rtm-results/c.mp4")
    (tmp_path / "cat/.rtm-results.json").write_text('{"digests": {"clips/b.mp4": []}}')
    assert list(listing(tmp_path)) == ["cat/a.mp4"]


@pytest.mark.parametrize("link", ["dog", "St. Bernard", "test", "train/dog", "labels.csv"])
def test_a_dangling_link_to_labels_is_an_error(tmp_path, link):
    listing(tmp_path, "train/cat/a.mp4")
    (tmp_path / link).symlink_to("/unmounted/drive")
    with pytest.raises(PipelineError, match=f"{link} is a link to /unmounted/drive, which is missing"):
        read(tmp_path)


def test_other_dangling_links_are_skipped(tmp_path):
    listing(tmp_path, "cat/a.mp4")
    for link, target in {"b.mp4": "gone", "cat/2019": "gone", "latest": "gone.mp4", "notes.txt": "gone"}.items():
        (tmp_path / link).symlink_to(target)
    assert list(listing(tmp_path)) == ["b.mp4", "cat/a.mp4"]
    assert [note.entry.name for note in read(tmp_path).skipped] == ["cat/2019", "latest"]
    (tmp_path / "labels.csv").write_text("path,label\ncat/2019/c.mp4,cat\n")
    with pytest.raises(PipelineError, match="2019 is a link to gone"):
        read(tmp_path)


def test_videos_that_a_folders_manifest_does_not_list_are_unlabelled(tmp_path):
    (tmp_path / "Labels.CSV").write_text("path,label\ncat/../cat/a.mp4,dog\ncat/c.xyz,dog\n")
    collection = read(tmp_path, "cat/a.mp4", "cat/b.mp4", "cat/c.xyz", "labels.xlsx")
    assert [(v.path.name, v.label) for v in collection.entries] == [("a.mp4", "dog"), ("c.xyz", "dog"), ("b.mp4", "")]
    assert "does not list 1 of" in collection.warnings[0]
    assert "labels.xlsx is not used" in collection.warnings[1]
    assert len(read(tmp_path / "Labels.CSV").entries) == 2


def test_unlisted_videos_stay_with_their_neighbours(tmp_path):
    rows = "anna/1.mp4,x,anna,train", "ben/1.mp4,x,ben,test", "mixed/1.mp4,x,c,train", "mixed/2.mp4,x,d,test"
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,group,split", *rows]))
    videos = read(tmp_path, "anna/9.mp4", "ben/9.mp4", "mixed/9.mp4", "test/x/9.mp4").entries[len(rows) :]
    assert [(video.group, video.split) for video in videos] == [("anna", ""), ("ben", "test"), ("", ""), ("", "test")]


def test_an_empty_folder_is_an_empty_collection(tmp_path):
    assert listing(tmp_path, "notes.txt") == {}


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["cat/a.mp4", "dog/frame.jpg"], "no video is in dog/"),
        (["train/cat/a.mp4", "train/dog/b.mp4", "new/c.mp4"], "train/ is one class"),
        (["train/a.mp4", "test/b.mp4", "car/c.mp4"], "sides, not classes"),
    ],
)
def test_a_layout_that_may_lose_a_class_is_named(tmp_path, names, warning):
    (only,) = read(tmp_path, *names).warnings
    assert warning in only


def test_a_dangling_class_link_is_an_error_whatever_its_name_and_beside_a_manifest(tmp_path):
    (tmp_path / "vitamin.c").symlink_to("unmounted/vitamin.c")
    (tmp_path / "labels.csv").write_text("path,label\na.mp4,cat\n")
    with pytest.raises(PipelineError, match=r"vitamin\.c is a link"):
        read(tmp_path, "a.mp4")
