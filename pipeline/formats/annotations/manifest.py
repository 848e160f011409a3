"""From the marks of each video to the rows of a manifest."""

import csv
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.entries import NO_TAGS, TAG_SEPARATOR, Entry, Span, is_spreadsheet_error, is_structure
from pipeline.collection.labels import other_of
from pipeline.collection.ranges import gaps_in
from pipeline.collection.times import clock
from pipeline.errors import SHORTEST_WINDOW
from pipeline.formats.annotations.base import WHOLE, Mark
from pipeline.storage.files import common_folder, path_from
from pipeline.storage.text import escape_cell

_SLACK = 1.0  # seconds by which an end may overshoot, as in any manifest
_SHORTEST_GAP = 1.0


class Marked(NamedTuple):
    entry: Entry
    seconds: float
    marks: list[Mark]
    is_reviewed: bool


@dataclass
class Rows:
    """It notes what it changes and leaves out, with the places, under a phrase for each."""

    margin: float  # seconds around a point
    unnamed: str = ""  # the class of marks that have none
    unmarked: str = ""  # the class of the rest of a reviewed video
    labelled: list[tuple[Entry, list[Mark]]] = field(default_factory=list)
    gaps: dict[Path, list[Span]] = field(default_factory=dict)
    changed: Counter[str] = field(default_factory=Counter)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    has_tags: bool = False

    def add(self, video: Marked) -> None:
        kept, taken = list[Mark](), list[Span]()
        for mark in video.marks:
            mark = mark._replace(label=" ".join(mark.label.replace(TAG_SEPARATOR, ",").split()) or self.unnamed)
            if problem := _problem_of(mark, video.seconds):
                self.left_out[problem].append(f"{video.entry.name} at {clock(min(max(mark.start, 0), 1e9))}")
                taken.append(Span(min(mark[:2]) - self.margin, max(mark[:2]) + self.margin))
            else:
                kept.append(self._fitted(mark, video.seconds))
                taken.append(Span(*kept[-1][:2]))
        self.labelled.append((video.entry, sorted(kept)))
        self.has_tags |= _overlap(kept)
        # Marks beyond the end tell of a wrong clock, under which no gap can be trusted.
        if self.unmarked and video.is_reviewed and all(mark.start < video.seconds + _SLACK for mark in video.marks):
            gaps = [gap for gap in gaps_in(Span(0, video.seconds), taken) if gap.end - gap.start >= _SHORTEST_GAP]
            self.gaps[video.entry.path] = [Span(s, math.inf if e == video.seconds else e) for s, e in gaps]

    @property
    def counts(self) -> Counter[str]:
        return Counter(mark.label for _, marks in self.labelled for mark in marks)

    @property
    def gap_label(self) -> str:
        return NO_TAGS if self.has_tags and other_of([self.unmarked]) else self.unmarked

    def write(self, path: Path, home: Path) -> None:
        """For the folder `home`. A column that no row fills is left out."""
        rows = list(self._rows(home))
        header = [name for name in dict.fromkeys(key for row in rows for key in row) if any(r.get(name) for r in rows)]
        header = list(dict.fromkeys(["path", *["start", "end"] * bool({"start", "end"} & {*header}), *header]))
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, header, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)

    def _rows(self, home: Path) -> Iterator[Mapping[str, object]]:
        for entry, marks in sorted(self.labelled, key=lambda item: item[0].name):
            common = common_folder([home, entry.path])
            name = path_from(home, entry.path) if common and common != common.parent else entry.path.as_posix()
            others = {"split": entry.split, "group": "" if entry.group_column else entry.group, **dict(entry.sites)}
            gaps = [Mark(*gap, self.gap_label) for gap in self.gaps.get(entry.path, ())]
            for mark in sorted(marks + gaps) or [Mark(*WHOLE, "")]:
                times = [
                    "" if mark[:2] == WHOLE or time == math.inf else f"{round(time, 3) + 0.0}" for time in mark[:2]
                ]
                yield {
                    "path": escape_cell(name),
                    **dict(zip(("start", "end"), times, strict=True)),
                    "tags" if self.has_tags else "label": _as_cell(mark.label, is_tag=self.has_tags),
                    **{column: escape_cell(value) for column, value in others.items()},
                }

    def _fitted(self, mark: Mark, seconds: float) -> Mark:
        """Within its video, and long enough for a manifest."""
        start, end = max(mark.start, 0.0), mark.end
        if seconds + _SLACK < end < math.inf:
            self.changed["ended after their video, and were cut short"] += 1
            end = seconds
        length = max(2 * self.margin, SHORTEST_WINDOW) if mark.start == mark.end else SHORTEST_WINDOW
        if round(min(end, seconds), 3) - round(start, 3) < length - 1e-9:
            self.changed[f"were {'points' if mark.start == mark.end else 'shorter'}, and now last {length:g} s"] += 1
            start = round(max(min((start + min(end, seconds) - length) / 2, seconds - length), 0.0), 3)
            end = start + length
        return mark._replace(start=start, end=end)


def _problem_of(mark: Mark, seconds: float) -> str:
    if mark.problem:
        return mark.problem
    if mark.end < mark.start:
        return "that end before they start"
    if mark.end < 0 or mark.start > seconds or mark.start == seconds != mark.end:
        return "that lie outside their video"
    return "" if mark.label else "with no name, which --unnamed CLASS would give them"


def _overlap(marks: Sequence[Mark]) -> bool:
    """Whether two labels share more than a slip of the hand."""
    latest: list[Mark] = []  # of the two labels that reach furthest
    for mark in sorted(marks):
        rivals = [other for other in latest if other.label != mark.label]
        if any(min(other.end, mark.end) - mark.start >= SHORTEST_WINDOW - 1e-9 for other in rivals):
            return True
        own = max([mark, *(other for other in latest if other.label == mark.label)], key=lambda each: each.end)
        latest = sorted([own, *rivals], key=lambda each: each.end)[-2:]
    return False


def _as_cell(label: str, *, is_tag: bool) -> str:
    """So that a manifest's reader takes it for one name."""
    cell = escape_cell(label)
    if is_structure(label) or is_spreadsheet_error(label):
        cell = f"\\x{ord(cell[0]):02x}{cell[1:]}"
    return re.sub("[,|]", lambda match: f"\\x{ord(match[0]):02x}", cell) if is_tag else cell
