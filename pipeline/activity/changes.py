"""Finding what departs from a camera's background, in stretches of a few seconds so that memory stays flat.

A pixel has changed if it is unlike the backgrounds of its own stretch, the one before and the one after. So a lasting
change, such as a lamp, a switch to infrared or a knock to the camera, is none.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from pipeline.activity.background import BREEZE, Background, beyond_a_breeze, evenly_lit, restless_share, usual_unrest
from pipeline.activity.events import NO_BOX, RATE, WHOLE_FRAME, Box

_STRETCH = 8 * RATE  # pictures
_STRETCHES_OF_UNREST = 7
_BRIEF = 4  # stretches. If nothing else happens in so few, what moves all the time may well be a visitor.
_LEAST_CHANGE, _TIMES_UNREST = 10.0, 1.5  # in levels of 128
_COARSE_SIZE, _COARSE_CHANGE = (48, 36), 5
_MOVING = 0.2  # the share of the coarse picture that changes when the camera moves, or a subject fills the frame
_SCATTERED = 0.45  # likewise, of changes that are everywhere and so are no subject
_JOIN = 1 / 24  # of the short side: changes this near each other are one thing
_FRINGE = 0.02
_COMPANION = 0.25  # of the strongest change, from which another is a part of the subject
_LONGEST_STILL = 300 * RATE  # pictures, after which something that has stopped is a part of the scene
_VISITOR_PEAK, _VISITOR_SAMPLES, _STILL_THERE = 30, RATE // 2, 1 / 3
_FULL = 255
type Window = tuple[slice, slice]  # rows and columns


class Change(NamedTuple):
    time: float
    box: Box
    peak: float  # levels above the threshold
    unrest: float = 0.0  # the share of the frame that is never still


@dataclass
class _Stretch:
    times: list[float]
    greys: list[np.ndarray]
    is_moving: list[bool]

    @cached_property
    def pictures(self) -> list[np.ndarray]:
        return list(map(evenly_lit, self.greys))

    @cached_property
    def background(self) -> Background | None:
        return None if np.mean(self.is_moving) > 0.5 else Background.of(self.pictures)


class _Visitor(NamedTuple):
    """Something that has come, which the later backgrounds will hold if it stands still."""

    scene: Background  # from before it came
    threshold: np.ndarray  # likewise, since its own fidgeting raises the later ones
    window: Window
    pixels: int = 0  # that it changed when it last moved
    moved_for: int = 0  # pictures
    still_for: int = 0

    def changed_in(self, picture: np.ndarray) -> np.ndarray:
        """Which pixels in and around its window are unlike the scene without it."""
        within, changed = _widened(self.window), np.zeros(picture.shape, bool)
        departure = Background(*(part[within] for part in self.scene)).departure(picture[within])
        changed[within] = departure > self.threshold[within]
        return changed


class ChangeFinder:
    """Gives each picture's change once the next stretch is known. Use one for each unbroken run of pictures."""

    def __init__(self, sensitivity: float, ignored: Sequence[Box]) -> None:
        self._sensitivity, self._ignored = sensitivity, ignored
        self._stretches = [_Stretch([], [], [])]  # those that are yet to be judged
        self._earlier: deque[Background] = deque(maxlen=_STRETCHES_OF_UNREST - 2)
        self._is_brief = True
        self._coarse: np.ndarray | None = None
        self._visitor: _Visitor | None = None

    def add(self, time: float, grey: np.ndarray) -> Iterator[Change]:
        if len(self._stretches[-1].times) == _STRETCH:
            self._is_brief &= len(self._stretches) < _BRIEF
            while len(self._stretches) > 1 and not self._is_brief:
                yield from self._judge(self._stretches.pop(0), self._stretches)
            self._stretches.append(_Stretch([], [], []))
        stretch = self._stretches[-1]
        stretch.times.append(time)
        stretch.greys.append(grey)
        stretch.is_moving.append(self._is_moving(grey))

    def finish(self) -> Iterator[Change]:
        (*stretches, last), self._stretches = self._stretches, [_Stretch([], [], [])]
        if stretches and len(last.times) < _STRETCH / 2:  # too short for a background of its own
            whole = stretches.pop()
            last = _Stretch(whole.times + last.times, whole.greys + last.greys, whole.is_moving + last.is_moving)
        stretches.append(last)
        changes = list(self._judge_all(stretches))
        if self._is_brief and sum(change.peak >= _VISITOR_PEAK for change in changes) < RATE:
            self._earlier.clear()
            self._visitor = None
            changes = list(self._judge_all(stretches, heeds_unrest=True))
        yield from changes

    def _judge_all(self, stretches: list[_Stretch], *, heeds_unrest: bool = False) -> Iterator[Change]:
        for index, stretch in enumerate(stretches):
            yield from self._judge(stretch, stretches[index + 1 :], heeds_unrest=heeds_unrest)

    def _is_moving(self, grey: np.ndarray) -> bool:
        sampled = cv2.resize(grey, [4 * side for side in _COARSE_SIZE])
        coarse = evenly_lit(cv2.resize(sampled, _COARSE_SIZE, interpolation=cv2.INTER_AREA))
        before, self._coarse = self._coarse, coarse
        if before is None:
            return False
        return bool(np.mean(self._heeded(cv2.absdiff(coarse, before)) > _COARSE_CHANGE) > _MOVING)

    def _judge(self, stretch: _Stretch, following: list[_Stretch], *, heeds_unrest: bool = False) -> Iterator[Change]:
        if not stretch.times or stretch.background is None:
            self._earlier.clear()
            self._visitor = None
            yield from (Change(time, WHOLE_FRAME, _FULL) for time in stretch.times)
            return
        later = [background for other in following if (background := other.background)]
        before = self._earlier[-1] if self._earlier else stretch.background
        around = [stretch.background, before, *later[:1]]
        unrest = usual_unrest([*self._earlier, stretch.background, *later])
        restless = restless_share(self._heeded(unrest.copy()))
        if heeds_unrest and (where := beyond_a_breeze(unrest)).any():  # what goes further than a plant is a visitor
            around, unrest[where] = [background.swaying(where) for background in around], BREEZE
        threshold, calmer = (
            cv2.convertScaleAbs(each, alpha=_TIMES_UNREST, beta=_LEAST_CHANGE / self._sensitivity)
            for each in (unrest, cv2.min(unrest, before.unrest))
        )
        can_stop = bool(self._earlier or later)  # a lone stretch knows no scene without its visitor
        for time, picture, is_moving in zip(stretch.times, stretch.pictures, stretch.is_moving, strict=True):
            excess = self._excess(picture, around, threshold)
            window = None if excess is None else _subject_in(excess)
            if is_moving and (window is None or _share(window, picture) > 0.5):
                self._visitor = None
                yield Change(time, WHOLE_FRAME, _FULL)
                continue
            peak = 0 if excess is None or window is None else int(excess[window].max())
            clear = window if peak >= _VISITOR_PEAK else None
            if can_stop and (still := self._with_visitor(clear, picture, calmer, before)) is not clear:
                window, peak = still, _FULL
            yield Change(time, NO_BOX if window is None else _box_of(window, picture), peak, restless)
        self._earlier.append(stretch.background)

    def _excess(self, picture: np.ndarray, around: Sequence[Background], threshold: np.ndarray) -> np.ndarray | None:
        """By how much each pixel exceeds the threshold against every background, or None if none does."""
        excess = None
        for background in around:
            against = cv2.subtract(background.departure(picture), threshold)
            excess = self._heeded(against) if excess is None else cv2.min(excess, against)
            if not cv2.hasNonZero(excess):
                return None
        return excess

    def _with_visitor(
        self, window: Window | None, picture: np.ndarray, threshold: np.ndarray, scene: Background
    ) -> Window | None:
        """The subject's window, or else that of one which has stopped and is still there."""
        visitor = self._visitor
        if (
            visitor
            and visitor.moved_for >= _VISITOR_SAMPLES
            and visitor.still_for < _LONGEST_STILL
            and (window is None or _is_part(window, visitor.window))
            and np.count_nonzero(changed := visitor.changed_in(picture)) > _STILL_THERE * visitor.pixels
        ):
            still_for = 0 if window else visitor.still_for + 1
            self._visitor = visitor._replace(window=_centred(visitor.window, changed), still_for=still_for)
            return self._visitor.window
        self._visitor = None
        if window:
            moved = (visitor or _Visitor(scene, threshold, window))._replace(window=window, still_for=0)
            pixels = int(np.count_nonzero(moved.changed_in(picture)))
            self._visitor = moved._replace(pixels=pixels, moved_for=moved.moved_for + 1)
        return window

    def _heeded(self, values: np.ndarray) -> np.ndarray:
        height, width = values.shape
        for box in self._ignored:
            rows = slice(int(box.top * height), int(np.ceil((box.top + box.height) * height)))
            values[rows, int(box.left * width) : int(np.ceil((box.left + box.width) * width))] = 0
        return values


