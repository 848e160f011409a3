"""Line and bar charts. Places are percentages of the plot, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from pipeline.pages.page import render

_TICKS = 5  # at most about this many steps, which a phone has room to label
_MOST_DOTS = 25
_WIDEST_BAR = 8  # percent
_MOST_PARTED_BARS = 100  # gaps between more would be thinner than a pixel


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    spread: Sequence[float] | None = None  # drawn above and below each point
    dashed: bool = False  # a reference line, without dots
    colour: int | None = None  # an index into the palette; by default, the series' position in the chart


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float] = ()  # by default, round numbers that span the data
    format: str = "{:,.10g}"  # "{:.0%}" for shares


def line_chart(series: Sequence[Series], *, x: Axis, y: Axis) -> Markup:
    """A figure for a page that extends `base.html`. It has a legend if there are several series."""
    lines = [(line, _finite_points(line)) for line in series]
    points = [point for _, line_points in lines for point in line_points]
    across = _Scale(x, [at for at, _, _ in points])
    up = _Scale(y, [value + side * spread for _, value, spread in points for side in (-1, 1)])
    return Markup(render("line_chart.html", lines=lines, across=across, up=up, most_dots=_MOST_DOTS))


def bar_chart(series: Sequence[Series], names: Sequence[str], *, ticks: Sequence[int], title: str) -> Markup:
    """Stacked counts. Each series has one for each of the bars' `names`, of which those at `ticks` are written."""
    tops = np.cumsum([part.y for part in series], axis=0)
    up = _Scale(Axis(title, round_ticks(0, max(tops.max(), 3))), [0])  # from 3, the ticks are whole numbers
    width = min(_WIDEST_BAR, (100 if len(names) > _MOST_PARTED_BARS else 85) / len(names))
    stacks = list(zip(series, tops.tolist(), strict=True))
    return Markup(render("bar_chart.html", stacks=stacks, names=names, ticks=ticks, up=up, width=width))


def round_ticks(low: float, high: float) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, from at most `low` to at least `high`."""
    if math.isclose(low, high):
        margin = abs(low) / 10 or 1
        low, high = low - margin, high + margin
    least = (high - low) / _TICKS
    power = 10 ** math.floor(math.log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
    return [index * step for index in range(first, last + 1)]


class _Scale:
    def __init__(self, axis: Axis, values: Sequence[float]) -> None:
        ticks = axis.ticks or round_ticks(min(values, default=0), max(values, default=1))
        self._low, self._high = min([*ticks, *values]), max([*ticks, *values])
        self.title = axis.title
        self.format = axis.format.format
        self.ticks = ticks

    def position(self, value: float) -> float:
        """From 0 to 100."""
        return 100 * (value - self._low) / (self._high - self._low) if self._high > self._low else 50


def _finite_points(line: Series) -> list[tuple[float, float, float]]:
    spreads = [0.0] * len(line.x) if line.spread is None else line.spread
    return [
        (x, y, spread if math.isfinite(spread) else 0.0)
        for x, y, spread in zip(line.x, line.y, spreads, strict=True)
        if math.isfinite(y)
    ]
