"""From a video's pictures and sound to the samples of its activity."""

from array import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.activity.changes import Change, ChangeFinder
from pipeline.activity.events import (
    COLUMNS,
    HEIGHT,
    IS_LOUD,
    RATE,
    SPEED,
    SWERVE,
    UNREST,
    WIDTH,
    Box,
    Timeline,
    runs_of,
)
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.picture import Picture

_MOST_LINES = 400  # pictures are halved until they have no more, which costs little and averages out noise
_CLEAR, _CLEAR_IF_SMALL, _SMALL = 15, 30, 0.002  # levels above the threshold, and a share of the frame
_PATH_SAMPLES, _LEAST_TRAVEL, _WOBBLE = 5, 0.01, 0.02
_BAND_EDGES = (60, 250, 700, 2000, 5000)  # Hz
_LOUDER, _QUIETEST = 12.0, 1e-6  # decibels above the usual level, and the power below which all is silence
_USUAL_OVER = 30 * RATE  # samples


class ActivityFinder(PictureConsumer, SoundConsumer):
    """It keeps a few numbers for each sample, and emits them when it is closed."""

    rate = RATE

    def __init__(
        self, emit: Callable[[np.ndarray, np.ndarray], None], sensitivity: float, ignored: Sequence[Box], *, sound: bool
    ) -> None:
        self._emit, self._sensitivity, self._ignored, self._listens = emit, sensitivity, ignored, sound
        self._finder, self._last = ChangeFinder(sensitivity, ignored), (0.0, (0, 0))
        self._seen, self._heard = array("d"), array("d")
        self._samples = np.zeros(0, np.float32)

    def see(self, time: float, picture: Picture) -> None:
        lines = min(picture.frame.width, picture.frame.height)
        while lines > _MOST_LINES:
            lines //= 2
        grey = picture.grey(lines)
        if grey.shape != self._last[1] or time - self._last[0] > 1:  # what comes now may be another scene
            self._note(self._finder.finish())
            self._finder = ChangeFinder(self._sensitivity, self._ignored)
        self._last = time, grey.shape
        self._note(self._finder.add(time, grey))

    def hear(self, time: float, samples: np.ndarray) -> None:
        size, start = self.sample_rate // RATE, time - len(self._samples) / self.sample_rate
        held = np.concatenate([self._samples, samples if self._listens else samples[:0]])
        frames, self._samples = held[: (whole := len(held) // size * size)].reshape(-1, size), held[whole:]
        frames = frames[:, :2048]  # a power of two
        power = np.abs(np.fft.rfft(frames * np.hanning(2048).astype(np.float32))) ** 2 * (16 / 3 / 2048**2)
        bands = np.add.reduceat(power, np.array(_BAND_EDGES) * 2048 // self.sample_rate, axis=1)
        times = start + np.arange(len(frames)) * size / self.sample_rate
        self._heard.extend(np.column_stack([times, 10 * np.log10(np.maximum(bands, _QUIETEST))]).ravel())

    def close(self) -> None:
        timeline = self.timeline()
        self._emit(timeline.times, timeline.samples.astype(np.float16))

    def timeline(self) -> Timeline:
        """Of all that it has been given. A sample without a picture has a speed of NaN."""
        self._note(self._finder.finish())
        seen, heard = np.reshape(self._seen, (-1, len(Change._fields) + 3)), np.reshape(self._heard, (-1, 6))
        ticks = [np.rint(rows[:, 0] * RATE).astype(int) for rows in (seen, heard)]
        every = np.union1d(*ticks)
        samples = np.zeros((len(every), COLUMNS))
        samples[:, SPEED] = np.nan
        samples[rows := np.searchsorted(every, ticks[0]), :UNREST] = _movements(seen, self._sensitivity)
        samples[rows, UNREST] = seen[:, -1]
        samples[np.searchsorted(every, ticks[1]), IS_LOUD] = _stands_out(heard[:, 1:], self._sensitivity)
        return Timeline(every / RATE, samples)

    def _note(self, changes: Iterable[Change]) -> None:
        for time, box, peak, unrest in changes:
            self._seen.extend((time, *box, peak, unrest))


def _movements(seen: np.ndarray, sensitivity: float) -> np.ndarray:
    """Each sample's box, speed and swerve, or zeros. A faint change counts only if it travels along a steady path."""
    times, boxes, peaks = seen[:, 0], seen[:, 1:5], seen[:, 5]
    areas, centres = boxes[:, WIDTH] * boxes[:, HEIGHT], boxes[:, :2] + boxes[:, 2:] / 2
    is_active = peaks >= np.where(areas < _SMALL, _CLEAR_IF_SMALL, _CLEAR) / sensitivity
    centres[areas == 0] = np.nan
    steps = np.diff(centres, axis=0, prepend=centres[:1])
    speeds, swerves = (np.hypot(*change.T) for change in (steps, np.diff(steps, axis=0, prepend=steps[:1])))
    if len(seen) >= _PATH_SAMPLES:
        path = sliding_window_view(np.arange(len(seen)), _PATH_SAMPLES)
        travel = np.hypot(*(centres[path[:, -1]] - centres[path[:, 0]]).T)
        is_steady = swerves[path[:, 2:]].max(axis=1) < np.minimum(_WOBBLE + travel / 8, travel / 3)
        is_active[path[is_steady & (travel > _LEAST_TRAVEL + boxes[path, 2:].max(axis=(1, 2)) / 2)]] = True
    for run in list(runs_of(times, is_active)):
        if len(run) < 2 or (areas[run].min() == 1 and len(run) < RATE < len(seen)):  # a flash, or a change of light
            is_active[run] = False
    movements = np.zeros((len(seen), UNREST))
    movements[:, :4], movements[:, SPEED], movements[:, SWERVE] = boxes, RATE * speeds, RATE * swerves
    return np.nan_to_num(movements) * is_active[:, None]


def _stands_out(levels: np.ndarray, sensitivity: float) -> np.ndarray:
    """Whether any band is far louder than it mostly is around that time."""
    is_loud = np.zeros(len(levels), bool)
    for start in range(0, len(levels), step := _USUAL_OVER // 3):
        usual = np.quantile(levels[max(0, start - step) : start + 2 * step], 0.6, axis=0)
        is_loud[start : start + step] = (levels[start : start + step] > usual + _LOUDER / sensitivity).any(axis=1)
    return is_loud
