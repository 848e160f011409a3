"""A video's spans as lanes: one for each of its main classes, with a bar wherever that class is predicted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.formats.predictions import Prediction

MOST_TIMELINES = 100
_MOST_LANES = 5  # and one for all other classes
# Beyond these, neighbouring spans share a bar.
_MOST_BARS_PER_LANE = 500
_MOST_BARS_PER_PAGE = 90_000
_LOWEST_BAR = 0.08  # a threshold for recall can give a class at a confidence too low to see


@dataclass(frozen=True)
class Lane:
    name: str | None  # None stands for all other classes
    share: float  # of the video's length
    bars: list[tuple[float, float, float]]  # start and end as shares of the length, and confidence


@dataclass(frozen=True)
class Timeline:
    clip: Clip
    span: Span
    lanes: list[Lane]
    spans: list[Prediction]


def timelines_of(spans: Sequence[Sequence[Prediction]]) -> list[Timeline]:
    """Of the first videos, given the spans of each. A video that was judged whole has none."""
    shown = list(islice((video_spans for video_spans in spans if len(video_spans) > 1), MOST_TIMELINES))
    most_bars = min(_MOST_BARS_PER_LANE, _MOST_BARS_PER_PAGE // (len(shown) * (_MOST_LANES + 1) or 1))
    return [timeline_of(answers, most_bars) for answers in shown]


def timeline_of(answers: Sequence[Prediction], most_bars: int = _MOST_BARS_PER_LANE) -> Timeline:
    """`answers` are in order, and cover the clip."""
    spans = [answer.clip.span for answer in answers if answer.clip.span]
    whole, seconds = Span(spans[0].start, spans[-1].end), Counter[str]()
    edges = (np.array([*(start for start, _ in spans), whole.end]) - whole.start) / (whole.end - whole.start)
    for answer, span in zip(answers, spans, strict=True):
        seconds.update(dict.fromkeys(answer.classes, span.end - span.start))
    members: dict[str | None, set[str]] = {name: {name} for name, _ in seconds.most_common(_MOST_LANES)}
    if others := seconds.keys() - members.keys():
        members[None] = others
    lanes = [_lane(name, classes, answers, edges, most_bars) for name, classes in members.items()]
    return Timeline(answers[0].clip, whole, lanes, list(answers))


def _confidence_in(classes: set[str], answer: Prediction) -> float:
    confidences = zip(answer.classes, answer.confidences or repeat(answer.confidence), strict=False)
    return max((max(value, _LOWEST_BAR) for name, value in confidences if name in classes), default=0)


def _lane(
    name: str | None, classes: set[str], answers: Sequence[Prediction], edges: np.ndarray, most_bars: int
) -> Lane:
    heights = np.array([_confidence_in(classes, answer) for answer in answers])
    firsts = np.linspace(0, len(answers), min(len(answers), most_bars), endpoint=False).astype(int)
    # The highest of the spans that share a bar, so that a brief event in a long video still shows.
    bars = zip(edges[firsts], [*edges[firsts[1:]], 1], np.maximum.reduceat(heights, firsts), strict=True)
    return Lane(name, np.diff(edges)[heights > 0].sum(), [bar for bar in bars if bar[2] > 0])
