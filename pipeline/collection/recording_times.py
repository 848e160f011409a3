"""When a recording began, by its name or its metadata. The file system's times tell only when it was copied.

A time is kept as the camera's clock gave it. It is never converted, so no result depends on this machine's zone.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import Path

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>0[1-9]|1[0-2])", r"(?P<day>[0-3]\d)"
# With the year last, only dots tell the order: 05-01-2026 is in May for some and in January for others.
_DATES = rf"(?<!\d){_YEAR}[-_./ 年]?{_MONTH}[-_./ 月]?{_DAY}", rf"(?<!\d){_DAY}\.{_MONTH}\.{_YEAR}"
_HALF = r"(?:\s?(?P<half>[ap]m)(?![a-z]))?"
_TO_THE_SECOND = (
    r"(?P<hour>\d\d|\d(?=[.:]))(?P<gap>[-_.:h时時]?)(?P<minute>\d\d)(?:(?P=gap)|[m分])(?P<second>\d\d)"
    rf"(?:\.\d+|\d{{3}})?(?!\d){_HALF}"
)
_TO_THE_MINUTE = r"(?P<hour>\d\d)[-.:h](?P<minute>\d\d)(?![-.:]?\d)" + _HALF  # four bare digits are a counter
_ZONE = r"(?P<zone>z(?![a-z])|\+[01]\d:?[0-5]\d(?!\d)|-[01]\d:[0-5]\d)?"  # so is -0100
_DATES_WITH_TIMES = [
    re.compile(rf"{day}(?:[-_.,t日 ]{{0,3}}| [a-zà]{{1,2}} ){clock}{_ZONE}", re.IGNORECASE)
    for clock in (_TO_THE_SECOND, _TO_THE_MINUTE)
    for day in _DATES
]
_TIME_ALONE = re.compile(rf"(?<![a-z\d]){_TO_THE_SECOND}", re.IGNORECASE)
# Counters and network addresses, which look like times
_COUNTED = re.compile(
    r"(?:img|imag|dsc[a-z]?|mov|mvi|pict|clip|file|vid|video)[-_ ]?\d+|\D*00(?!0000)\d{4}"
    r"|.*\d(?:\.\d{1,3}){2}\.\d\d?(?!\d).*",
    re.IGNORECASE,
)
_EXPORTED = re.compile(r"_(\d\d)-(\d\d)-(\d\d\.\d{3})_\d\d-\d\d-\d\d\.\d{3}(?:~\w+)?$")  # a clip's span in its video
_DATE_FOLDER_DEPTH = 5  # a recorder may put a channel, a format and an hour below the day
_LAST_UNSET_YEAR, _UNSET_MONTHS = 1980, {(2000, 1), (2001, 1)}  # where clocks start that nobody has set


def recording_start(path: Path, stated: Sequence[str] = ()) -> datetime | None:
    """`stated` are the times in its metadata, best first.

    The name comes first: it is in local time, survives an export, and is the one that a user can put right.
    """
    stem, offset = path.stem, timedelta()
    while span := _EXPORTED.search(stem):
        offset += timedelta(hours=int(span[1]), minutes=int(span[2]), seconds=float(span[3]))
        stem = stem[: span.start()]
    if named := next(filter(_is_set, _times_in_name(stem, path.parent)), None):
        return named + offset
    # A time that is later than the day in the name is that of an export. Zones can account for one day.
    latest = max(filter(_is_set, _dates_in(stem)), default=None)
    times = filter(_is_set, map(datetime.fromisoformat, stated))
    return next((moment for moment in times if not latest or (moment.date() - latest).days <= 1), None)


def _times_in_name(stem: str, folder: Path) -> Iterator[datetime]:
    for match in (match for pattern in _DATES_WITH_TIMES for match in pattern.finditer(stem)):
        with suppress(ValueError):
            zone = match["zone"] or "Z" * stem.startswith("PXL_")  # a Pixel phone's names are in UTC
            yield datetime.fromisoformat(f"{_date_of(match)}T{_time_of(match)}{zone.upper()}")
    if (clock := _TIME_ALONE.search(stem)) and not _COUNTED.fullmatch(stem) and not _dates_in(stem):
        for day in _dates_in("/".join(folder.parts[-_DATE_FOLDER_DEPTH:]))[-1:]:
            with suppress(ValueError):
                yield datetime.combine(day, _time_of(clock))


def _dates_in(text: str) -> list[date]:
    dates = []
    for match in (match for pattern in _DATES for match in re.finditer(rf"{pattern}(?!\d)", text)):
        with suppress(ValueError):
            dates.append(_date_of(match))
    return dates


def _date_of(match: re.Match[str]) -> date:
    return date(int(match["year"]), int(match["month"]), int(match["day"]))


def _time_of(match: re.Match[str]) -> time:
    hour = int(match["hour"])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    return time(hour, int(match["minute"]), int(match.groupdict().get("second", 0)))


def _is_set(day: date) -> bool:
    return _LAST_UNSET_YEAR < day.year < 2100 and (day.year, day.month) not in _UNSET_MONTHS
