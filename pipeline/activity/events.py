"""A video's activity, as samples at a steady rate; the events that they make; and how a crop follows each."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.errors import SHORTEST_WINDOW

RATE = 6  # samples a second, so that half a second has three
COLUMNS = 8  # of a sample. Speeds are in frames a second, and UNREST is the share of the frame that is never still.
LEFT, TOP, WIDTH, HEIGHT, SPEED, SWERVE, UNREST, IS_LOUD = range(COLUMNS)
_LONGEST_PAUSE = 1.5  # seconds, within an event
_FILLING = 0.5  # the share of the frame from which a subject needs no crop
_MOSTLY, _SMALL_SUBJECT, _STRAY = 0.5, 0.05, 1 / 9
_RESTLESS = 0.03  # of the frame. From here, what never stops may be a band or a speaker, and no plant.
_SMALLEST_CROP, _CROP_MARGIN, _WIDEST_CROP = 1 / 8, 1.1, 4 / 3
_CLOSEST, _CLOSE_MARGIN = 1 / 32, 1.4


class Box(NamedTuple):
    """In shares of the frame as it is shown."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, boxes: np.ndarray) -> Box:
        (left, top), (right, bottom) = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:4]).max(axis=0)
        return cls(*np.array([left, top, right - left, bottom - top], float).clip(0, 1).round(4).tolist())

    @classmethod
    def centred(cls, x: float, y: float, width: float, height: float) -> Box:
        """As near there as the frame allows."""
        width, height = min(width, 1), min(height, 1)
        return cls(min(max(x - width / 2, 0), 1 - width), min(max(y - height / 2, 0), 1 - height), width, height)


NO_BOX, WHOLE_FRAME = Box(0, 0, 0, 0), Box(0, 0, 1, 1)


class State(NamedTuple):
    """What happens in a clip. Each needs a picture."""

    is_empty: bool
    is_seen: bool
    is_heard: bool


class Declines(NamedTuple):
    """The clips to which a model gives no class, since none of its classes is of such clips."""

    empty: bool = False
    only_heard: bool = False

    def among(self, states: np.ndarray) -> np.ndarray:
        """For each row, which begins with a `State`."""
        is_empty, is_seen, is_heard = states[:, : len(State._fields)].T > 0
        return (is_empty & self.empty) | (is_heard & ~is_seen & self.only_heard)


NO_DECLINES = Declines()


