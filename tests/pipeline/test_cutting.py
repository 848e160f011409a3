"""Cutting a span out of a video: which frames and sound a clip has, how they look, and what it says of itself."""

import io
import struct
import tracemalloc
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np
import pytest

from pipeline.errors import UnreadableVideoError
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.container import open_media
from pipeline.media.cutting import cut
from pipeline.media.decoding import decode
from tests.videos import encode, joined, remuxed

RATE, SAMPLE_RATE = 24, 48_000


def counting(path, seconds=range(6), **options):
    """In its n-th second, its left half has the level 40n, and its sound the pitch 400(n + 1)."""
    frames = np.zeros((len(seconds) * RATE, 48, 64, 3), np.uint8)
    frames[:, :, :32] = 40 * np.repeat(seconds, RATE)[:, None, None, None]
    pitch = 400 * (1 + np.repeat(seconds, SAMPLE_RATE))
    sound = (0.3 * np.sin(2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE)).astype(np.float32)
    return encode(path, frames, sound, sample_rate=SAMPLE_RATE, **options)


def clip_of(path, start, end, **options):
    with (target := path.with_name("cut.mp4")).open("wb") as file:
        cut(path, start, end, file, **options)
    return target


def packets(path):
    with av.open(path) as container:
        return {bytes(packet) for packet in container.demux(video=0) if packet.size}


def cut_out(path, start, end, **options):
    with av.open(target := clip_of(path, start, end, **options)) as clip:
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


def numbered(path, rate, seconds=10, *, turns=0, first=0, **options):
    """Upright, each frame shows its number as eight stripes. A key frame comes every two seconds."""
    bits = np.unpackbits(np.arange(first, first + seconds * rate, dtype=np.uint8)[:, None], axis=1)
    frames = np.broadcast_to(200 * bits.repeat(16, axis=1)[:, None, :, None], (len(bits), 64, 128, 3))
    order = f"keyint={2 * rate}:min-keyint={2 * rate}:scenecut=0:b-adapt=0:{options.pop('order', 'bframes=0')}"
    turn = (lambda _, picture: picture.set_display_rotation(90 * turns)) if turns else None
    return encode(path, np.rot90(frames, -turns, (1, 2)), rate=rate, x264=order, x265=order, prepare=turn, **options)


class Numbers(PictureConsumer):
    """The number that is up at each twentieth of a second."""

    rate = 20

    def __init__(self, path):
        self.seen = {}
        with open_media(path) as media:
            decode(media, [self])

    def see(self, time, picture):
        if "number" not in picture.notes:
            picture.notes["number"] = int(np.packbits(picture.grey(16)[8, 2::4] > 100)[0])
        self.seen[time] = picture.notes["number"]

    def near(self, moment):
        return {number for time, number in self.seen.items() if abs(time - moment) <= 0.3}


def assert_holds_its_span(source, shown, start, end, **options):
    clip = clip_of(source, start, end, **options)
    numbers = list(Numbers(clip).seen.values())
    assert numbers[0] in shown.near(start)
    assert numbers[-1] in shown.near(end)
    with av.open(clip) as container:
        assert container.duration / av.time_base == pytest.approx(end - start, abs=0.3)


SILENCE = {"sound": np.zeros(80_000, np.float32), "sample_rate": 8000}
# A suffix, options, and the seconds that an edit list hides.
CONTAINERS = {
    "mp4": (".mp4", SILENCE, 0),
    "trimmed mp4": (".mp4", SILENCE | {"start": -1}, 1),
    "trimmed hevc": (".mov", {"start": -3, "codec": "libx265"}, 3),
    "delayed mp4": (".mp4", {"start": 2}, 0),
    "mkv": (".mkv", {"start": 100}, 0),
    "ts": (".ts", {"start": 100}, 0),
}


