"""Cutting clips, naming files, and replacing an earlier export."""

import os
import unicodedata
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import PipelineError
from pipeline.media.cutting import cut
from pipeline.stages.export import safe_names
from pipeline.storage.outputs import Outcome, OutputFolder
from tests.videos import encode, joined

RATE, SAMPLE_RATE = 24, 48_000


def counting(path, seconds=range(6), **options):
    """In its n-th second, its left half has the level 40n, and its sound the pitch 400(n + 1)."""
    frames = np.zeros((len(seconds) * RATE, 48, 64, 3), np.uint8)
    frames[:, :, :32] = 40 * np.repeat(seconds, RATE)[:, None, None, None]
    pitch = 400 * (1 + np.repeat(seconds, SAMPLE_RATE))
    sound = (0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE)).astype(np.float32)
    return encode(path, frames, sound, sample_rate=SAMPLE_RATE, **options)


def cut_out(path, start, end, **options):
    with (target := path.with_name("cut.mp4")).open("wb") as file:
        cut(path, start, end, file, **options)
    with av.open(target) as clip:
        frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    with av.open(target) as clip:
        rate = clip.streams.audio[0].cctx.rate
        return np.array(frames), np.hstack([frame.to_ndarray()[0] for frame in clip.decode(audio=0)]), rate


def pitch_of(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


MAKERS = {
    "mp4": lambda folder: counting(folder / "a.mp4", x264="keyint=48:scenecut=0:bframes=2"),
    "hevc": lambda folder: counting(folder / "a.mkv", codec="libx265", x265="keyint=48:scenecut=0"),
    "avi": lambda folder: counting(folder / "a.avi", codec="mpeg4", sound_codec="mp2"),
    "restarting": lambda folder: joined(
        folder / "a.mts", *(counting(folder / f"{n}.ts", range(n, n + 3)) for n in (0, 3))
    ),
}


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize(("start", "end"), [(2, 4), (3.5, 5.5)])
def test_a_clip_holds_its_span_and_nothing_else(tmp_path, kind, start, end):
    frames, samples, rate = cut_out(MAKERS[kind](tmp_path), start, end)
    assert (len(frames) / RATE, len(samples) / rate) == pytest.approx((2, 2), abs=0.2)
    for offset in (0.25, 1.75):
        second = int(start + offset)
        assert frames[int(offset * RATE), :, :24].mean() == pytest.approx(40 * second, abs=6)
        assert pitch_of(samples[int((offset - 0.1) * rate) :][: rate // 5], rate) == pytest.approx(
            400 * (second + 1), abs=20
        )


def test_a_span_from_a_key_frame_is_copied_and_any_other_is_encoded(tmp_path):
    def packets(path):
        with av.open(path) as container:
            return {bytes(packet) for packet in container.demux(video=0) if packet.size}

    source = MAKERS["mp4"](tmp_path)
    cut_out(source, 2.1, 4)
    assert packets(tmp_path / "cut.mp4") <= packets(source)
    cut_out(source, 3, 4)
    assert packets(tmp_path / "cut.mp4") - packets(source)


def test_a_preview_is_small_and_upright(tmp_path):
    source = counting(tmp_path / "a.mp4", prepare=lambda _, picture: picture.set_display_rotation(-90))
    frames, *_ = cut_out(source, 4, 5, short_side=24)
    assert frames.shape[1:3] == (32, 24)
    assert (frames[5, :12].mean(), frames[5, -12:].mean()) == pytest.approx((160, 0), abs=6)


@given(st.lists(st.text("aAé/\\.:\u0301 e-\n", max_size=4) | st.just("x" * 300) | st.just("x" * 301), unique=True))
def test_names_lead_nowhere_else_and_never_collide(names):
    safe = list(safe_names({name: name for name in names}).values())
    assert len({unicodedata.normalize("NFC", name).casefold() for name in safe}) == len(names)
    assert all(Path(name).name == name and name.strip(".") and len(os.fsencode(name)) < 200 for name in safe)


def publish(folder, *names):
    def write(staging):
        for name in names:
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            (staging / name).write_text(name)
        return Outcome([])

    OutputFolder(folder).publish("", write, replaces=["clips"])
    return {file.relative_to(folder).as_posix() for file in folder.glob("[!.]*") if file.is_file()} | {
        file.relative_to(folder).as_posix() for file in folder.glob("clips/**/*")
    }


def test_a_rerun_removes_only_what_it_made_and_nobody_changed(tmp_path):
    publish(tmp_path, "model.h5", "clips/a/1", "clips/b/1", "clips/b/2")
    (tmp_path / "clips/b/2").write_text("edited")
    (tmp_path / "clips/b/mine").touch()
    assert publish(tmp_path, "clips/c/1") == {
        "model.h5",
        "clips/b",
        "clips/b/2",
        "clips/b/mine",
        "clips/c",
        "clips/c/1",
    }
    with pytest.raises(PipelineError, match="mine was not made by this program"):
        publish(tmp_path, "clips/b/mine")


def test_a_link_in_the_place_of_a_folder_is_never_followed(tmp_path):
    publish(out := tmp_path / "out", "clips/a/1")
    (out / "clips/a").rename(tmp_path / "moved")
    (out / "clips/a").symlink_to(tmp_path / "moved")
    with pytest.raises(PipelineError, match="a was not made by this program"):
        publish(out, "clips/a/2")
    publish(out, "clips/b/1")
    assert [file.name for file in (tmp_path / "moved").iterdir()] == ["1"]


def test_a_run_may_not_read_what_it_would_remove(tmp_path):
    publish(out := tmp_path / "out", "model.h5", "clips/a/1")
    (tmp_path / "link").symlink_to(out / "clips/a/1")
    OutputFolder(out).check_spares([out / "model.h5", out / "clips/mine"], ["clips"])
    for path in (out / "clips/a/1", tmp_path / "link"):
        with pytest.raises(PipelineError, match="this run would replace; use another --output-dir"):
            OutputFolder(out).check_spares([path], ["clips"])
