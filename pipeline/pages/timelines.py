"""A video's windows as lanes: one for each of its main classes, with a bar wherever that class is predicted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Clip, Span
from pipeline.formats.predictions import Answer, Predictions

_MOST_VIDEOS = 100
_MOST_LANES = 5  # and one for all other classes
# Beyond these, neighbouring windows share a bar.
_MOST_BARS_PER_LANE = 500
_MOST_BARS_PER_PAGE = 90_000


class Stretch(NamedTuple):
    start: float
    end: float
    answer: str  # the class, or why there is none


@dataclass(frozen=True)
class Lane:
    name: str | None  # None stands for all other classes
    share: float  # of the video's length
    bars: list[tuple[float, float, float]]  # start and end as shares of the length, and confidence


@dataclass(frozen=True)
class Timeline:
    clip: Clip
    seconds: float
    lanes: list[Lane]
    spans: list[Stretch]  # neighbouring windows of one class, joined


def timelines_of(predictions: Predictions) -> list[Timeline]:
    """Of the first videos. Predictions of whole videos have none."""
    windows = (answer for answer in predictions if answer.clip.span)
    shown = [list(own) for _, own in islice(groupby(windows, key=lambda answer: answer.clip.name), _MOST_VIDEOS)]
    most_bars = min(_MOST_BARS_PER_LANE, _MOST_BARS_PER_PAGE // (len(shown) * (_MOST_LANES + 1) or 1))
    return [_timeline(answers, most_bars) for answers in shown]


def _timeline(answers: Sequence[Answer], most_bars: int) -> Timeline:
    windows = [answer.clip.span for answer in answers if answer.clip.span]
    seconds = windows[-1][1]
    edges = np.array([*(start for start, _ in windows), seconds]) / seconds
    tally = Counter(answer.predicted for answer in answers if answer.predicted)
    members: dict[str | None, set[str]] = {name: {name} for name, _ in tally.most_common(_MOST_LANES)}
    if others := tally.keys() - members.keys():
        members[None] = others
    lanes = [_lane(name, classes, answers, edges, most_bars) for name, classes in members.items()]
    return Timeline(answers[0].clip, seconds, lanes, _spans(answers, windows))


def _lane(name: str | None, classes: set[str], answers: Sequence[Answer], edges: np.ndarray, most_bars: int) -> Lane:
    heights = np.array([answer.confidence if answer.predicted in classes else 0 for answer in answers])
    firsts = np.linspace(0, len(answers), min(len(answers), most_bars), endpoint=False).astype(int)
    # The highest of the windows that share a bar, so that a brief event in a long video still shows.
    bars = zip(edges[firsts], [*edges[firsts[1:]], 1], np.maximum.reduceat(heights, firsts), strict=True)
    return Lane(name, np.diff(edges)[heights > 0].sum(), [bar for bar in bars if bar[2] > 0])


def _spans(answers: Sequence[Answer], windows: Sequence[Span]) -> list[Stretch]:
    said = [answer.predicted or answer.note for answer in answers]
    runs = (list(run) for _, run in groupby(range(len(answers)), key=said.__getitem__))
    return [Stretch(windows[run[0]][0], windows[run[-1]][1], said[run[0]]) for run in runs]
