"""From a stream's timestamps to seconds since the start of the video."""

from pipeline.media.container import Media, check_duration

# Seconds. Reordered frames step back a little; anything further is a new start.
_LONGEST_STEP_BACK = 0.5
# Outside broadcast formats a gap is real time, such as a still screen, and a player would sit through it.
_LONGEST_GAP = 3600.0
_LONGEST_BROADCAST_GAP = 2.0


class Clock:
    """Gives times that begin near zero and never run backwards, whatever the timestamps do."""

    def __init__(self, media: Media) -> None:
        self.end = 0.0
        self._now = 0.0
        self.offset = -(media.container.start_time or 0) / 1e6  # from a timestamp to its time, until the next jump
        self._longest_gap = _LONGEST_BROADCAST_GAP if media.timestamps_may_jump else _LONGEST_GAP

    def place(self, timestamp: float | None, duration: float) -> float:
        """The time of the stream's next frame."""
        if timestamp is None:
            self._now = self.end
        else:
            if not self._now - _LONGEST_STEP_BACK <= timestamp + self.offset <= self.end + self._longest_gap:
                self.offset = self.end - timestamp
            self._now = max(self._now, timestamp + self.offset)
        self.end = self._now + duration
        check_duration(self.end)
        return self._now