@pytest.mark.parametrize(("container", "rate", "b_frames"), list(product(CONTAINERS, (1, 3, 12), (0, 3))))
def test_a_clip_begins_and_ends_with_the_frames_of_its_span(tmp_path, container, rate, b_frames):
    suffix, options, hidden = CONTAINERS[container]
    turns = 0 if suffix == ".ts" else (rate + b_frames) % 4
    source = numbered(tmp_path / f"a{suffix}", rate, turns=turns, order=f"bframes={b_frames}", **options)
    shown = Numbers(source)
    assert shown.seen == {time: int((time + hidden + 0.001) * rate) for time in shown.seen}  # as in a player
    for start, end in ((0, 1.5), (4 - hidden, 5.4 - hidden), (5.6, 7)):
        assert_holds_its_span(source, shown, start, end)
    assert_holds_its_span(source, shown, 3.5, 4.5, short_side=16)


def with_edits(path, *edits):
    """Gives the only track an edit list of (start, length) in seconds. Its boxes are the last in the file."""
    with av.open(path) as container:
        unit = container.streams[0].time_base
    content = bytearray(path.read_bytes())
    (movie_rate,) = struct.unpack_from(">I", content, content.rindex(b"mvhd") + 16)
    entries = b"".join(struct.pack(">3I", length * movie_rate, round(at / unit), 1 << 16) for at, length in edits)
    index = content.rindex(b"elst") + 8
    content[index : index + 16] = struct.pack(">I", len(edits)) + entries
    for box in (b"moov", b"trak", b"edts", b"elst"):
        index = content.rindex(box) - 4
        struct.pack_into(">I", content, index, struct.unpack_from(">I", content, index)[0] + len(entries) - 12)
    path.write_bytes(content)
    return path


def after_lost_packets(folder):
    """A broadcast that was joined between key frames, so that four seconds of it have no picture."""
    source = numbered(folder / "a.ts", 6, **SILENCE)
    return remuxed(folder / "b.ts", source, lambda packet: packet.stream.type == "audio" or packet.pts > 270_000)


AWKWARD = {
    "two edits": lambda folder: with_edits(numbered(folder / "a.mp4", 6, 14), (1, 5), (9, 5)),
    "open groups": lambda folder: numbered(folder / "a.mp4", 3, order="bframes=3:open-gop=1"),
    "gradual refresh": lambda folder: numbered(folder / "a.mp4", 6, order="bframes=0:intra-refresh=1"),
    "no timestamps": lambda folder: numbered(folder / "a.h264", 3, order="bframes=3"),
    "no times of showing": lambda folder: numbered(folder / "a.avi", 3, order="bframes=3"),
    "restarting": lambda folder: joined(
        folder / "a.ts", *(numbered(folder / f"{n}.ts", 2, 5, first=n, order="bframes=3") for n in (0, 10))
    ),
    "late picture": after_lost_packets,
}


@pytest.mark.parametrize("kind", AWKWARD)
def test_a_clip_holds_its_span_where_seeking_misleads(tmp_path, kind):
    shown = Numbers(source := AWKWARD[kind](tmp_path))
    for start, end in ((4, 5.7), (4.6, 7), (6, 8), (7.5, 9)):
        assert_holds_its_span(source, shown, start, end)


@pytest.mark.parametrize("suffix", [".mp4", ".ts"], ids=["copied", "encoded"])
def test_where_every_frame_is_a_key_frame_a_clip_begins_with_the_right_one(tmp_path, suffix):
    source = numbered(tmp_path / f"a{suffix}", 12, 2, order="keyint=1")
    assert Numbers(clip_of(source, 1, 2)).seen[0] == 12


def test_a_still_picture_lasts_the_whole_span(tmp_path):
    source = numbered(tmp_path / "a.mkv", 4, 3, times=[index / 4 + 60 * (index > 8) for index in range(12)])
    for start in (2, 30):
        with av.open(clip := clip_of(source, start, start + 5)) as container:
            assert container.duration / av.time_base == pytest.approx(5, abs=0.05)
        assert set(Numbers(clip).seen.values()) == {8}


