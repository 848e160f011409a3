"""Charts of events by day and by hour."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np
from markupsafe import Markup

from pipeline.formats.predictions import Prediction
from pipeline.pages.charts import Series, bar_chart
from pipeline.pages.page import render

_MOST_CLASSES = 7  # and one colour for all others
_GREY = 9
_MOST_BARS = 450  # beyond these, days share a bar
_MOST_DATES = 3  # under the bars, which a phone has room for


def days_section(events: Sequence[Prediction]) -> Markup:
    """A section with the id `days`, for a page that extends `base.html`. It is empty if no event has a time."""
    timed = [(event.time, event.predicted) for event in events if event.time]
    if not timed:
        return Markup()
    days = [time.date() for time, _ in timed]
    first, last = min(days), max(days)
    day_count = (last - first).days + 1
    step = 1 if day_count <= _MOST_BARS else 7 * math.ceil(day_count / (7 * _MOST_BARS))
    dates = [str(first + timedelta(days=day)) for day in range(0, day_count, step)]
    by_day = bar_chart(
        _series(timed, [(day - first).days // step for day in days], len(dates)),
        dates,
        ticks=sorted({round(at) for at in np.linspace(0, len(dates) - 1, _MOST_DATES).tolist()}),
        title="Events by day" if step == 1 else f"Events in each {step} days",
    )
    hours = [f"{hour:02}:00" for hour in range(24)]
    by_hour = bar_chart(
        _series(timed, [time.hour for time, _ in timed], 24), hours, ticks=range(0, 24, 6), title="Events by hour"
    )
    counts = {"timed": len(timed), "untimed": len(events) - len(timed)}
    counts["universal"] = sum(time.utcoffset() == timedelta() for time, _ in timed)
    return Markup(render("days.html", by_day=by_day, by_hour=by_hour, first=first, last=last, **counts))


def _series(timed: Sequence[tuple[datetime, str]], bars: Sequence[int], bar_count: int) -> list[Series]:
    """The commonest class first. `bars` has the one that each event falls in."""
    main = [name for name, _ in Counter(name for _, name in timed).most_common(_MOST_CLASSES)]
    counts = np.zeros((len(main) + 1, bar_count), int)
    np.add.at(counts, ([main.index(name) if name in main else -1 for _, name in timed], bars), 1)
    series = [Series(name, range(bar_count), row) for name, row in zip(main, counts[:-1].tolist(), strict=True)]
    rest = Series("other classes", range(bar_count), counts[-1].tolist(), colour=_GREY)
    return [*series, rest] if any(rest.y) else series
