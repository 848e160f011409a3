"""What every reader gives."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

WHOLE = 0.0, math.inf


class Mark(NamedTuple):
    start: float  # seconds
    end: float  # the start again for a point, and infinite for the video's end
    label: str
    tier: str = ""  # or the column, or the question, that the label is from
    problem: str = ""  # why it cannot be used. Its time is marked all the same.

    def later(self, seconds: float) -> Mark:
        return self._replace(start=self.start + seconds, end=self.end + seconds)


@dataclass
class Sheet:
    """What a file says of one video."""

    names: list[str]  # by which the video may be known, best first
    marks: list[Mark] = field(default_factory=list)
    split: str = ""
    is_reviewed: bool = True  # somebody has been through it, even if they marked nothing


@dataclass
class Reading:
    sheets: list[Sheet]
    tiers: list[str] = field(default_factory=list)  # the empty ones too
    usual: list[str] | None = None  # the tiers that plainly hold the classes; None leaves that to the user
    warnings: list[str] = field(default_factory=list)