def test_a_broadcast_keeps_its_times_when_its_picture_begins_late(tmp_path):
    assert min(Numbers(after_lost_packets(tmp_path)).seen.items()) == pytest.approx((4, 24), abs=0.2)


def test_a_span_beyond_the_end_is_refused(tmp_path):
    with pytest.raises(UnreadableVideoError, match="nothing could be read after 10 seconds"):
        clip_of(numbered(tmp_path / "a.mp4", 2), 20, 25)


def test_little_of_a_long_file_is_read(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(300, 64, 64, 3), dtype=np.uint8)
    source, read = encode(tmp_path / "a.mp4", noise, rate=1, x264="keyint=4:scenecut=0"), []

    class Counting(io.FileIO):
        def read(self, size):
            read.append(len(content := super().read(size)))
            return content

    monkeypatch.setattr(Path, "open", lambda path, _: Counting(path))
    for start in (150, 290):
        cut(source, start, start + 2, io.BytesIO(), short_side=16)
    assert sum(read) < source.stat().st_size / 2


class Beep(SoundConsumer):
    """When the first loud sound is heard."""

    def __init__(self, path):
        self.time = None
        with open_media(path) as media:
            decode(media, [self])

    def hear(self, time, samples):
        if self.time is None and (loud := np.flatnonzero(abs(samples) > 0.2)).size:
            self.time = time + loud[0] / self.sample_rate


def beeping(path, seconds, sound_seconds, at, **options):
    clock = np.arange(8000 * sound_seconds, dtype=np.float32) / 8000
    return numbered(path, 4, seconds, sound=0.5 * np.sin(3000 * clock) * (clock >= at), sample_rate=8000, **options)


@pytest.mark.parametrize(
    ("suffix", "gaps"),
    [(".mkv", [(2, 2.13)]), (".mkv", [(1, 1.4), (2, 2.4), (3, 3.4)]), (".ts", [(1, 4)]), (".ts", [(1, 13)])],
)
def test_sound_keeps_its_time_after_a_gap(tmp_path, suffix, gaps):
    def is_kept(packet):
        return packet.stream.type == "video" or not any(a <= packet.pts * packet.time_base < b for a, b in gaps)

    seconds = int(gaps[-1][1]) + 3
    whole = beeping(tmp_path / f"whole{suffix}", seconds, seconds, seconds - 1)
    source = remuxed(tmp_path / f"a{suffix}", whole, is_kept)
    assert Beep(source).time == pytest.approx(Beep(whole).time, abs=0.25)
    assert Beep(clip_of(source, 0.5, seconds)).time == pytest.approx(Beep(whole).time - 0.5, abs=0.04)


def test_sound_and_picture_stay_together_where_recordings_are_joined(tmp_path):
    first, second = beeping(tmp_path / "1.ts", 4, 1, 9), beeping(tmp_path / "2.ts", 2, 2, 1, first=16)
    source = joined(tmp_path / "a.ts", first, second)
    for path in (source, clip_of(source, 3, 6)):
        appears = min(time for time, number in Numbers(path).seen.items() if number == 20)
        assert Beep(path).time == pytest.approx(appears, abs=0.08)


def test_a_copy_keeps_the_pixel_shape_that_its_container_gave(tmp_path):
    def stretch(_, picture):
        picture.cctx.sample_aspect_ratio = Fraction(4, 3)

    source = remuxed(tmp_path / "b.mp4", numbered(tmp_path / "a.mp4", 2), prepare=stretch)
    with av.open(clip := clip_of(source, 2, 4)) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
    assert packets(clip) <= packets(source)


