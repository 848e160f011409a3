import errno
import io
import socket
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from pipeline.errors import UnreadableVideoError
from pipeline.media import container
from pipeline.media.bars import BarCropper
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.decoding import decode, decode_spans
from pipeline.media.tracks import PictureTrack
from tests.videos import SECONDS, encode, joined, merged, picture_of, scene, tune


class Viewer(PictureConsumer):
    rate = 12

    def __init__(self):
        self.times, self.frames, self.crop = [], [], BarCropper()

    def see(self, time, picture):
        self.times.append(time)
        self.frames.append(self.crop(picture).grey(120).astype(float))


class Listener(SoundConsumer):
    def __init__(self):
        self.times, self.samples = [], np.zeros(0)

    def hear(self, time, samples):
        self.times.append(time)
        self.samples = np.r_[self.samples, samples]


def play(path):
    viewer, listener = Viewer(), Listener()
    with container.open_media(path) as media:
        return viewer, listener, decode(media, [viewer, listener])


def test_a_span_has_the_same_frames_wherever_decoding_began(tmp_path):
    path, seen = encode(tmp_path / "a.mp4", scene(seconds=3), rate=25, x264="keyint=14:scenecut=0"), []
    for start in (0, 1.5):
        with container.open_media(path) as media:
            decode_spans(media, [viewer := Viewer()], [(start, 2.5)])
        seen.append([frame for time, frame in zip(viewer.times, viewer.frames, strict=True) if 1.5 < time < 2.4])
    assert len(seen[0]) == 10
    np.testing.assert_array_equal(*seen)


def assert_shows_the_scene(frames):
    expected = np.array(list(scene(size=(160, 120))))[::2] @ [0.299, 0.587, 0.114]
    assert np.shape(frames) == expected.shape
    assert np.abs(frames - expected).mean() < 2  # one frame early or late gives over 3


def rotated(path, turns):
    frames = (np.rot90(frame, -turns) for frame in scene())
    return encode(path, frames, prepare=lambda _, picture: picture.set_display_rotation(90 * turns))


def mirrored(path, turns):
    frames = (np.rot90(frame[:, ::-1], -turns) for frame in scene())
    return encode(path, frames, prepare=lambda _, picture: picture.set_display_rotation(90 * turns, hflip=True))


def rotated_in_the_stream(path):
    source = encode(path.with_name("source.mp4"), (np.rot90(frame, -1) for frame in scene()))
    with av.open(source) as original, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(original.streams[0])
        marking = av.BitStreamFilterContext("h264_metadata=display_orientation=insert:rotate=90", original.streams[0])
        for packet in original.demux():
            for marked in marking.filter(packet if packet.size else None):
                marked.stream = stream
                copy.mux(marked)
    return path


def on_a_canvas(path, rows, columns):
    return encode(path, (np.pad(frame, (rows, columns, (0, 0))) for frame in scene()))


def tagged(path, frames=None, **tags):
    def tag(_, picture):
        for name, value in tags.items():
            setattr(picture.cctx, name, value)

    return encode(path, frames or scene(), prepare=tag, pixel_format="yuv420p10le")


def beside(path, other, default):
    parts = encode(path.with_name("other.mp4"), other), encode(path.with_name("scene.mp4"), scene())
    return merged(path.with_suffix(".mkv"), *parts, default=default)


def anamorphic(path):
    def stretch(_, picture):
        picture.cctx.sample_aspect_ratio = Fraction(4, 3)

    return encode(path, scene(size=(240, 240)), prepare=stretch)


def variable_rate(path):
    kept = [index for index in range(36) if index % 2 == 0 or index > 20]
    frames = list(scene())
    return encode(path, [frames[index] for index in kept], times=[index / 24 for index in kept])


def with_data_track(path):
    path = encode(
        path.with_suffix(".mov"), scene(), prepare=lambda file, _: file.metadata.update(timecode="00:00:01:00")
    )
    with av.open(path) as file:
        assert file.streams.data
    return path


def changing_size(path):
    first = encode(path.with_name("1.ts"), list(scene())[:18], start=1)
    return joined(path, first, encode(path.with_name("2.ts"), list(scene(size=(640, 480)))[18:], start=1.75))


