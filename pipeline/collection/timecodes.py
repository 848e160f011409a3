"""SMPTE timecodes, which mean a time only together with their video's frame rate."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.errors import PipelineError

_TIMECODE = re.compile(r"(\d{1,2})[:;]([0-5]\d)[:;]([0-5]\d)([:;])(\d{2,3})")


class Timing(NamedTuple):
    """What a file states, without being decoded."""

    seconds: float
    rate: float = 0.0  # frames a second; 0 without a picture
    frames: int = 0
    timecode: str = ""  # of its first frame, if a camera or an editor gave it one
    has_sound: bool = True

    @property
    def first_frame(self) -> int:
        """As its timecode counts."""
        try:
            return frame_at(self.timecode, self.rate, "") if is_timecode(self.timecode) else 0
        except PipelineError:
            return 0


type ReadTimings = Callable[[Sequence[Path]], Mapping[Path, Timing]]  # of those that can be read


def is_timecode(text: str) -> bool:
    return bool(_TIMECODE.fullmatch(text))


def frame_at(timecode: str, rate: float, where: str) -> int:
    """Counted from 00:00:00:00. A semicolon before the frames marks drop-frame, which skips some of their numbers."""
    hours, minutes, seconds, mark, frames = _TIMECODE.findall(timecode)[0]
    nominal, minutes = round(rate), 60 * int(hours) + int(minutes)
    if int(frames) >= nominal or (mark == ";" and (not nominal or nominal % 30)):
        video = f"a video of {rate:.5g} frames a second" if rate else "a file with no picture"
        raise PipelineError(f"{where}: {timecode} is no timecode of {video}; correct it, or write seconds")
    skipped = nominal // 15 * (minutes - minutes // 10) if mark == ";" else 0  # in each minute but every tenth
    return (60 * minutes + int(seconds)) * nominal + int(frames) - skipped


def in_seconds(timecodes: Mapping[str, str], timing: Timing) -> dict[str, float]:
    """Of one video's, each with its place. They count from the video's own timecode, if none is before that."""
    frames = {timecode: frame_at(timecode, timing.rate, where) for timecode, where in timecodes.items()}
    origin = timing.first_frame if min(frames.values()) >= timing.first_frame else 0
    return {timecode: (frame - origin) / timing.rate for timecode, frame in frames.items()}
