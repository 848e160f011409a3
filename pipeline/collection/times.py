"""Times in a manifest, as people type them and spreadsheets save them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from statistics import median

from pipeline.collection.entries import Span
from pipeline.errors import SHORTEST_WINDOW, PipelineError, name_some

SPREADSHEET_HINT = "a spreadsheet turns 1:30 into 01:30:00, so format the columns as text, or write seconds"
_SECONDS = re.compile(r"(\d+(?:[.,]\d+|\.)?(?:e[-+]\d\d)?|\.\d+) ?(?:s|secs?|seconds?)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)(?:\s?([ap])\.?m\.?)?")
_WHOLE_MINUTES = re.compile(r"\d+:\d\d:00(?:\s?[ap]\.?m\.?)?", re.IGNORECASE)
_SHORTEST_TYPED = 2  # seconds
_LONGEST_TIME = 40  # characters


def parse_span(start: str, end: str, where: str, marks: str) -> Span | None:
    """`marks` are the file's decimal marks, which tell what 1,500 is."""
    if not start and not end:
        return None
    for column, cell in (("start", start), ("end", end)):
        if cell:
            _check_time(cell, column, where, marks)
    span = _read_span((start, end), _seconds)
    if span.end <= span.start:
        raise PipelineError(f"{where}: the end, {end}, is not after the start, {start or 0}; swap or correct them")
    if is_too_short(span):
        raise PipelineError(
            f"{where}: from {start or 0} to {end} is under {SHORTEST_WINDOW} seconds; lengthen it or, if a spreadsheet "
            "saved these as parts of a day, format the columns as text"
        )
    return span


def parse_time(cell: str, column: str, where: str, marks: str) -> float:
    """As another tool writes it, in which it may be negative."""
    _check_time(unsigned := cell.removeprefix("-"), column, where, marks)
    return _seconds(unsigned) if unsigned == cell else -_seconds(unsigned)


def is_too_short(span: Span) -> bool:
    """For a manifest, whose times are kept to the millisecond."""
    return round(round(span.end, 3) - round(span.start, 3), 3) < SHORTEST_WINDOW


def decimal_marks(cells: Iterable[str], delimiter: str) -> str:
    """Those that a file's plainer times show, the point first. Failing any, semicolons go with decimal commas."""
    numbers = [match[1] for cell in cells if (match := _SECONDS.fullmatch(cell.casefold()))]
    plain = "".join(number for number in numbers if not _MAYBE_THOUSANDS.fullmatch(number))
    usual = "," if delimiter == ";" and any("," in number for number in numbers) else "."
    return "".join(mark for mark in ".," if mark in plain) or usual


def check_not_reformatted(manifest: Path, times: Mapping[int, tuple[str, str]]) -> None:
    """Refuse rows that may be minutes and seconds, which a spreadsheet has saved as hours and minutes.

    People do round to minutes, so such rows must be most of the file, or be nearer to its other ranges' length when
    they are read as seconds.
    """
    suspects, others = {}, []
    for number, cells in times.items():
        start, end = _read_span(cells, _seconds)
        meant = _read_span(cells, lambda cell: _seconds(cell) / (60 if _WHOLE_MINUTES.fullmatch(cell) else 1))
        has_hours = [cell for cell in cells if cell.count(":") == 2]
        could_be_meant = meant != (start, end) and meant.end - meant.start >= _SHORTEST_TYPED
        if could_be_meant and all(map(_WHOLE_MINUTES.fullmatch, has_hours)):
            suspects[number] = end - start
        else:
            others.append(end - start)
    if len(suspects) <= len(others):
        longest = math.sqrt(60) * median([length for length in others if length < math.inf] or [math.inf])
        suspects = {number: length for number, length in suspects.items() if longest < length < math.inf}
    if suspects:
        rows = name_some([f"row {number} ({' to '.join(filter(None, times[number]))})" for number in sorted(suspects)])
        raise PipelineError(
            f"{manifest}: times in whole minutes may be 60 times too large: {rows}; {SPREADSHEET_HINT}; "
            "if they are right, add a fraction, as in 01:30:00.0"
        )


def clock(seconds: float) -> str:
    """As a player shows it, such as 0:07.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, 2), 60)
    hours, minutes = divmod(int(minutes), 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{rest:05.2f}".rstrip("0").rstrip(".")


def _check_time(cell: str, column: str, where: str, marks: str) -> None:
    if len(cell) > _LONGEST_TIME:
        raise PipelineError(f"{where}: the {column} is too long for a time; write seconds (90.5), m:ss or h:mm:ss")
    if match := _SECONDS.fullmatch(cell.casefold()):
        if (unclear := _MAYBE_THOUSANDS.fullmatch(match[1])) and (mark := unclear[1]) not in marks:
            fraction, thousands = match[1].replace(mark, marks[0]), match[1].replace(mark, "")
            raise PipelineError(
                f"{where}: the {column} is {cell!r}, which is ambiguous; write {fraction} or {thousands}"
            )
    elif not (match := _CLOCK.fullmatch(cell.casefold())) or (match[4] and not match[1]):
        raise PipelineError(f"{where}: the {column} is {cell!r}; write seconds (90.5), m:ss (1:30.5) or h:mm:ss")


def _read_span(cells: tuple[str, str], read: Callable[[str], float]) -> Span:
    """An empty start is the video's, and so is an empty end."""
    return Span(read(cells[0]) if cells[0] else 0.0, read(cells[1]) if cells[1] else math.inf)


def _seconds(cell: str) -> float:
    """Of a time that has been checked."""
    if match := _CLOCK.fullmatch(cell.casefold()):
        hours = int(match[1] or 0)
        hours = hours % 12 + 12 * (match[4] == "p") if match[4] else hours
        return 3600 * hours + 60 * int(match[2]) + float(match[3].replace(",", "."))
    return float(_SECONDS.findall(cell.casefold())[0].replace(",", "."))