SAME_SCENE = {
    "plain": lambda path: encode(path, scene()),
    "quarter turn": lambda path: rotated(path, 1),
    "half turn": lambda path: rotated(path, 2),
    "three quarter turns": lambda path: rotated(path, 3),
    "mirrored": lambda path: mirrored(path, 0),
    "mirrored and turned": lambda path: mirrored(path, 1),
    "turned in the stream": rotated_in_the_stream,
    "bars all round": lambda path: on_a_canvas(path, (40, 40), (124, 124)),
    "tall canvas": lambda path: on_a_canvas(path, (100, 620), (0, 0)),
    "one bar": lambda path: on_a_canvas(path, (0, 0), (0, 100)),
    "beside a larger track": lambda path: beside(path, scene(2, size=(640, 480), seconds=0.2), default=1),
    "beside a default still": lambda path: beside(path, scene(2, size=(640, 480), seconds=1 / 24), default=0),
    "non-square pixels": anamorphic,
    "variable rate": variable_rate,
    "60 fps": lambda path: encode(path, scene(rate=60), rate=60),
    "10-bit": lambda path: encode(path, scene(), pixel_format="yuv420p10le"),
    "full range": lambda path: encode(path, scene(), full_range=True),
    "10-bit full range": lambda path: encode(path, scene(), pixel_format="yuv420p10le", full_range=True),
    "rgb": lambda path: encode(path.with_suffix(".avi"), scene(), codec="png", pixel_format="rgb24"),
    "late start": lambda path: encode(path.with_suffix(".ts"), scene(), start=5000),
    "late start in matroska": lambda path: encode(path.with_suffix(".mkv"), scene(), start=100),
    "jump": lambda path: encode(path.with_suffix(".ts"), scene(), times=[i / 24 + 600 * (i > 17) for i in range(36)]),
    "data track": with_data_track,
    "changing size": changing_size,
}


@pytest.mark.parametrize("case", SAME_SCENE)
def test_one_scene_looks_the_same_however_it_is_stored(tmp_path, case):
    viewer, _, decoded = play(SAME_SCENE[case](tmp_path / "clip.mp4"))
    assert_shows_the_scene(viewer.frames)
    np.testing.assert_allclose(viewer.times, np.arange(18) / 12, atol=0.01)
    assert decoded.seconds == pytest.approx(SECONDS, abs=0.05)
    assert case == "changing size" or not decoded.damage  # a join breaks the packets' count


@pytest.mark.parametrize(("codec", "layers"), [("libx264", 1), ("libx265", 1), ("libx265", 3)])
def test_frames_that_no_one_sees_are_skipped_without_changing_what_is_seen(tmp_path, monkeypatch, codec, layers):
    order = "bframes=3:b-adapt=0" + (f":temporal-layers={layers}" if layers > 1 else "")
    path = encode(tmp_path / "a.mp4", scene(rate=60, size=(160, 120)), rate=60, codec=codec, x264=order, x265=order)
    added, add = [], PictureTrack.add
    monkeypatch.setattr(PictureTrack, "add", lambda track, frame: (added.append(frame.pts), add(track, frame)))
    skipping = play(path)
    assert len(added) < 60 if layers == 1 else len(added) == 90
    monkeypatch.setattr(PictureTrack, "may_skip", lambda *_: False)
    whole = play(path)
    np.testing.assert_array_equal(skipping[0].frames, whole[0].frames)
    assert skipping[2] == whole[2]


class Colours(PictureConsumer):
    rate = 1

    def see(self, time, picture):
        self.grey, self.rgb = picture.grey(16), picture.rgb(16)


def colours_of(path):
    with container.open_media(path) as media:
        decode(media, [colours := Colours()])
    return colours


# The signals for 10 and 40 nits, and for ordinary white, which is 203.
@pytest.mark.parametrize(("transfer", "signals"), [(16, (0.300, 0.419, 0.581)), (18, (0.254, 0.453, 0.750))])
def test_pq_and_hlg_get_ordinary_levels(tmp_path, transfer, signals):
    frame = np.broadcast_to(np.rint(255 * np.repeat(signals, 16)).astype(np.uint8)[:, None], (16, 48, 3))
    colours = colours_of(tagged(tmp_path / "a.mp4", [frame], color_trc=transfer))
    expected = [*(255 * (np.array([10, 40]) / 203) ** (1 / 2.4)), 230]
    np.testing.assert_allclose([colours.grey[8, 8::16], *colours.rgb[8, 8::16].T], [expected] * 4, atol=5)


@pytest.mark.parametrize("colour_space", [8, 10, 14])
def test_a_picture_is_shown_whatever_its_colour_tags_say(tmp_path, colour_space):
    colours = colours_of(tagged(tmp_path / "a.mp4", [np.full((16, 16, 3), 90, np.uint8)], colorspace=colour_space))
    np.testing.assert_allclose(colours.rgb, 90, atol=3)


def test_a_dark_scene_a_gradient_or_an_object_on_black_has_no_bars():
    y, x = np.mgrid[-60:60, -80:80]
    lamp, disc, square = 200 * np.exp(-(x**2 + y**2) / 800), np.hypot(x, y) < 40, np.maximum(abs(x), abs(y)) < 10
    for grey in (lamp, 100 + y, 200 * disc, 200 * square, 200 * (abs(y) < 2), 0 * x):
        picture = picture_of(grey)
        assert BarCropper()(picture) is picture


