"""BORIS's aggregated events, a row each, and its tabular events, in which a state has a START and a STOP.

An observation may play several videos in turn. Its times then run on across them, from its own time offset.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pipeline.collection.labels import plain
from pipeline.collection.times import parse_time
from pipeline.errors import PipelineError, name_some
from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source, Table, plain_name

NAME = "BORIS"
_TIER = re.compile(r"behavior|subject|behavioralcategory|modifiers?\d*")
_NOTHING = {"", "na", "none", "not found", "live", "unpaired", "not defined", "no focal subject"}
_PLAYER = re.compile(r"\|?player #\d+: ?", re.IGNORECASE)
_MOST_AT_ONCE = 100  # states of one behavior that differ by their modifiers
_SLACK = 1.0  # seconds, by which players disagree on a video's length


class _Event(NamedTuple):
    line: int
    start: float
    end: float
    problem: str = ""


def _is_header(names: Collection[str]) -> bool:
    is_tabular = "time" in names and ("status" in names or "behaviortype" in names)
    return "behavior" in names and (is_tabular or {"starts", "stops"} <= {*names} or {"start", "stop"} <= {*names})


def recognises(source: Source) -> bool:
    return source.has_table(_is_header)


def read(source: Source) -> Reading:
    reading = Reading([], usual=["behavior"])
    for table in source.tables(_is_header):
        reading.tiers += [title for name, title in table.header.items() if _TIER.fullmatch(name)]
        observations = defaultdict(list)
        for event in (_aggregated if table.column("stops", "stop") else _tabular)(table):
            # Only an observation's name says that two videos were played in turn.
            observations[_setting(table, event.line, "observationid") or _media_in(table, event.line)].append(event)
        for name, events in observations.items():
            offset = _seconds(table, events[0].line, "timeoffsets")
            events = [event._replace(start=event.start - offset, end=event.end - offset) for event in events]
            reading.sheets += _sheets(source, table, name, events, reading.warnings)
    return reading


def _aggregated(table: Table) -> Iterator[_Event]:
    first, last = table.column("starts", "start"), table.column("stops", "stop")
    time = table.times(first, last)
    for line, record in table.records.items():
        start = time(line, first)
        if record.get("behaviortype", "").upper() == "POINT":
            yield _Event(line, start, start)
        elif record[last].casefold() in _NOTHING:
            yield _Event(line, start, math.inf, "with no stop")
        else:
            yield _Event(line, start, time(line, last))


def _tabular(table: Table) -> Iterator[_Event]:
    time, status = table.times("time"), table.column("behaviortype", "status")
    details = ["behavior", *(name for name in table.header if name.startswith("modifier"))]
    begun, stopped = defaultdict[tuple[str, ...], list[int]](list), defaultdict[tuple[str, ...], float](float)
    times = {line: time(line, "time") for line in table.records}
    for line in sorted(times, key=times.__getitem__):
        record, now = table.records[line], times[line]
        state = record.get("observationid", ""), plain(record.get("subject", "")), plain(record["behavior"])
        match record[status].upper(), begun[state]:
            case "START", lines:
                lines.append(line)
            case "STOP", []:
                yield _Event(line, stopped[state], now, "with no start")
            case "STOP", lines:
                alike = (at for at in lines[-_MOST_AT_ONCE:] if all(table.records[at][d] == record[d] for d in details))
                first, stopped[state] = next(alike, lines[-1]), now
                lines.remove(first)
                yield _Event(first, times[first], now)
            case "POINT" | "", _:
                yield _Event(line, now, now)
            case _:
                raise PipelineError(f"{table.path}, row {line} is {record[status]!r}; write START, STOP or POINT")
    yield from (_Event(line, times[line], math.inf, "with no stop") for lines in begun.values() for line in lines)


def _sheets(source: Source, table: Table, title: str, events: list[_Event], warnings: list[str]) -> list[Sheet]:
    """Of one observation."""
    line, by_video = events[0].line, defaultdict[str, list[_Event]](list)
    for event in sorted(events, key=lambda event: event.start):
        by_video[_media_in(table, event.line)].append(event)
    first_player, *others = _PLAYER.split(table.records[line].get("source", ""))[1:] or [""]
    if any(others) or _above(table, "player2"):
        warnings.append("only the videos of player 1 get labels, since the file does not say how the others are timed")
    with_events = list(filter(None, by_video))
    listed = list(filter(None, first_player.split(";"))) or _above(table, "player1")
    if not (names := listed or with_events) or len(listed) == 1:
        return [Sheet([*with_events, *listed] or [title] * bool(title), _marks(table, events))]
    lengths = list(map(float, re.findall(r"\d+\.\d+", _setting(table, line, "mediadurations").partition("|")[0])))
    if len(lengths) != len(names):
        lengths = [timing.seconds if (timing := source.timing_of([name])) else math.inf for name in names]
    total = _seconds(table, line, "totallength")
    if total and _SLACK * len(names) < abs(total - sum(lengths)) < math.inf:
        warnings.append(f"the observation lasts {total:g} s, and its videos {sum(lengths):g} s; check the times")
    sheets, start = list[Sheet](), 0.0
    for index, (name, length) in enumerate(zip(names, lengths, strict=True)):
        fits = all(start - _SLACK <= event.start <= start + length + _SLACK for event in by_video[name])
        if index and not (fits and start < math.inf):
            warnings.append(f"left out {name_some(names[index:])}: an earlier video is missing, or of another length")
            break
        end, later = start + length if names[index + 1 :] else math.inf, set(names[index + 1 :]) - {name}
        inside = [
            event._replace(start=max(event.start - start, 0) if index else event.start, end=min(event.end, end) - start)
            for event in events
            if event.start < end and (event.end > start or event.start >= start or not index)
            if _media_in(table, event.line) not in later
        ]
        sheets.append(Sheet([name], _marks(table, inside)))
        start = end
    return sheets


def _marks(table: Table, events: list[_Event]) -> list[Mark]:
    marks = []
    for name in filter(_TIER.fullmatch, table.header):
        for line, start, end, problem in events:
            label = table.records[line][name]
            is_blank = name != "behavior" and label.casefold() in _NOTHING
            marks.append(Mark(start, end, "" if is_blank else label, table.header[name], problem))
    return marks


def _media_in(table: Table, line: int) -> str:
    column = table.column("mediafilename", "mediafilepath", "mediafile")
    return "" if not column or (name := table.records[line][column]).casefold() in _NOTHING else name


def _above(table: Table, name: str) -> list[str]:
    return [row[1] for row in table.above if row[1:] and plain_name(row[0]) == name]


def _setting(table: Table, line: int, name: str) -> str:
    """Of an observation: in a column, or in older files above the header."""
    return table.records[line].get(name) or next(iter(_above(table, name)), "")


def _seconds(table: Table, line: int, name: str) -> float:
    if (text := _setting(table, line, name)).casefold() in _NOTHING:
        return 0.0
    return parse_time(text, table.header.get(name, "time offset"), str(table.path), ".,")
