"""Times in a manifest, as people type them and spreadsheets save them."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.collection.entries import Span
from pipeline.errors import SHORTEST_WINDOW, PipelineError

SPREADSHEET_HINT = "a spreadsheet turns 1:30 into 01:30:00, so format the columns as text, or write seconds"
_SECONDS = re.compile(r"(\d+(?:\.\d*)?|\.\d+|0,\d+|\d+,(?!\d{3}\b)\d+) ?(?:s|secs?|seconds?)?")  # not 1,500
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)(?:\s?([ap])\.?m\.?)?")
_WHOLE_MINUTES = re.compile(r"\d+:\d\d:00(?:\s?[ap]\.?m\.?)?", re.IGNORECASE)
_SHORTEST_TYPED = 2  # seconds


def parse_span(start: str, end: str, where: str) -> Span | None:
    """An empty start is the video's, and so is an empty end."""
    if not start and not end:
        return None
    span = Span(_seconds(start, "start", where) if start else 0.0, _seconds(end, "end", where) if end else math.inf)
    if span.end <= span.start:
        raise PipelineError(f"{where}: the end, {end}, is not after the start, {start or 0}; swap or correct them")
    if is_too_short(span):
        raise PipelineError(
            f"{where}: from {start or 0} to {end} is under {SHORTEST_WINDOW} seconds; lengthen it or, if a spreadsheet "
            "saved these as parts of a day, format the columns as text"
        )
    return span


def is_too_short(span: Span) -> bool:
    """For a manifest, whose times are kept to the millisecond."""
    return round(round(span.end, 3) - round(span.start, 3), 3) < SHORTEST_WINDOW


def check_not_reformatted(manifest: Path, cells: Sequence[str], spans: Sequence[Span]) -> None:
    """Refuse times that could all be minutes and seconds, which a spreadsheet has saved as hours and minutes."""
    timed = [cell for cell in cells if cell.strip("0")]
    could_be_seconds = all(span.end - span.start >= 60 * _SHORTEST_TYPED for span in spans)
    if timed and could_be_seconds and all(map(_WHOLE_MINUTES.fullmatch, timed)):
        raise PipelineError(
            f"{manifest}: every time is in whole minutes, such as {timed[-1]}, and may be 60 times too large; "
            f"{SPREADSHEET_HINT}"
        )


def clock(seconds: float) -> str:
    """As a player shows it, such as 0:07.5 or 1:02:03."""
    minutes, rest = divmod(round(seconds, 2), 60)
    hours, minutes = divmod(int(minutes), 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{rest:05.2f}".rstrip("0").rstrip(".")


def _seconds(cell: str, column: str, where: str) -> float:
    if match := _SECONDS.fullmatch(cell.casefold()):
        return float(match[1].replace(",", "."))
    match = _CLOCK.fullmatch(cell.casefold())
    if not match or (match[4] and not match[1]):
        raise PipelineError(f"{where}: the {column} is {cell!r}; write seconds (90.5), m:ss (1:30.5) or h:mm:ss")
    hours = int(match[1] or 0)
    hours = hours % 12 + 12 * (match[4] == "p") if match[4] else hours
    return 3600 * hours + 60 * int(match[2]) + float(match[3].replace(",", "."))