def test_bars_are_followed_through_a_black_start_and_a_change_of_format():
    full, crop = np.full((120, 160), 100) + np.arange(160) % 50, BarCropper()
    boxed = np.pad(full[:80], ((20, 20), (0, 0)))
    shown = {0: 0 * full, 0.1: boxed, 2: 0 * full, 3: full, 4: boxed, 14: boxed}
    widths = [crop(picture_of(grey, time)).grey(120).shape[1] for time, grey in shown.items()]
    assert widths == [160, 240, 240, 160, 160, 240]


def test_a_long_gap_keeps_its_time_but_adds_no_frames(tmp_path):
    viewer, _, decoded = play(encode(tmp_path / "a.mkv", scene(), times=[i / 24 + 600 * (i > 17) for i in range(36)]))
    assert_shows_the_scene(viewer.frames)
    assert (viewer.times[9], decoded.seconds) == pytest.approx((600.75, 601.5), abs=0.01)


def test_the_fields_of_interlaced_video_are_blended(tmp_path):
    comb = np.zeros((480, 720, 3), np.uint8)
    comb[::2] = 200
    viewer, _, _ = play(encode(tmp_path / "a.mp4", [comb] * 4, x264="interlaced=1"))
    np.testing.assert_allclose(viewer.frames, 100, atol=3)


@pytest.mark.parametrize(
    ("size", "shape"), [((16, 16), (120, 120)), ((3840, 2160), (120, 213)), ((1600, 16), (4, 360))]
)
def test_a_single_frame_of_any_size_is_brought_to_the_working_size(tmp_path, size, shape):
    viewer, _, _ = play(encode(tmp_path / "a.mp4", [np.full((size[1], size[0], 3), 90, np.uint8)]))
    assert np.shape(viewer.frames) == (1, *shape)
    np.testing.assert_allclose(viewer.frames, 90, atol=2)


@pytest.mark.parametrize(("layout", "sample_rate"), [("mono", 8000), ("stereo", 44_100), ("5.1", 48_000)])
def test_any_sound_arrives_as_mono_at_the_same_pitch_and_level(tmp_path, layout, sample_rate):
    tone = 0.3 * np.sin(2 * np.pi * 1000 * np.arange(sample_rate, dtype=np.float32) / sample_rate)
    viewer, listener, _ = play(encode(tmp_path / "a.mp4", sound=tone, layout=layout, sample_rate=sample_rate))
    middle = listener.samples[4000:12_000]
    assert np.abs(np.fft.rfft(middle)).argmax() * 2 == 1000
    assert middle.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)
    assert viewer.frames == []


def test_channels_that_cancel_are_heard(tmp_path):
    _, listener, _ = play(encode(tmp_path / "a.mp4", sound=np.stack([tune(), -tune()]), layout="stereo"))
    assert listener.samples.std() == pytest.approx(tune().std(), rel=0.1)


def test_ambisonic_sound_is_heard(tmp_path):
    path = tmp_path / "a.ogg"
    sound = np.outer(np.float32([1, 0.5, 0, -1]), tune(sample_rate=48_000))
    encode(path, sound=sound, sound_codec="libopus", sample_rate=48_000, layout="ambisonic 1", mapping_family="2")
    _, listener, decoded = play(path)
    assert (listener.samples.std(), decoded.damage) == (pytest.approx(sound[0].std(), rel=0.2), "")


@pytest.mark.parametrize(("gains", "default", "heard"), [((1, 0.3), 1, 0.3), ((0.3, 0), 1, 0.3), ((0, 1), 0, 1)])
def test_the_default_sound_is_used_unless_it_is_silent(tmp_path, gains, default, heard):
    parts = (encode(tmp_path / f"{gain}.mp4", sound=gain * tune()) for gain in gains)
    _, listener, _ = play(merged(tmp_path / "a.mkv", *parts, default=default))
    assert listener.samples.std() == pytest.approx(heard * tune().std(), rel=0.1)


def test_each_listener_hears_at_its_own_sample_rate(tmp_path):
    usual, fine = Listener(), Listener()
    fine.sample_rate = 48_000
    with container.open_media(encode(tmp_path / "a.mp4", sound=tune())) as media:
        decode(media, [usual, fine])
    assert usual.times == fine.times
    assert np.corrcoef(usual.samples[:20_000], fine.samples[:60_000:3])[0, 1] > 0.95


def test_both_streams_can_be_measured_with_no_consumer(tmp_path):
    for name, streams in {"seen.mp4": (scene(), tune(seconds=0.5)), "heard.mp4": (scene(seconds=0.5), tune())}.items():
        with container.open_media(encode(tmp_path / name, *streams)) as media:
            assert decode(media, [], both_streams=True).seconds == pytest.approx(SECONDS, abs=0.1)


