"""From a file's timestamps to seconds since the start of the video."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Self

from pipeline.media.container import Media, check_duration, read_packets

MOST_REORDERED = 16  # frames
# Seconds. Reordered frames step back a little; anything further is a new start.
_LONGEST_STEP_BACK = 0.5
# A gap is real time, such as a still screen or a lost signal, and a player would sit through it.
_LONGEST_GAP = 3600.0
_LONGEST_BROADCAST_GAP = 10.0  # as in FFmpeg's own programs


class Clock:
    """Gives a stream's frames times that never run backwards, whatever their timestamps do."""

    def __init__(self, media: Media, start: float = 0.0) -> None:
        self.end = start
        self._now = 0.0
        self.offset = -media.origin  # from a timestamp to its time, until the next jump

    def advance(self, timestamp: float | None, duration: float) -> float:
        """The time of the stream's next frame."""
        if timestamp is None:
            self._now = self.end
        else:
            if not self._now - _LONGEST_STEP_BACK <= timestamp + self.offset <= self.end + _LONGEST_GAP:
                self.offset = self.end - timestamp
            self._now = max(self._now, timestamp + self.offset)
        self.end = self._now + duration
        check_duration(self.end)
        return self._now


class TimedPacket(NamedTuple):
    packet: Any
    time: float  # when it is shown
    reached: float  # nothing that its stream stores later is shown before this


def timed_packets(media: Media) -> Iterator[TimedPacket | None]:
    """As `read_packets`, for both streams. The jumps of a broadcast format are taken out of their timestamps."""
    clocks = {stream: _PacketClock(media, stream) for stream in media.streams}
    for packet in read_packets(media.container, media.streams):
        yield None if packet is None else clocks[packet.stream].retime(packet, clocks.values())


class _PacketClock:
    """Follows one stream in the order of decoding, and moves by as much as the other stream at a jump."""

    def __init__(self, media: Media, stream: Any) -> None:
        self._origin, self._may_jump = media.origin, media.timestamps_may_jump
        self._unit = float(stream.time_base or 0)
        # A picture's stated duration may be missing, or reach across a jump.
        self._frame_seconds = media.frame_seconds if stream is media.picture else None
        self._reached, self._end, self._shift = -math.inf, 0.0, 0.0

    def retime(self, packet: Any, clocks: Collection[Self]) -> TimedPacket:
        pts, dts, unit = packet.pts, packet.dts, self._unit
        duration = self._frame_seconds or (packet.duration or 0) * unit
        if dts is None and pts is not None:  # it says nothing of the packets to come
            time = pts * unit - self._origin + self._shift
        else:
            stamp = self._end - self._shift if dts is None else dts * unit - self._origin
            delay = 0.0 if pts is None else (pts - dts) * unit
            if self._may_jump:
                if abs(delay) > _LONGEST_BROADCAST_GAP + MOST_REORDERED * duration:
                    packet.pts, pts, delay = None, None, 0.0  # it is shown beyond a jump that is yet to come
                if abs(stamp + self._shift - self._end) > _LONGEST_STEP_BACK:
                    self._shift = self._shift_for(stamp, delay, clocks)
            time = stamp + self._shift + delay
            if not packet.is_discard:  # what an edit list hides may overlap what it shows
                self._reached = stamp + self._shift
                self._end = self._reached + duration
        if ticks := self._shift and round(self._shift / unit):
            packet.pts, packet.dts = (None if value is None else value + ticks for value in (pts, dts))
        return TimedPacket(packet, time, self._reached)

    def _shift_for(self, stamp: float, delay: float, clocks: Collection[Self]) -> float:
        """A gap that the other stream has played through is no jump. `stamp` is `delay` before the packet is shown."""
        now = max(clock._end for clock in clocks)
        earliest = max(self._reached, -delay - _LONGEST_BROADCAST_GAP) - _LONGEST_STEP_BACK
        known = (clock._shift for clock in clocks)
        if fitting := [shift for shift in known if earliest <= stamp + shift <= now + _LONGEST_BROADCAST_GAP]:
            return min(fitting, key=lambda shift: abs(stamp + shift - now))
        return max(self._end, now - delay) - stamp
