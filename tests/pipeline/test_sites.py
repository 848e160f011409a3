"""Columns such as `site` stand for groups, wherever that leaves something to test."""

from pathlib import Path

import pytest

from pipeline.collection.clips import Clip, Video
from pipeline.collection.manifest import read_manifest
from pipeline.collection.splitting import evaluation_splits, held_out_split
from pipeline.formats.label_file import LabelFile


def clips_of(tmp_path, header, rows):
    lines = [f"path,label,{header}", *(f"{number}.mp4,{row}" for number, row in enumerate(rows))]
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    return [Clip.of(entry, Video(entry.name)) for entry in read_manifest(tmp_path / "labels.csv").entries]


def splits_of(clips, folds=None):
    return evaluation_splits(Path(), clips, folds=folds, test_share=0.3, seed=0)


def groups_tested(splits):
    return sorted("".join(sorted({clip.group for clip in split.test})) for split in splits)


def at(*sites):
    return [f"{label},{site}" for site in sites for label in "xyxy"]


@pytest.mark.parametrize("name", ["site", "Station", "camera", "location", "Site ID", "cameraID", "video_group"])
def test_each_site_is_tested_by_the_others(tmp_path, name):
    assert groups_tested(splits_of(clips_of(tmp_path, name, at(*"ABC")))) == ["A", "B", "C"]


@pytest.mark.parametrize(
    ("header", "sites"),
    [
        pytest.param("camera,site", ["1,A", "2,A", "3,B", "4,B"], id="cameras within sites"),
        pytest.param("camera,site", ["1,A", "2,A", "1,B", "2,B"], id="camera numbers that repeat"),
        pytest.param("station,location", ["1,A", "2,A", "3,B", "4,B"], id="the widest"),
        pytest.param("site,camera", ["park,A", "park,B"], id="one site"),
        pytest.param("site,group", ["1,A", "2,A", "1,B"], id="a group"),
        pytest.param("site,group", ["A,", "B,"], id="an empty group"),
    ],
)
def test_of_several_columns_one_is_chosen(tmp_path, header, sites):
    assert groups_tested(splits_of(clips_of(tmp_path, header, at(*sites)))) == ["A", "B"]


@pytest.mark.parametrize("rows", [at("A"), ["x,A", "y,B"] * 3], ids=["one site", "a site for each class"])
def test_sites_that_leave_nothing_to_test_are_not_groups(tmp_path, rows):
    assert sum(len(split.test) for split in splits_of(clips_of(tmp_path, "site", rows))) == len(rows)


def test_a_rare_class_at_every_site_does_not_bar_them_all(tmp_path):
    assert groups_tested(splits_of(clips_of(tmp_path, "site", [*at(*"AB"), "owl,A", "fox,B"]))) == ["A", "B"]


def test_there_are_no_more_folds_than_sites(tmp_path):
    assert groups_tested(splits_of(clips_of(tmp_path, "site", at(*"AB")), folds=5)) == ["A", "B"]


@pytest.mark.parametrize("rest", ["train", ""])
def test_a_given_split_is_kept_though_it_divides_sites(tmp_path, rest):
    clips = clips_of(tmp_path, "site,split", at("A,test", f"A,{rest}", f"B,{rest}"))
    (split,) = splits_of(clips)
    assert [clip.split for clip in split.clips] == ["test"] * 4 + ["train"] * 8
    assert groups_tested(splits_of(clips, folds=2)) == ["A", "B"]


def test_the_labels_file_keeps_the_sites_of_its_pile(tmp_path):
    clips = clips_of(tmp_path, "site", at(*"AB"))
    for some in (clips[:3], clips):
        LabelFile(tmp_path / "mine.csv").add_missing(some)
    kept = read_manifest(tmp_path / "mine.csv").entries
    assert [(entry.group_column, entry.group) for entry in kept] == [("site", "A")] * 4 + [("site", "B")] * 4


def test_retraining_holds_out_whole_sites_once_there_are_enough_new_ones(tmp_path):
    def divides_sites(count, earlier):
        clips = clips_of(tmp_path, "site", at(*range(count)))
        split = held_out_split(Path(), clips, share=0.5, earlier=earlier)
        sides = ({int(clip.name.removesuffix(".mp4")) // 4 for clip in side} for side in (split.train, split.test))
        return bool(set.intersection(*sides))

    assert not divides_sites(30, {})
    assert divides_sites(3, {})
    assert divides_sites(30, {f"{number}.mp4": "train" for number in range(0, 120, 4)})