def test_sound_that_changes_format_and_restarts_its_clock_plays_on(tmp_path):
    first = encode(tmp_path / "1.ts", sound=tune())
    second = encode(tmp_path / "2.ts", sound=tune(sample_rate=48_000), sample_rate=48_000, layout="stereo")
    _, listener, decoded = play(joined(tmp_path / "a.ts", first, second))
    assert (len(listener.samples) / 16_000, decoded.seconds) == pytest.approx((3, 3), abs=0.2)
    assert listener.times == sorted(listener.times)


def test_cover_art_is_not_a_picture(tmp_path):
    def attach(_, picture):
        picture.disposition = av.stream.Disposition.attached_pic

    options = {"codec": "png", "pixel_format": "rgb24", "prepare": attach}
    path = encode(tmp_path / "a.mp4", list(scene())[:1], tune(), **options)
    viewer, listener, _ = play(path)
    with av.open(path) as file:
        assert len(file.streams.video) == 1
    assert (viewer.frames, len(listener.samples) / 16_000) == ([], pytest.approx(SECONDS, abs=0.1))


def test_a_truncated_file_gives_what_it_has_and_says_so(tmp_path):
    path = encode(tmp_path / "a.mkv", scene(seconds=4))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    viewer, _, decoded = play(path)
    assert_shows_the_scene(viewer.frames[:18])
    assert decoded.damage == f"only {decoded.seconds:.1f} of its 4.0 seconds could be decoded"


def test_decoding_goes_on_past_a_damaged_packet(tmp_path):
    path = encode(tmp_path / "a.mp4", scene(), x264="keyint=6")
    with av.open(path) as file:
        position = list(file.demux())[8].pos
    content = bytearray(path.read_bytes())
    content[position : position + 40] = b"\xff" * 40
    path.write_bytes(content)
    viewer, _, decoded = play(path)
    assert (len(viewer.frames), decoded.damage) == (18, "1 damaged packet(s) were left out")


@pytest.mark.parametrize("method", ["see", "flush"])
def test_a_consumers_failed_conversion_is_not_damage(tmp_path, monkeypatch, method):
    monkeypatch.setattr(Viewer, method, lambda *_: av.VideoFrame(16, 16).reformat(format="bayer_bggr8"))
    with pytest.raises(av.FFmpegError):
        play(encode(tmp_path / "a.mp4", scene(seconds=0.2)))


DISK, MEMORY = OSError(errno.EIO, "disk"), av.error.MemoryError(errno.ENOMEM, "memory")


@pytest.mark.parametrize(
    ("error", "method", "good_calls"),
    [(DISK, "read", 0), (DISK, "read", 12), (DISK, "seek", 0), (MEMORY, "read", 0), (MEMORY, "read", 12)],
)
def test_a_fault_of_the_machine_is_not_damage(tmp_path, monkeypatch, error, method, good_calls):
    calls = iter(range(good_calls))

    def fail(file, *arguments):
        if next(calls, None) is None:
            raise error
        return getattr(io.FileIO, method)(file, *arguments)

    path = encode(tmp_path / "a.mov", scene(seconds=1), codec="rawvideo", pixel_format="rgb24")
    monkeypatch.setattr(Path, "open", lambda path, _: type("Failing", (io.FileIO,), {method: fail})(path))
    with pytest.raises(type(error)):
        play(path)


@pytest.mark.parametrize(("content", "reason"), [(b"", "the file is empty"), (b"Not found\n" * 300, "not a video")])
def test_other_files_named_as_videos_are_refused(tmp_path, content, reason):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(UnreadableVideoError, match=reason):
        play(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.5,\n{folder}/other.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.5,\nhttp://127.0.0.1:{port}/other.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file_and_no_address(tmp_path, monkeypatch, name, script):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "other.ts", scene(seconds=0.2))
    with socket.create_server(("127.0.0.1", 0)) as server:
        (tmp_path / name).write_text(script.format(folder=tmp_path, port=server.getsockname()[1]))
        with pytest.raises(UnreadableVideoError, match="not a video"):
            play(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_the_limits_are_enforced_before_any_decoding(tmp_path):
    frames = list(scene(seconds=1))
    encode(tmp_path / "long.mkv", frames, times=[index * 4000 for index in range(24)])
    (tmp_path / "wide.y4m").write_bytes(b"YUV4MPEG2 W10000 H9000 F25:1 C420jpeg\nFRAME\n")
    for name, reason in (("long.mkv", "limit of 24 hours"), ("wide.y4m", "10000x9000 is over the limit")):
        with pytest.raises(UnreadableVideoError, match=reason), container.open_media(tmp_path / name):
            pass
