from fractions import Fraction

import numpy as np
import pytest

from pipeline.collection.manifest import read_manifest
from pipeline.collection.timecodes import Timing
from pipeline.errors import PipelineError
from pipeline.stages.scan import list_collection
from pipeline.workflows.running import Options
from tests.support import workspace_here
from tests.videos import encode

NTSC = 30_000 / 1001


def span_of(folder, start, end, timing):
    (folder / "labels.csv").write_text(f"path,start,end,label\na.mp4,{start},{end},x\n")
    return read_manifest(folder / "labels.csv", lambda paths: dict.fromkeys(paths, timing)).entries[0].span


@pytest.mark.parametrize(
    ("start", "end", "timing", "frames"),
    [
        ("00:00:01:05", "00:01:00:00", Timing(0, 25), (30, 1500)),
        ("00:00:59;29", "00:10:00;00", Timing(0, NTSC), (1799, 17_982)),
        ("00;01;00;02", "01;00;00;00", Timing(0, NTSC), (1800, 107_892)),
        ("00:01:00:00", "01:00:00:00", Timing(0, NTSC), (1800, 108_000)),
        ("00:01:00;04", "00:10:00;00", Timing(0, 2 * NTSC), (3600, 35_964)),
        ("10:00:01:00", "10:00:02:00", Timing(0, 25, timecode="10:00:00:00"), (25, 50)),
        ("00:00:01:00", "00:00:02:00", Timing(0, 25, timecode="10:00:00:00"), (25, 50)),
    ],
)
def test_a_timecode_is_a_frame_of_its_video(tmp_path, start, end, timing, frames):
    assert span_of(tmp_path, start, end, timing) == pytest.approx(np.divide(frames, timing.rate), abs=1e-3)


@pytest.mark.parametrize(("end", "rate"), [("00:00:01:25", 25), ("00:00:01;05", 25), ("00:00:01:00", 0)])
def test_a_timecode_that_its_video_cannot_have_is_refused(tmp_path, end, rate):
    with pytest.raises(PipelineError, match=f"row 2: {end} is no timecode"):
        span_of(tmp_path, "", end, Timing(0, rate))


def test_the_rate_is_read_from_the_video_and_sides_have_their_usual_names(tmp_path):
    encode(tmp_path / "a.mp4", np.zeros((90, 16, 16, 3), np.uint8), rate=Fraction(30_000, 1001))
    rows = "a.mp4,00:00:01;00,00:00:02;00,Hold-out\na.mp4,2.5,3,validation\ngone.mp4,00:00:01:00,,held_out\n"
    (tmp_path / "labels.csv").write_text(f"path,start,end,split\n{rows}")
    entries = list_collection(
        workspace_here(Options("Scan", workdir=tmp_path / "work")), tmp_path / "labels.csv"
    ).entries
    assert [entry.split for entry in entries] == ["test", "train", "test"] and entries[0].span == (1.001, 2.002)
