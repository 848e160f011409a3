"""BORIS's aggregated events, a row each, and its tabular events, in which a state has a START and a STOP.

An observation may play several videos in turn. Its times then run on across them, from its own time offset.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate

from pipeline.collection.times import parse_time
from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source, Table, plain_name

NAME = "BORIS"
_TIER = re.compile(r"behavior|subject|behavioralcategory|modifiers?\d*")
_NOTHING = {"", "na", "none", "not found", "live", "unpaired", "not defined", "no focal subject"}
_PLAYER = re.compile(r"\|?player #\d+: ?", re.IGNORECASE)
_SLACK = 1.0  # seconds, by which players disagree on a video's length
type _Event = tuple[int, float, float, str]  # its line, start, end and problem


def _is_header(names: Collection[str]) -> bool:
    is_tabular = "time" in names and ("status" in names or "behaviortype" in names)
    return "behavior" in names and (is_tabular or {"starts", "stops"} <= {*names} or {"start", "stop"} <= {*names})


def recognises(source: Source) -> bool:
    return source.has_table(_is_header)


def read(source: Source) -> Reading:
    reading = Reading([], usual=["behavior"])
    for table in source.tables(_is_header):
        tiers = {name: title for name, title in table.header.items() if _TIER.fullmatch(name)}
        reading.tiers += tiers.values()
        observations = defaultdict(list)
        for event in (_aggregated if table.column("stops", "stop") else _tabular)(table):
            record = table.records[event[0]]
            # Without that column, nothing says that two videos were played in turn.
            observations[record.get("observationid") or ("" if table.above else _media_in(table, event[0]))].append(
                event
            )
        for events in observations.values():
            offset = _number(table, events[0][0], "timeoffsets")
            marks = [
                Mark(start - offset, end - offset, "" if is_blank else label, title, problem)
                for line, start, end, problem in events
                for name, title in tiers.items()
                for label in [table.records[line][name]]
                for is_blank in [name != "behavior" and label.casefold() in _NOTHING]
            ]
            reading.sheets += _by_video(source, table, events, marks, reading.warnings)
    return reading


def _aggregated(table: Table) -> Iterator[_Event]:
    first, last = table.column("starts", "start"), table.column("stops", "stop")
    time = table.times(first, last)
    for line, record in table.records.items():
        start = time(line, first)
        if record.get("behaviortype", "").upper() == "POINT":
            yield line, start, start, ""
        elif record[last].casefold() in _NOTHING:
            yield line, start, math.inf, "with no stop"
        else:
            yield line, start, time(line, last), ""


def _tabular(table: Table) -> Iterator[_Event]:
    time, status = table.times("time"), table.column("behaviortype", "status")
    modifiers = [name for name in table.header if name.startswith("modifier")]
    begun, stopped = defaultdict[tuple[str, ...], list[int]](list), defaultdict[tuple[str, ...], float](float)
    times = {line: time(line, "time") for line in table.records}
    for line in sorted(times, key=times.__getitem__):
        record, now = table.records[line], times[line]
        lines = begun[state := tuple(record.get(name, "") for name in ("observationid", "subject", "behavior"))]
        match record[status].upper():
            case "START":
                lines.append(line)
            case "STOP" if lines:
                alike = (each for each in lines if all(table.records[each][m] == record[m] for m in modifiers))
                first, stopped[state] = next(alike, lines[-1]), now
                lines.remove(first)
                yield first, times[first], now, ""
            case "STOP":
                yield line, stopped[state], now, "with no start"
            case "POINT" | "":
                yield line, now, now, ""
            case _:
                raise Source(table.path).error(f"row {line} is {record[status]!r}; write START, STOP or POINT")
    yield from ((line, times[line], math.inf, "with no stop") for lines in begun.values() for line in lines)


def _by_video(
    source: Source, table: Table, events: list[_Event], marks: list[Mark], warnings: list[str]
) -> list[Sheet]:
    line = events[0][0]
    named = [(_media_in(table, line), start) for line, start, *_ in sorted(events, key=lambda event: event[1])]
    with_events = [name for name in dict.fromkeys(name for name, _ in named) if name]
    first_player, *others = _PLAYER.split(table.records[line].get("source", ""))[1:] or [""]
    listed = [row[1] for row in table.above if row[1:] and plain_name(row[0]) == "player1"]
    if any(others) or any(plain_name(row[0]) == "player2" for row in table.above if row):
        warnings.append("only the videos of player 1 get labels, since the file does not say how the others are timed")
    names = list(filter(None, first_player.split(";"))) or listed or with_events
    if len(names) < 2:
        return [Sheet([*with_events, *names] or list(filter(None, [_setting(table, line, "observationid")])), marks)]
    stated = re.findall(r"\d+\.\d+", _setting(table, line, "mediadurations").partition("|")[0])
    lengths = list(map(float, stated))
    if len(lengths) != len(names):
        lengths = [timing.seconds if (timing := source.timing_of([name])) else math.inf for name in names]
    starts = [0.0, *accumulate(lengths)]
    spans = {name: (start - _SLACK, end + _SLACK) for name, start, end in zip(names, starts, starts[1:], strict=False)}
    offset = _number(table, line, "timeoffsets")
    if misplaced := [
        name for name, time in named if name in spans and not spans[name][0] <= time - offset <= spans[name][1]
    ]:
        starts[max(names.index(misplaced[0]), 1) :] = [math.inf] * len(starts)
    elif (total := _number(table, line, "totallength")) and _SLACK * len(names) < abs(total - starts[-1]) < math.inf:
        warnings.append(
            f"the videos that are played from {names[0]} on do not add up to {total:g} s; check their times"
        )
    sheets = []
    for name, start, end in zip(names, starts, starts[1:], strict=False):
        if start == math.inf:
            warnings.append(
                f"{name} gets no labels, since a video that is played before it is missing or of another length"
            )
        else:
            inside = (m for m in marks if m.start < end and (m.end > start or m.start >= start))
            cut = (m._replace(start=max(m.start, start) if start else m.start, end=min(m.end, end)) for m in inside)
            sheets.append(Sheet([name], [mark.later(-start) for mark in cut]))
    return sheets


def _media_in(table: Table, line: int) -> str:
    name = table.records[line].get(table.column("mediafilename", "mediafilepath", "mediafile") or "?", "")
    return "" if name.casefold() in _NOTHING else name


def _setting(table: Table, line: int, name: str) -> str:
    """Of an observation: in a column, or in older files above the header."""
    above = (row[1] for row in table.above if row[1:] and plain_name(row[0]) == name)
    return table.records[line].get(name) or next(above, "")


def _number(table: Table, line: int, name: str) -> float:
    text = _setting(table, line, name)
    return (
        0.0
        if text.casefold() in _NOTHING
        else parse_time(text, table.header.get(name, "time offset"), str(table.path), ".,")
    )
