from pathlib import Path

import pytest

from pipeline.collection.recording_times import recording_start
from pipeline.media.container import open_media
from pipeline.media.metadata import stated_times
from tests.videos import encode, tune

EIGHT, STATED = "2026-05-01T08:00:00", "2026-06-09T06:00:00+00:00"


def start_of(name, *stated):
    start = recording_start(Path("/videos", name), stated)
    return start and start.isoformat()


@pytest.mark.parametrize(
    "name",
    [
        "cam_20260501_080000.mp4",
        "2026-05-01 08.00.00.mov",
        "VID_20260501_080000123.mp4",
        "2026_0501_080000_001.MP4",
        "ch01_20260501080000_20260501090000.dav",
        "Screen Recording 2026-05-01 at 8.00.00\u202fAM.mov",
        "door 01.05.2026 08-00.mkv",
        "cam2-20260501-080000-0100.mp4",
        "2026-05-01/080000.mp4",
        "2025-01-01/2026/05/01/cam1_08-00-00.mp4",
        "2026-05-01/001/dav/08/08.00.00-08.15.00[R][0@0][0].dav",
        "cam_20260501_075830_00-01-30.000_00-01-35.000.mp4",
    ],
)
def test_a_time_in_the_name_comes_before_the_metadata(name):
    assert start_of(name, STATED) == EIGHT


@pytest.mark.parametrize(
    ("name", "stated", "expected"),
    [
        ("PXL_20260501_080000123.mp4", [], f"{EIGHT}+00:00"),
        ("2026-05-01T080000+0200.mp4", [], f"{EIGHT}+02:00"),
        ("2026-05-01/IMG_000123.mp4", [STATED], STATED),
        ("2026-05-01/fox_000123.mp4", [STATED], STATED),
        ("2026-05-01/000001.mp4", [], None),
        ("2026-05-01/10.10.10.12_ch1.mp4", [STATED], STATED),
        ("20000101_000512.mp4", [STATED], STATED),
        ("20260608_0001.mp4", [STATED], STATED),
        ("20260501_0001.mp4", [STATED], None),
        ("IMG_0001.mp4", ["1970-01-01T00:00:09+00:00", "2000-01-03T10:00:00"], None),
        ("05-01-2026 08.00.00.mp4", [], None),
        ("20260231_080000.mp4", [], None),
        ("080000.mp4", [], None),
    ],
)
def test_counters_exports_and_unset_clocks_give_no_time(name, stated, expected):
    assert start_of(name, *stated) == expected


def test_of_the_stated_times_a_local_one_comes_first(tmp_path):
    tags = {"creation_time": STATED, "date_recorded": f"{EIGHT}+0200", "date": "2026-05-01"}
    path = encode(tmp_path / "a.mkv", sound=tune(), prepare=lambda file, _: file.metadata.update(tags))
    with open_media(path) as media:
        assert stated_times(media) == [f"{EIGHT}+02:00", STATED]