@dataclass(frozen=True, eq=False)
class Event:
    start: float
    end: float
    times: np.ndarray  # of the samples in which something is seen
    boxes: np.ndarray  # (samples, 4)

    @property
    def box(self) -> Box | None:
        """All that it passes through, or None if it is only heard."""
        return Box.around(self._subject[1] if self.has_subject else self.boxes) if len(self.boxes) else None

    @property
    def has_subject(self) -> bool:
        """Whether it is mostly in a small part of the frame."""
        return bool(np.sum(self._areas < _FILLING) > _MOSTLY * len(self.times))

    @property
    def subject_span(self) -> tuple[float, float]:
        """From when to when its subject is seen."""
        return float(self._subject[0][0]), float(self._subject[0][-1]) + 0.5 / RATE

    @property
    def clearest(self) -> tuple[float, Box | None]:
        """The time at which to show it, and its box then."""
        if not self.has_subject:
            return (self.start + self.end) / 2, None
        times, boxes = self._subject
        typical = np.argsort(boxes[:, WIDTH] * boxes[:, HEIGHT], kind="stable")[3 * len(boxes) // 4]
        return float(times[typical]), Box.around(boxes[[typical]])

    def crop_at(self, time: float, aspect: float) -> Box:
        """Of one size throughout, in a frame `aspect` times as wide as high. It moves only if the subject leaves it."""
        times, centres, size = self._path
        width = max(size[0], size[1] / aspect / _WIDEST_CROP, _SMALLEST_CROP * min(1, 1 / aspect))
        height = max(size[1], width * aspect / _WIDEST_CROP, _SMALLEST_CROP * min(1, aspect))
        x, y = (float(np.interp(time, times, column)) for column in centres.T)
        return Box.centred(x, y, width, height)

    def close_up_at(self, time: float, aspect: float) -> Box:
        """A square that the subject fills at that moment, so that near and far ones look alike."""
        times, boxes = self._subject
        left, top, width, height = (float(np.interp(time, times, column)) for column in boxes.T)
        side = max(_CLOSE_MARGIN * max(width * aspect, height), _CLOSEST * min(1, aspect))
        return Box.centred(left + width / 2, top + height / 2, side / aspect, side)

    @cached_property
    def _subject(self) -> tuple[np.ndarray, np.ndarray]:
        """The times and boxes of the samples that show it. A far smaller change is rather a leaf that stirred."""
        is_small = self._areas < _FILLING
        is_shown = is_small & (self._areas > _STRAY * np.quantile(self._areas[is_small], 0.6))
        return self.times[is_shown], self.boxes[is_shown]

    @property
    def _areas(self) -> np.ndarray:
        return self.boxes[:, WIDTH] * self.boxes[:, HEIGHT]

    @cached_property
    def _path(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Times, the crop's centres then, and its size."""
        times, boxes = self._subject
        size = _CROP_MARGIN * np.quantile(boxes[:, 2:], 0.75, axis=0)
        low, high = np.quantile(boxes[:, :2], 0.1, axis=0), np.quantile(boxes[:, :2] + boxes[:, 2:], 0.9, axis=0)
        if np.all(high - low <= 1.3 * size):  # a crop that trembled would show motion that is not there
            return times[:1], (low + high)[None] / 2, high - low
        centres = np.pad(boxes[:, :2] + boxes[:, 2:] / 2, ((2, 2), (0, 0)), "edge")
        return times, np.median(sliding_window_view(centres, 5, axis=0), axis=2), size


@dataclass(frozen=True, eq=False)
class Timeline:
    """One video's samples."""

    times: np.ndarray
    samples: np.ndarray

    @cached_property
    def events(self) -> list[Event]:
        is_seen, events = self.samples[:, WIDTH] > 0, []
        for run in runs_of(self.times, is_seen | (self.samples[:, IS_LOUD] > 0)):
            start, end, seen = float(self.times[run[0]]), float(self.times[run[-1]]) + 1 / RATE, run[is_seen[run]]
            start = math.floor(1000 * start) / 1000  # rounded up, it would leave out the first sample
            events.append(Event(start, round(end, 3), self.times[seen], self.samples[seen, :4].astype(float)))
        return events

    def within(self, start: float, end: float) -> list[Event]:
        """The events that reach into a span."""
        first = bisect_right(self.events, start, key=lambda event: event.end)
        return self.events[first : bisect_left(self.events, end, key=lambda event: event.start)]

    def box_within(self, start: float, end: float) -> Box | None:
        """All that a span's events pass through, or None if nothing is seen in it."""
        boxes = [event.box for event in self.within(start, end) if event.box]
        return Box.around(np.array(boxes)) if boxes else None

    def spans_within(self, start: float, end: float) -> list[tuple[float, float]]:
        """Those events' times, none too short for a manifest. The pauses between events leave room for that."""
        lasts = [min(max(event.end, event.start + SHORTEST_WINDOW), end) for event in self.within(start, end)]
        firsts = (
            min(event.start, last - SHORTEST_WINDOW) for event, last in zip(self.within(start, end), lasts, strict=True)
        )
        return [(round(max(first, start), 3), round(last, 3)) for first, last in zip(firsts, lasts, strict=True)]

    def state(self, start: float, end: float) -> State:
        return state_of(self.samples[slice(*np.searchsorted(self.times, np.array([start, end], np.float32)))])

    @property
    def busy_spans(self) -> list[tuple[float, float]]:
        """The events, and the stretches in which too much keeps moving to call them empty. They may overlap."""
        runs = runs_of(self.times, self.samples[:, UNREST] > _RESTLESS)
        restless = [(float(self.times[run[0]]), float(self.times[run[-1]]) + 1 / RATE) for run in runs]
        return [(event.start, event.end) for event in self.events] + restless

    @property
    def is_mostly_moving(self) -> bool:
        return bool(len(self.times) and np.mean(self.samples[:, WIDTH] * self.samples[:, HEIGHT] > _FILLING) > _MOSTLY)

    @property
    def is_mostly_still(self) -> bool:
        """Whether it has a picture, in which mostly nothing is seen."""
        has_picture = np.isfinite(self.samples[:, SPEED])
        return bool(has_picture.any() and np.mean(self.samples[has_picture, WIDTH] > 0) < _MOSTLY)

    @property
    def is_of_a_fixed_camera(self) -> bool:
        """Whether what it shows happens in a small part of its picture, or of its time."""
        areas = self.samples[:, WIDTH].astype(float) * self.samples[:, HEIGHT]
        return self.is_mostly_still or bool(areas.any() and np.median(areas[areas > 0]) < _SMALL_SUBJECT)

    @property
    def has_separate_events(self) -> bool:
        """Whether its events are worth judging one by one. A visitor that stays long must not hide a brief one."""
        return self.is_mostly_still or (len(self.events) > 1 and self.is_of_a_fixed_camera)


def state_of(samples: np.ndarray) -> State:
    if not np.isfinite(samples[:, SPEED]).any():
        return State(False, False, False)
    is_seen = np.count_nonzero(samples[:, WIDTH]) > 1  # one sample may be the edge of a neighbouring event
    is_heard = samples[:, IS_LOUD].any()
    return State(not (is_seen or is_heard), bool(is_seen), bool(is_heard))


def runs_of(times: np.ndarray, is_active: np.ndarray) -> Iterator[np.ndarray]:
    """The indices of the active samples, divided at each longer pause."""
    active = np.flatnonzero(is_active)
    return filter(len, np.split(active, np.flatnonzero(np.diff(times[active]) > _LONGEST_PAUSE + 0.5 / RATE) + 1))
