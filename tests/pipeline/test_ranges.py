"""Times and tags in manifests, and splits of videos with ranges."""

import math
from dataclasses import replace
from datetime import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from pipeline.collection.clips import Video
from pipeline.collection.entries import Span
from pipeline.collection.manifest import read_manifest
from pipeline.collection.ranges import in_stretches, with_background, within_videos
from pipeline.collection.splitting import evaluation_splits, held_out_split
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.formats.bow import write_bow
from pipeline.formats.label_file import Key, LabelFile, Mark
from pipeline.formats.predictions import Prediction, write_spans
from pipeline.formats.registry import Record
from pipeline.stages.ready_counts import read_ready_counts
from pipeline.workflows import retrain
from tests.support import make_clip


def read(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    return read_manifest(tmp_path / "labels.csv").entries


@pytest.mark.parametrize(
    "cell",
    ["90.5", '"90,5"', "90.5 s", "9.05E+01", "1:30.5", "01:30.50", "0:01:30.5", '"00:01:30,500"', "12:01:30.5 AM"],
)
def test_a_time_is_read_however_it_is_spelt(tmp_path, cell):
    assert read(tmp_path, f"path,start,end\na.mp4,0,{cell}")[0].span == (0, 90.5)


@pytest.mark.parametrize("header", ["Start,End", "start_time,end_time", "Start (s),End (s)", "from,to", "onset,offset"])
def test_columns_of_times_have_other_names(tmp_path, header):
    entries = read(tmp_path, f"path,{header},label\na.mp4,1,2,x\na.mp4,3,,y\na.mp4,,5,x\nb.mp4,,,y")
    assert [entry.span for entry in entries] == [(1, 2), (3, math.inf), (0, 5), None]


def test_a_workbook_keeps_its_times(tmp_path):
    book = Workbook()
    for row in (["path", "start", "end"], ["a.mp4", time(0, 1, 30), 95.5]):
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert read_manifest(tmp_path / "labels.xlsx").entries[0].span == (90, 95.5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end\na.mp4,5,3", r"row 2: the end, 3, is not after the start, 5"),
        ("start,end\na.mp4,-1,3", r"row 2: the start is '-1'"),
        ('start,end\na.mp4,0,"1,500"', r"row 2: the end is '1,500'"),
        ("start,end\na.mp4,0,1:75", r"row 2: the end is '1:75'"),
        ("start,end\na.mp4,0,00:01:30:12", r"row 2: the end is"),
        ("start,end\na.mp4,0,1899-12-30 00:01:30", r"row 2: the end is"),
        ("start,end\na.mp4,0.00104,0.00208", r"row 2: .* parts of a day"),
        ("start,end\na.mp4,00:30:00,01:15:00", r"may be 60 times too large"),
        ("start,end\na.mp4,00:30:00,01:15:00\na.mp4,5,9", r"60 times too large: row 2 \(00:30:00 to 01:15:00\);"),
        ("start,end\na.mp4,00:12:00,00:47:00\na.mp4,1:02:10,1:03:00\nb.mp4,1,9", r"60 times too large: row 2 "),
        ("start,end\na.mp4,00:12:00,00:13:00\na.mp4,00:20:00,00:25:00\nb.mp4,00:02:00,00:06:00", r"large: row 3 "),
        ("start,end\na.mp4,00:12.5,01:30:00", r"60 times too large: row 2 "),
        ('start,end\na.mp4,"0,5",1.500', r"row 2: the end is '1.500', which is ambiguous; write 1,500 or 1500"),
        ("start_frame,end_frame\na.mp4,5,30", r"gives times in start_frame, end_frame"),
        ("start,duration\na.mp4,5,30", r"gives times in start"),
        ("label\na.mp4,baby;band", r"row 2: .* rename the column label to tags"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, text, message):
    with pytest.raises(PipelineError, match=message):
        read(tmp_path, f"path,{text}")


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("path;start;end\na.mp4;0,5;1,500", [(0.5, 1.5)]),
        ("path;start;end\na.mp4;1,500;3,250", [(1.5, 3.25)]),
        ("path\tstart\tend\na.mp4\t0,25\t1,500", [(0.25, 1.5)]),
        ("path;start;end\na.mp4;0;1.500", [(0, 1.5)]),
        ("path,start,end\na.mp4,0:00:00,0:05:00\na.mp4,0:05:00,0:09:27", [(0, 300), (300, 567)]),
        ("path,start,end\na.mp4,0:30:00.0,1:15:00", [(1800, 4500)]),
    ],
)
def test_a_time_is_read_in_the_light_of_the_others(tmp_path, text, spans):
    assert [entry.span for entry in read(tmp_path, text)] == spans


