"""Lines of a start, an end and a name: Audacity's labels, and LosslessCut's CSV and TSV. They name no video."""

import io
import math
import re
from itertools import islice
from typing import NamedTuple

from pipeline.collection.columns import roles_in
from pipeline.collection.file_names import names_media
from pipeline.collection.tables import is_footer
from pipeline.collection.times import decimal_marks, parse_time
from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import NO_FRAMES, OWN_RATE, Source, plain_name, split

NAME = "Audacity or LosslessCut"
_TIME = re.compile(r"-?\d[\d:.,]*(e[-+]\d+)?", re.IGNORECASE)
_SPELLINGS = "start starts starttime onset", "end ends endtime stop offset", "name label class"
_COLUMNS = {name: column for column, names in enumerate(_SPELLINGS) for name in names.split()}
_LINES_ABOVE = 10


class _Layout(NamedTuple):
    delimiter: str
    first: int  # the index of the first line of labels
    columns: list[int] | None = None  # of the start, the end and the name, by a header


def _layout(source: Source) -> _Layout | None:
    foreign = set()  # under another header, the second number may be a duration, or no time at all
    for index, line in enumerate(islice(io.StringIO(source.texts[0][: 2**20], newline=None), _LINES_ABOVE)):
        for delimiter in "\t;|,":
            cells = [] if names_media([line]) else split(line, delimiter)
            named = {_COLUMNS[name]: at for at, name in enumerate(map(plain_name, cells)) if name in _COLUMNS}
            if len(named) == 3 and max(named.values()) == 2 and "path" not in roles_in(cells[3:]):
                return _Layout(delimiter, index + 1, [named[column] for column in range(3)])
            if len(cells) > 1 and sum(bool(_TIME.fullmatch(cell)) for cell in cells[:2]) >= (1 if cells[2:] else 2):
                return None if any(cells[3:]) or delimiter in foreign else _Layout(delimiter, index)
            if cells[2:] and all(cells[:3]):
                foreign.add(delimiter)
    return None


def recognises(source: Source) -> bool:
    """A manifest may have the same columns, and names its videos."""
    return _layout(source) is not None and not names_media(source.texts[0][: 2**12].splitlines()[1:])


def read(source: Source) -> Reading:
    delimiter, first, columns = _layout(source) or _Layout("", 0)
    rows = {}
    for number, line in islice(enumerate(io.StringIO(source.texts[0], newline=None), 1), first, None):
        # Under a label, Audacity may give its frequencies in a line that starts with a backslash.
        if any(cells := split(line, delimiter)) and plain_name(cells[0]) not in _COLUMNS and not is_footer(cells):
            if not columns and any(cells[3:]):
                raise source.error(f"row {number} has more than a start, an end and a name; quote that name")
            if cells[0] != "\\":
                rows[number] = [cells[at] if at < len(cells) else "" for at in columns or range(3)]
    times = [cell for cells in rows.values() for cell in cells[:2]]
    points, marks, warnings = decimal_marks(times, delimiter), [], []
    for number, (start, end, name) in rows.items():
        since = parse_time(start or "0", "start", where := f"{source.path}, row {number}", points)
        without_end = since if columns else math.inf  # markers came with the header
        marks.append(Mark(since, parse_time(end, "end", where, points) if end else without_end, name))
    may_be_frames = delimiter != "\t" and all(cell.isdecimal() for cell in times if cell)
    if may_be_frames and marks and (rate := _frame_rate(source, marks)):
        marks = [mark._replace(start=mark.start / rate, end=mark.end / rate) for mark in marks]
        warnings += [f"its times are taken for frames, at {rate:.5g} a second"] * (not source.frame_rate)
    return Reading([Sheet([], marks)], warnings=warnings)


def _frame_rate(source: Source, marks: list[Mark]) -> float:
    """Or 0 for seconds. LosslessCut writes frames, at the video's rate, just as it writes whole seconds."""
    if isinstance(source.frame_rate, float):
        return source.frame_rate
    if source.frame_rate == NO_FRAMES or not (timing := source.timing_of([])) or not timing.rate:
        return 0
    last = max(time for mark in marks for time in mark[:2] if time < math.inf)
    if source.frame_rate == OWN_RATE or 2 * timing.seconds + 1 < last <= timing.frames + 1:
        return timing.rate
    fills_the_video = timing.seconds / 2 < last <= timing.seconds + 1
    if fills_the_video or not 0 < last <= timing.frames + 1 or all(m.end - m.start < timing.rate for m in marks):
        return 0
    raise source.error(
        f"its times may be seconds or frames; add --frame-rate {NO_FRAMES} for seconds, or --frame-rate {OWN_RATE} "
        f"for frames at the video's {timing.rate:.5g} a second"
    )
