"""Generated videos in the shapes that real ones come in."""

from contextlib import ExitStack
from fractions import Fraction
from itertools import chain

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.media.picture import Picture
from pipeline.workflows import demo

SECONDS = 1.5


def scene(kind=1, seed=100, *, rate=24, size=demo.SIZE, seconds=SECONDS):
    for frame in demo.draw_frames(look=kind, motion=kind, seed=seed, seconds=seconds, rate=rate):
        yield cv2.resize(frame, size, interpolation=cv2.INTER_AREA if size < demo.SIZE else cv2.INTER_LINEAR)


def tune(kind=1, seed=100, *, sample_rate=22_050, seconds=SECONDS):
    return demo.play_sound(kind, seed=seed, seconds=seconds, sample_rate=sample_rate)


def encode(path, frames=None, sound=None, *, times=None, start=0, prepare=None, **options):
    """Write a file whose format follows from its suffix. `prepare` may adjust the container and its picture stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file, av.open(file, "w") as container:
        frames = iter(frames if frames is not None else ())
        first = next(frames, None)
        picture = None if first is None else _add_picture(container, first, **options)
        audio = None if sound is None else _add_sound(container, **options)
        if prepare:
            prepare(container, picture)
        if audio:
            samples = av.AudioFrame.from_ndarray(
                np.broadcast_to(sound, (audio.cctx.channels, sound.shape[-1])).copy(), "fltp", audio.cctx.layout
            )
            samples.sample_rate, samples.time_base = audio.cctx.rate, Fraction(1, audio.cctx.rate)
            samples.pts = round(start * audio.cctx.rate)
            container.mux(audio.encode(samples) + audio.encode(None))
        if picture:
            _write_frames(container, picture, chain([first], frames), times, start)
    return path


def _add_picture(
    container, first, *, codec="libx264", rate=24, pixel_format="yuv420p", full_range=False, x264="", x265="", **_
):
    options = {
        "libx264": {"preset": "superfast", "crf": "18", "x264-params": f"threads=1:{x264}"},
        "libx265": {"preset": "ultrafast", "x265-params": f"log-level=error:{x265}"} if x265 else {},
    }.get(codec, {})
    picture = container.add_stream(codec, rate, options, width=first.shape[1], height=first.shape[0])
    picture.cctx.pix_fmt = pixel_format
    picture.cctx.color_range = ColorRange.JPEG if full_range else ColorRange.MPEG
    return picture


def _add_sound(container, *, sound_codec="aac", sample_rate=22_050, layout="mono", mapping_family="", **_):
    options = {"mapping_family": mapping_family} if mapping_family else {}
    return container.add_stream(sound_codec, sample_rate, options, layout=layout)


def _write_frames(container, picture, frames, times, start):
    rate = picture.cctx.framerate
    for index, pixels in enumerate(frames):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
        frame = frame.reformat(format=picture.cctx.pix_fmt, dst_color_range=picture.cctx.color_range)
        frame.time_base, frame.pts = 1 / rate, round((start + (times[index] if times else index / rate)) * rate)
        container.mux(picture.encode(frame))
    container.mux(picture.encode(None))


def descriptors_of(path, modality):
    blocks = []
    with open_media(path) as media:
        decode(media, [modality.consumer(lambda _, block: blocks.append(block))])
    return np.concatenate(blocks or [[]])


def picture_of(grey, since=0.0):
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(grey, np.uint8), "gray")
    frame.color_range = ColorRange.JPEG
    return Picture(frame, since)


def merged(path, *parts, default=0):
    """One file with the first stream of each part."""
    with av.open(path, "w") as container, ExitStack() as files:
        sources = [files.enter_context(av.open(part)) for part in parts]
        copies = [container.add_stream_from_template(source.streams[0]) for source in sources]
        for index, copy in enumerate(copies):
            copy.disposition = av.stream.Disposition.default if index == default else av.stream.Disposition(0)
        for source, copy in zip(sources, copies, strict=True):
            for packet in source.demux(source.streams[0]):
                if packet.size:
                    packet.stream = copy
                    container.mux(packet)
    return path


def remuxed(path, source, keep=lambda _: True, *, prepare=None):
    """A copy with the packets that `keep` accepts. `prepare` is as in `encode`."""
    with av.open(source) as original, av.open(path, "w") as container:
        copies = [container.add_stream_from_template(stream) for stream in original.streams]
        if prepare:
            prepare(container, copies[0])
        for packet in original.demux():
            if packet.size and keep(packet):
                packet.stream = copies[packet.stream_index]
                container.mux(packet)
    return path


def joined(path, *parts):
    """MPEG-TS files can be joined byte by byte, as a recorder does when the programme changes."""
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    for part in parts:
        part.unlink()
    return path