def frames_of(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def test_interlaced_video_is_not_combed(tmp_path):
    frames = np.zeros((8, 32, 128, 3), np.uint8)
    for field in range(16):
        frames[field // 2, field % 2 :: 2, 8 * field : 8 * field + 8] = 200
    source = encode(tmp_path / "a.ts", frames, rate=4, x264="interlaced=1")
    clip = frames_of(clip_of(source, 0.5, 1.5))
    assert [frame.time for frame in clip] == [0, 0.25, 0.5, 0.75]
    rows = np.array([frame.to_ndarray(format="gray")[4:-4] for frame in clip], float)
    assert np.abs(np.diff(rows, axis=1)).mean() < 3


@pytest.mark.parametrize(
    ("size", "rotation", "matrix"), [((1280, 16), 0, "ITU709"), ((1280, 16), 90, "ITU709"), ((64, 16), 0, "ITU601")]
)
def test_untagged_colours_are_those_that_a_player_assumes(tmp_path, size, rotation, matrix):
    green = np.full((size[1], size[0], 3), (40, 180, 60), np.uint8)
    source = encode(tmp_path / "a.mp4", [green], prepare=lambda _, picture: picture.set_display_rotation(rotation))
    (original,), (frame,) = frames_of(source), frames_of(clip_of(source, 0, 0.04, short_side=16))
    expected = original.to_ndarray(format="rgb24", src_colorspace=matrix)[0, 0]
    np.testing.assert_allclose(frame.to_ndarray(format="rgb24")[0, 0], expected, atol=5)


def test_wide_primaries_keep_their_tag(tmp_path):
    display_p3 = 12
    grey = np.full((1, 16, 16, 3), 90, np.uint8)
    source = encode(tmp_path / "a.mp4", grey, prepare=lambda _, own: setattr(own.cctx, "color_primaries", display_p3))
    assert frames_of(clip_of(source, 0, 0.04, short_side=16))[0].color_primaries == display_p3


def test_the_tones_of_hdr_are_mapped_in_little_memory(tmp_path):
    white = np.full((1, 360, 640, 3), 191, np.uint8)  # in HLG
    source = encode(tmp_path / "a.ts", white, prepare=lambda _, picture: setattr(picture.cctx, "color_trc", 18))
    tracemalloc.start()
    try:
        clip = clip_of(source, 0, 0.04)
        assert tracemalloc.get_traced_memory()[1] < 6 * white.nbytes
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(frames_of(clip)[0].to_ndarray(format="rgb24"), 230, atol=5)


APPLE_DATE, APPLE_LOCATION = "com.apple.quicktime.creationdate", "com.apple.quicktime.location.ISO6709"
PLACE = "+48.8789+002.3376/"


@pytest.mark.parametrize("start", [4, 5], ids=["copied", "encoded"])
@pytest.mark.parametrize(
    ("suffix", "given", "expected"),
    [
        (
            ".mp4",
            {"creation_time": "2021-03-04T10:00:00Z", "location": PLACE},
            {"creation_time": "2021-03-04T10:00:0{}.000000Z", "date": "2021-03-04T10:00:0{}+0000", "location": PLACE},
        ),
        (
            ".mkv",
            {"creation_time": "2023-01-01T00:00:00Z", APPLE_DATE: "2021-03-04T11:00:00+0100", APPLE_LOCATION: PLACE},
            {"creation_time": "2021-03-04T10:00:0{}.000000Z", "date": "2021-03-04T11:00:0{}+0100", "location": PLACE},
        ),
        (".mkv", {"creation_time": "1970-01-01T00:00:00Z", "date": "last summer"}, {}),
    ],
)
def test_a_clip_has_the_place_and_the_date_of_its_first_frame(tmp_path, start, suffix, given, expected):
    plain = numbered(tmp_path / "plain.mp4", 2)
    source = remuxed(tmp_path / f"a{suffix}", plain, prepare=lambda file, _: file.metadata.update(given))
    with av.open(clip_of(source, start, 6)) as clip:
        found = {key: clip.metadata[key] for key in ("creation_time", "date", "location") if key in clip.metadata}
    assert found == {key: value.format(start) for key, value in expected.items()}
    with av.open(clip_of(source, start, 6, short_side=16)) as preview:
        assert "location" not in preview.metadata
