"""One pass through a file, in order, for all consumers at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import av

from pipeline.errors import MAX_PIXELS
from pipeline.media.consumers import Consumer, PictureConsumer, SoundConsumer
from pipeline.media.container import Media
from pipeline.media.tracks import PictureTrack, SoundTrack

_READ_FAILURES_IN_A_ROW = 20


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
        media.picture.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        tracks[media.picture] = PictureTrack(media, media.picture, viewers)
    if media.sound and (listeners or both_streams):
        tracks[media.sound] = SoundTrack(media, listeners)
    for stream in tracks:
        stream.codec_context.thread_count = 1  # every core already has a video of its own

    damaged_packets = 0
    for stream, packet in _packets(media, list(tracks)):
        damaged_packets += stream is None or not _play(stream, packet, tracks[stream])
    for stream, track in tracks.items():
        _play(stream, None, track)
        track.flush()
    seconds = max((track.clock.end for track in tracks.values()), default=0.0)
    return Decoded(seconds, _describe_damage(media, seconds, damaged_packets))


def _packets(media: Media, streams: list[Any]) -> Iterator[tuple[Any, av.Packet | None]]:
    """Each packet with its stream, and `(None, None)` for each place that cannot be read."""
    failures = 0
    while streams and failures < _READ_FAILURES_IN_A_ROW:
        try:
            for packet in media.container.demux(streams):
                if packet.size:
                    failures = 0
                    yield packet.stream, packet
            return
        except MemoryError:
            raise
        except av.FFmpegError:
            failures += 1
            yield None, None


def _play(stream: Any, packet: av.Packet | None, track: Any) -> bool:
    """Whether the packet was intact. `None` drains the decoder."""
    try:
        frames = stream.decode(packet)
    except MemoryError:
        raise
    except av.FFmpegError:
        return False
    for frame in frames:
        track.add(frame)
    return not any(part.is_corrupt for part in (packet, *frames) if part is not None)


def _describe_damage(media: Media, seconds: float, damaged_packets: int) -> str:
    if not media.timestamps_may_jump and seconds < 0.95 * media.stated_seconds - 0.25:
        return f"only {seconds:.1f} of its {media.stated_seconds:.1f} seconds could be decoded"
    return f"{damaged_packets} damaged packet(s) were left out" if damaged_packets else ""