def _subject_in(excess: np.ndarray) -> Window | None:
    """The window around the strongest change and its companions."""
    cell = max(1, round(_JOIN * min(excess.shape) / 3))
    height, width = (side // cell for side in excess.shape)
    sums = cv2.resize(
        excess[: height * cell, : width * cell].astype(np.float32), (width, height), interpolation=cv2.INTER_AREA
    )
    if not sums.any() or np.mean(sums > 0) > _SCATTERED:
        return None
    labels = cv2.connectedComponents(cv2.dilate((sums > 0).astype(np.uint8), np.ones((3, 3), np.uint8)))[1].astype(int)
    strengths = np.bincount(labels.ravel(), sums.ravel())
    chosen = (strengths >= _COMPANION * strengths.max())[labels] & (sums > 0)
    left, top, across, down = (cell * value for value in cv2.boundingRect(chosen.astype(np.uint8)))
    part = excess[top : top + down, left : left + across]
    rows, columns = (_bulk(cv2.reduce(part, axis, cv2.REDUCE_SUM, dtype=cv2.CV_32S).ravel()) for axis in (1, 0))
    return slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)


def _bulk(weights: np.ndarray) -> slice:
    """Where all but the fringes of the weight lie."""
    totals = weights.cumsum()
    first, last = np.searchsorted(totals, [_FRINGE * totals[-1], (1 - _FRINGE) * totals[-1]])
    return slice(int(first), int(last) + 1)