def test_the_page_adds_times_with_the_decimal_mark_of_its_file(tmp_path):
    read(tmp_path, "path;start;end;label\na.mp4;0,5;1,500;x\n")
    LabelFile(tmp_path / "labels.csv").change({Key(str(tmp_path / "a.mp4"), Span(5.005, 10.125)): Mark("y")})
    assert [entry.span for entry in read_manifest(tmp_path / "labels.csv").entries] == [(0.5, 1.5), (5.005, 10.125)]


def test_tags_are_sets_that_rows_of_one_clip_add_to(tmp_path):
    rows = ["a.mp4,band; baby", 'b.mp4,"baby,band"', "c.mp4,band", "c.mp4,baby;", "d.mp4,None", "e.mp4,"]
    tags = [entry.tags for entry in read(tmp_path, "\n".join(["path,Tags", *rows]))]
    assert tags == [("baby", "band")] * 3 + [(), None]
    assert read(tmp_path, "path,label,tags\na.mp4,x,my;notes")[0].classes == ("x",)


def test_a_suggested_moment_can_be_pasted_under_any_manifest(tmp_path):
    pasted = "path,label,predicted,confidence,runner_up,start,end\n/b.mp4,y,x,0.5,y,10.0,15.0\n/c.mp4,x,x,0.5,y,,"
    for first in ("", "path,label,group\na.mp4,x,g\n", "path;start;end;label\na.mp4;1;2;x\n", "path,tags\na.mp4,x;y\n"):
        assert [(e.label, e.span) for e in read(tmp_path, first + pasted)[-2:]] == [("y", (10, 15)), ("x", None)]


def test_a_suggestion_for_the_only_class_can_be_pasted(tmp_path):
    assert read(tmp_path, "path,label\na.mp4,x\n/b.mp4,y,x,1.0,x")[-1].label == "y"


def test_spans_are_a_manifest_however_brief_some_are(tmp_path):
    spans = [Span(0, 0.2), Span(0.2, 0.45), None]
    write_spans(tmp_path / "spans.csv", [Prediction(make_clip(span=span), "x", 1.0) for span in spans])
    assert [entry.span for entry in read_manifest(tmp_path / "spans.csv").entries] == spans[1:]


def test_a_range_must_lie_within_its_video():
    def checked(start, end):
        return within_videos(Path("m.csv"), [make_clip("a", span=Span(start, end), row=7)], {Video("a"): 60})[0].span

    assert checked(50, 60.4) == checked(50, math.inf) == (50, 60)
    for span, said in (((60, math.inf), "starts at 1:00"), ((0, 5400), "ends at 1:30:00")):
        with pytest.raises(PipelineError, match=rf"row 7 \(a\) {said}, but the video is 1:00 long"):
            checked(*span)


def tape(name, count, length=4.0):
    return [make_clip(name, "xyz"[n % 3], span=Span(n * length, (n + 1) * length), row=n + 2) for n in range(count)]


