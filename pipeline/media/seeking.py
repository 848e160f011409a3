"""Finding the packets that a span needs, while reading little else."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av

from pipeline.errors import UnreadableVideoError
from pipeline.media.clock import MOST_REORDERED, TimedPacket, timed_packets
from pipeline.media.container import Media

_RUN_UP = 1.0  # seconds of sound before the start, which settle its decoder
_OUT_OF_STEP = 10.0  # seconds by which one stream may be stored ahead of the other


def span_packets(media: Media, start: float, end: float, slack: float) -> Iterator[TimedPacket]:
    """From a key frame until all before `end` can be decoded.

    It is the last one before `start`, or one up to `slack` after it that is nearer. Seeking may miss both.
    """
    # Where timestamps jump, only reading from the top tells the time.
    if not media.timestamps_may_jump and media.first_timestamp is not None and start > 2 * _RUN_UP:
        with suppress(av.FFmpegError):
            media.container.seek(int((media.origin + start - _RUN_UP) * av.time_base))
    packets, unfinished, far_ahead = filter(None, timed_packets(media)), set(media.streams), 0
    for timed in chain(_lead_in(media, packets, start, slack), packets):
        if timed.reached < end:
            yield timed
            continue
        unfinished.discard(timed.packet.stream)
        # After a gap, a few packets may be far ahead of the other stream. More of them show that it has ended.
        far_ahead += timed.reached > end + _OUT_OF_STEP
        if not unfinished or far_ahead > MOST_REORDERED:
            return


def _lead_in(media: Media, packets: Iterator[TimedPacket], start: float, slack: float) -> list[TimedPacket]:
    """Reads just past `start`, and keeps what is needed from there on."""
    pictures: list[TimedPacket] = []
    sounds: list[TimedPacket] = []
    for timed in packets:
        packet, time, reached = timed
        if packet.stream is media.picture:
            if packet.is_keyframe and pictures and time - start <= min(slack, abs(start - pictures[0].time)):
                pictures.clear()
            pictures.append(timed)
        elif time < start - _RUN_UP:
            sounds = [timed]  # it may be long enough to reach the start
        else:
            sounds.append(timed)
        if reached > start + slack and (packet.stream is media.streams[0] or reached > start + _OUT_OF_STEP):
            return pictures + sounds
    ends = [time + float((packet.duration or 0) * packet.time_base) for packet, time, _ in pictures + sounds]
    if ends and max(ends) < start - _RUN_UP:
        raise UnreadableVideoError(f"nothing could be read after {max(ends):g} seconds")
    return pictures + sounds