def _widened(window: Window) -> Window:
    rows, columns = (
        slice(max(0, side.start - (more := (side.stop - side.start) // 2)), side.stop + more) for side in window
    )
    return rows, columns


def _centred(window: Window, changed: np.ndarray) -> Window:
    """Of the same size, around what has changed."""

    def moved(side: slice, places: np.ndarray, limit: int) -> slice:
        size = side.stop - side.start
        return slice(start := min(max(0, round(places.mean() - size / 2)), limit - size), start + size)

    rows, columns = map(moved, window, changed.nonzero(), changed.shape, strict=True)
    return rows, columns


def _is_part(window: Window, whole: Window) -> bool:
    """Whether it is much smaller, and in or beside it."""
    is_near = all(b.start <= a.start and a.stop <= b.stop for a, b in zip(window, _widened(whole), strict=True))
    area, whole_area = (math.prod(side.stop - side.start for side in each) for each in (window, whole))
    return is_near and area < whole_area / 2


def _share(window: Window, picture: np.ndarray) -> float:
    return picture[window].size / picture.size


def _box_of(window: Window, picture: np.ndarray) -> Box:
    (rows, columns), (height, width) = window, picture.shape
    return Box(
        columns.start / width,
        rows.start / height,
        (columns.stop - columns.start) / width,
        (rows.stop - rows.start) / height,
    )
