"""One pass through a file, in order, for all consumers at once."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import av

from pipeline.errors import MAX_PIXELS
from pipeline.media.clock import TimedPacket, timed_packets
from pipeline.media.consumers import Consumer, PictureConsumer, SoundConsumer
from pipeline.media.container import Media, decode_packet
from pipeline.media.tracks import PictureTrack, SoundTrack

_LARGE_SIDE = 240  # from here up, scaling down hides the edges of blocks, and smoothing them is a sixth of the work
_MOST_HELD = 2000  # packets since a key frame; some streams have none


@dataclass(frozen=True)
class Decoded:
    seconds: float
    damage: str  # empty when the whole file decoded


def decode(media: Media, consumers: Sequence[Consumer], *, both_streams: bool = False) -> Decoded:
    """Feed `consumers` all that decodes. A stream that none of them wants is skipped, unless `both_streams` is set.

    Only faults in the file's bytes count as damage. Those of the disk, the memory or a consumer are raised.
    """
    viewers = [consumer for consumer in consumers if isinstance(consumer, PictureConsumer)]
    listeners = [consumer for consumer in consumers if isinstance(consumer, SoundConsumer)]
    tracks: dict[Any, Any] = {}
    if media.picture and (viewers or both_streams):
        _set_up(media.picture)
        tracks[media.picture] = PictureTrack(media, media.picture, viewers)
    if media.sound and (listeners or both_streams):
        tracks[media.sound] = SoundTrack(media, listeners)
    for stream in tracks:
        stream.cctx.thread_count = 1  # every core already has a video of its own

    damaged_packets = 0
    skipping: Any = media.picture if media.picture and _marks_unused_frames(media.picture) else None
    for timed in timed_packets(media) if tracks else ():
        if timed is None:
            damaged_packets += 1
        elif (stream := timed.packet.stream) in tracks:
            if stream is skipping:
                stream.cctx.skip_frame = "NONREF" if tracks[stream].may_skip(timed.packet) else "DEFAULT"
            damaged_packets += not _play(stream, timed.packet, tracks[stream])
    for stream, track in tracks.items():
        _play(stream, None, track)
        track.flush()
    for consumer in consumers:
        consumer.close()
    seconds = max((track.clock.end for track in tracks.values()), default=0.0)
    return Decoded(seconds, _describe_damage(media, seconds, damaged_packets))


def decode_spans(media: Media, consumers: Sequence[PictureConsumer], spans: Sequence[tuple[float, float]]) -> None:
    """Feed `consumers` the pictures from the key frame before each of the sorted `spans` to its end, and no others.

    It reads every packet, which costs little beside decoding, and unlike seeking gives the times that `decode` gave.
    """
    if not (stream := media.picture) or not spans:
        return
    _set_up(stream)
    stream.cctx.thread_count = 1
    remaining, held, track = deque(spans), list[TimedPacket](), None
    for timed in (timed for timed in timed_packets(media) if timed and timed.packet.stream is stream):
        while remaining and timed.reached >= remaining[0][1]:
            remaining.popleft()
        if not remaining:
            break
        if timed.packet.is_keyframe and timed.time <= remaining[0][0]:
            if track:
                _play(stream, None, track)
                track.flush()
                stream.cctx.flush_buffers()
            held, track = [], None
        held.append(timed)
        if max(timed.time, timed.reached) >= remaining[0][0] or len(held) > _MOST_HELD:
            track = track or PictureTrack(media, stream, consumers, start=held[0].time)
            for waiting in held:
                _play(stream, waiting.packet, track)
            held = []
    if track:
        _play(stream, None, track)
        track.flush()


def _set_up(stream: Any) -> None:
    large = min(stream.cctx.width, stream.cctx.height) >= _LARGE_SIDE
    stream.cctx.options = {"max_pixels": MAX_PIXELS, "skip_loop_filter": "all" if large else "default"}


def _marks_unused_frames(stream: av.VideoStream) -> bool:
    """In HEVC with several temporal layers, a frame that is marked as no reference may be one for a higher layer."""
    codec, header = stream.cctx.name, stream.cctx.extradata or b""
    # The header is an HEVCDecoderConfigurationRecord (ISO/IEC 14496-15) if it begins with its version, 1.
    layers = header[21] >> 3 & 7 if len(header) > 21 and header[0] == 1 else None
    return codec == "h264" or (codec == "hevc" and layers == 1)


def _play(stream: Any, packet: av.Packet | None, track: Any) -> bool:
    """Whether the packet was intact."""
    frames = decode_packet(stream, packet)
    intact = frames is not None and not (packet and packet.is_corrupt)
    for frame in frames or ():
        intact &= not frame.is_corrupt
        track.add(frame)
    return intact


def _describe_damage(media: Media, seconds: float, damaged_packets: int) -> str:
    if not media.timestamps_may_jump and seconds < 0.95 * media.stated_seconds - 0.25:
        return f"only {seconds:.1f} of its {media.stated_seconds:.1f} seconds could be decoded"
    return f"{damaged_packets} damaged packet(s) were left out" if damaged_packets else ""