def test_the_rest_of_a_tape_joins_unlabelled():
    clips = with_background([*tape("a", 6)[::5], make_clip("a"), make_clip("b")], {Video("a"): 25, Video("b"): 5})
    unlabelled = sorted((clip.name, clip.span) for clip in clips if not clip.label)
    assert unlabelled == [*(("a", (start, start + 4)) for start in (4, 8, 12, 16)), ("b", None)]


def test_ranges_are_in_the_group_and_on_the_side_of_their_videos_own_row():
    clips = with_background([make_clip("a", group="g", split="test"), *tape("a", 2)], {Video("a"): 20})
    assert {(clip.group, clip.split) for clip in clips} == {("g", "test")}


def test_ranges_of_one_video_stay_on_one_side():
    clips = in_stretches([clip for name in "abcdef" for clip in tape(name, 6)])
    for split in evaluation_splits(Path(), clips, folds=None, test_share=0.3, seed=0):
        assert {clip.name for clip in split.train}.isdisjoint(clip.name for clip in split.test)


@given(st.integers(18, 200), st.floats(1, 60))
def test_the_only_video_is_split_with_a_gap_in_time(count, length):
    clips = in_stretches(tape("a", count, length))
    splits = evaluation_splits(Path(), clips, folds=None, test_share=0.3, seed=0)
    assert sum(len(split.test) for split in splits) >= count / 5
    for split in [*splits, held_out_split(Path(), clips, share=0.2)]:
        gaps = [max(a.span.start - b.span.end, b.span.start - a.span.end) for a in split.train for b in split.test]
        assert min(gaps, default=math.inf) >= min(10, length / 2)


def test_the_groups_of_the_only_video_stay_on_one_side():
    ranges = [replace(clip, group=f"g{n // 3 % 4}") for n, clip in enumerate(tape("a", 36))]
    clips = in_stretches(with_background([*ranges, make_clip("b", group="G1")], {Video("a"): 200, Video("b"): 5}))
    for split in evaluation_splits(Path(), clips, folds=None, test_share=0.3, seed=0):
        assert {clip.group.lower() for clip in split.train}.isdisjoint(clip.group for clip in split.test)
    given = [replace(clip, split="test" if clip.row > 30 else "train") for clip in ranges]
    with pytest.raises(PipelineError, match="group 'g1' in train"):
        evaluation_splits(Path(), in_stretches(given), folds=None, test_share=0.3, seed=0)
    one_group = in_stretches([replace(clip, group="g") for clip in ranges])
    assert len(evaluation_splits(Path(), one_group, folds=None, test_share=0.3, seed=0)) == 5


def test_a_given_split_that_leaves_no_gap_says_so():
    clips = [replace(clip, split="test" if clip.row % 2 else "train") for clip in tape("a", 12)]
    with pytest.raises(PipelineError, match="every training range of x, y, z lies too near a test range"):
        evaluation_splits(Path(), in_stretches(clips), folds=None, test_share=0.3, seed=0)


def test_the_gap_holds_in_ready_counts(tmp_path):
    (split,) = evaluation_splits(Path(), in_stretches(tape("a", 36)), folds=1, test_share=0.3, seed=0)
    write_bow(tmp_path / "bow.h5", split.clips, [Blocks(np.eye(36), {"sift": 36})], ())
    clips = read_ready_counts(tmp_path / "bow.h5").clip_set.clips
    (again,) = evaluation_splits(Path(), clips, folds=None, test_share=0.3, seed=0)
    assert [clip.split for clip in again.clips] == [clip.split for clip in split.clips]


def test_a_rival_is_not_judged_on_ranges_that_it_was_trained_on():
    before, after = (held_out_split(Path(), in_stretches(tape("a", count)), share=0.3) for count in (40, 160))
    rivals = {1: SimpleNamespace(record=Record.model_construct(videos=retrain._rows_of(before)))}
    learnt = {clip.key for clip in after.test if retrain._is_learnt(clip, rivals)}
    assert set() != learnt == {clip.key for clip in before.train} & {clip.key for clip in after.test}
