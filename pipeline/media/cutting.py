"""Cutting a span out of a video, as an MP4 file that ordinary players and browsers play."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import av

from pipeline.errors import UnreadableVideoError
from pipeline.media.container import Media, decode_packet, open_media
from pipeline.media.encoding import SLIVER, encode_span
from pipeline.media.metadata import clip_metadata
from pipeline.media.seeking import span_packets

_NEAR_ENOUGH = 0.25  # seconds by which a clip's first and last frames may miss its span's
_COPIED = {"h264", "hevc", "aac", "mp3float"}


def cut(path: Path, start: float, end: float, file: BinaryIO, *, short_side: int | None = None) -> None:
    """It is copied where that is exact enough. With a `short_side`, it is a preview: always H.264, and no larger."""
    slack = min(_NEAR_ENOUGH, (end - start) / 2)
    if short_side is None:
        with suppress(av.FFmpegError), _open(path, file) as (media, output):  # MP4 may refuse its timestamps
            output.metadata.update(clip_metadata(media, start))
            if _copy_span(media, start, end, slack, output):
                return
    # Only decoding shows whether a key frame leads to the start: an edit list may hide it, or it may need earlier ones.
    for run_up in _run_ups(start):
        with _open(path, file) as (media, output):
            if short_side is None:  # a page's viewers are not told where a video was made
                output.metadata.update(clip_metadata(media, start))
            packets = span_packets(media, start - run_up, end, SLIVER)
            latest = end if run_up > start else start + slack
            if encode_span(media, packets, start, end, output, first_frame_by=latest, short_side=short_side):
                return
    raise UnreadableVideoError(f"nothing could be decoded from {start:g} to {end:g} seconds")


def _run_ups(start: float) -> Iterator[float]:
    """Ever more seconds to go back by. The last reaches the top of the file."""
    yield (seconds := 0.0)
    while seconds <= start:
        yield (seconds := max(2.0, 4 * seconds))


@contextmanager
def _open(path: Path, file: BinaryIO) -> Iterator[tuple[Media, Any]]:
    file.seek(0)
    file.truncate()
    with open_media(path) as media, av.open(file, "w", "mp4") as output:
        yield media, output


def _copy_span(media: Media, start: float, end: float, slack: float, output: Any) -> bool:
    """Whether the span could be copied, with both of its ends no more than `slack` out."""
    codecs = {stream.cctx.name for stream in media.streams}
    if not codecs <= _COPIED or media.timestamps_may_jump or "avi" in media.container.format.name:
        return False
    packets = span_packets(media, start, end, slack)
    if (first := next(packets, None)) is None or first.time > start + slack:
        return False
    copies = {stream: _add_copy(output, stream) for stream in media.streams}
    if media.picture:
        if first.time < start - slack or first.packet.stream is not media.picture or not _stands_alone(first.packet):
            return False
        start = first.time
    waiting: list[Any] = []  # pictures after the end wait here, and are needed if an earlier one is stored after them
    latest, has_copied = start, False
    for packet, time, _ in chain([first], packets):
        is_picture = packet.stream is media.picture
        if packet.pts is None or (is_picture and packet.is_discard and time < end):
            return False
        if time < start or (not is_picture and (time >= end or packet.is_discard)):
            continue
        shift = round((media.origin + start) / packet.time_base)
        packet.pts, packet.dts = packet.pts - shift, None if packet.dts is None else packet.dts - shift
        packet.stream, has_copied = copies[packet.stream], True
        if not is_picture:
            output.mux(packet)
            continue
        packet.duration = max(1, round((end - time) / packet.time_base))  # MP4 heeds it only to find the clip's end
        waiting.append(packet)
        latest = max(latest, time)
        if time < end:
            if latest > end + slack or any(held.is_discard for held in waiting):
                return False
            output.mux(waiting)
            waiting = []
    return has_copied


def _stands_alone(packet: Any) -> bool:
    """A key frame may only begin a gradual refresh of the picture."""
    if not packet.is_keyframe:
        return False
    return any(decode_packet(packet.stream, given) for given in (packet, None))


def _add_copy(output: Any, stream: Any) -> Any:
    copy = output.add_stream_from_template(stream)
    if stream.type == "video" and stream.sample_aspect_ratio:  # the container's overrules the codec's
        copy.cctx.sample_aspect_ratio = stream.sample_aspect_ratio
    if stream.cctx.name == "hevc":
        copy.cctx.codec_tag = "hvc1"  # Apple's players know no other
    return copy
