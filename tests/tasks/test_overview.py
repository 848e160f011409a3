"""`Overview`: what it says of a pile."""

import shutil
from collections import defaultdict
from itertools import chain

import numpy as np
import pytest
from scipy.io import wavfile

from pipeline.errors import PipelineError
from pipeline.workflows.overview import overview
from tests.browser import visit
from tests.commands import video_rtm
from tests.labelling import MARKUP
from tests.support import SMALL_SETTINGS, read_rows, run_here
from tests.videos import encode, scene, tune


def topics_by_folder(table):
    found = defaultdict(set)
    for row in read_rows(table):
        found[row["path"].partition("/")[0]].add(row["topic"])
    return found


def write_silence(path):
    wavfile.write(path, 16_000, np.zeros(16_000, "<i2"))


def test_like_clips_share_a_topic_and_the_report_names_what_is_amiss(sounds, tmp_path):
    pile, out = sounds.collection, tmp_path / "out"
    kinds = sorted(folder.name for folder in pile.iterdir())
    (odd := pile / "unlabelled").mkdir()
    shutil.copy(original := next((pile / kinds[0]).iterdir()), pile / kinds[0] / f"{MARKUP} 20260501_083000.wav")
    for file in sorted((pile / kinds[2]).iterdir())[:3]:
        file.unlink()
    write_silence(odd / "silent.wav")
    (odd / "broken.mp4").write_bytes(b"no video")
    flags = "--workdir", sounds.flags["workdir"], "--config", sounds.flags["config"], "--output-dir", out, "--jobs", 1
    done = video_rtm("overview", pile, "--topics", 3, *flags, status=8)
    assert "Sorted 33 clip(s) of 34 video(s) into 3 topic(s)" in done.stdout
    found = topics_by_folder(out / "topics.csv")
    assert (found["unlabelled"], found[kinds[2]]) == ({""}, {"3"})  # the smallest comes last
    assert sorted([*found[kinds[0]], *found[kinds[1]]]) == ["1", "2"]
    rows = read_rows(out / "topics.csv")
    assert len(rows) == 35 and all(0.5 < float(row["share"]) <= 1 for row in rows if row["topic"])
    page = visit(out / "report.html")
    assert page.faults == []
    for words in (MARKUP, original.name, "is identical to", "silent.wav", "broken.mp4", "2026-05-01", "9 videos"):
        assert words in page.text


@pytest.mark.slow
def test_a_long_video_is_sorted_by_its_moments(tmp_path):
    frames = chain(*(scene(kind, size=(64, 48), rate=6, seconds=32) for kind in (0, 1)))
    tape = encode(tmp_path / "tape.avi", frames, None, codec="mpeg4", rate=6)
    (config := tmp_path / "settings.toml").write_text(SMALL_SETTINGS)
    run_here(overview, collection=tape, workdir=tmp_path / "work", output_dir=tmp_path / "out", config=config, topics=2)
    rows = read_rows(tmp_path / "out/topics.csv")
    early, late = ({row["topic"] for row in rows if (float(row["start"]) < 31) == side} for side in (True, False))
    assert len(rows) > 8 and len(early) == len(late) == 1 and early != late


@pytest.mark.parametrize("with_sound", [False, True])
def test_a_pile_too_small_for_its_topics_gets_fewer(sounds, tmp_path, with_sound):
    (pile := tmp_path / "pile").mkdir()
    write_silence(pile / "silent.wav")
    if with_sound:
        shutil.copy(next(sounds.collection.rglob("*.wav")), pile)
    outcome = run_here(overview, **sounds.flags | {"collection": pile}, output_dir=tmp_path / "out", topics=5)
    assert f"into {int(with_sound)} topic(s)" in outcome.lines[0]
    assert sorted(row["topic"] for row in read_rows(tmp_path / "out/topics.csv")) == ["", *["1"] * with_sound]


def test_a_near_copy_is_listed_though_the_two_are_the_whole_pile(sounds, tmp_path):
    (pile := tmp_path / "pile").mkdir()
    for name, level in (("loud.wav", 30_000), ("quiet.wav", 15_000)):
        wavfile.write(pile / name, 16_000, (level * tune(sample_rate=16_000, seconds=4)).astype("<i2"))
    run_here(overview, **sounds.flags | {"collection": pile}, output_dir=tmp_path / "out")
    (row,) = read_rows(tmp_path / "out/copies.csv")
    assert ({row["path"], row["copy_of"]}, row["kind"]) == ({"loud.wav", "quiet.wav"}, "near-copy")


def test_too_many_topics_are_refused(tmp_path):
    with pytest.raises(PipelineError, match="--topics is 101; give 1 to 100"):
        run_here(overview, collection=tmp_path, topics=101)
