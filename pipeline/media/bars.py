"""Black bars: lines that are black from end to end, and stop at a straight edge. A dark scene has no such edge."""

import numpy as np

from pipeline.media.picture import Picture

_CHECK_SECONDS = 0.99
_WAIT_SECONDS = 10  # once something has shown in a bar, such as a subtitle, so that the crop does not flicker
_SAMPLES = 48  # per line, at least
_BLACK = 0.06  # of the frame's range of levels
_FAINTEST = 8  # grey levels
_LIT_EDGE = 0.6  # the share of an edge that must stand out from its bar
_SLACK = 0.02  # of a side: an edge may be this blurred, and smaller changes are ignored
_SMALLEST_PICTURE = 0.25  # of the frame, or of its own long side; less is an object or a line on a black ground


class BarCropper:
    """Follows one video's bars. Each consumer has its own, so that what it sees does not depend on the others."""

    def __init__(self) -> None:
        self._shape: tuple[int, ...] = ()
        self._bars = np.zeros((2, 2), int)  # top and bottom, left and right
        self._next_check = self._next_widening = 0.0

    def __call__(self, picture: Picture) -> Picture:
        if picture.box != np.s_[:, :]:  # a subject has been picked out already
            return picture
        plane = picture.luma[0]
        if plane.shape != self._shape:
            self._shape, self._bars, self._next_check = plane.shape, np.zeros((2, 2), int), 0.0
        if picture.since >= self._next_check:
            self._check(picture)
        (top, bottom), (left, right) = self._bars.tolist()
        box = np.s_[top : len(plane) - bottom, left : plane.shape[1] - right]
        return picture.cropped(box) if top or bottom or left or right else picture

    def _check(self, picture: Picture) -> None:
        if "bars" not in picture.notes:  # most consumers check the same frames
            picture.notes["bars"] = _measure_sides(*picture.luma)
        if picture.notes["bars"] is None:
            return
        (black, bars), plane, time = picture.notes["bars"], picture.luma[0], picture.since
        self._next_check = time + _CHECK_SECONDS
        sides = np.array(plane.shape)[:, None]
        narrower = black < self._bars - _SLACK * sides
        wider = (bars > self._bars + _SLACK * sides) & (time >= self._next_widening)
        self._bars = np.where(narrower | wider, bars, self._bars)
        left = plane.shape - self._bars.sum(axis=1)
        if (left / plane.shape).max() < _SMALLEST_PICTURE or left.min() < _SMALLEST_PICTURE * left.max():
            self._bars[:] = 0
        if narrower.any():
            self._next_widening = time + _WAIT_SECONDS


def _measure_sides(plane: np.ndarray, levels: np.ndarray) -> np.ndarray | None:
    """The black lines and the bars, each for top and bottom, and left and right. A flat frame tells nothing."""
    lines = [np.ascontiguousarray(side[:, :: max(1, side.shape[1] // _SAMPLES)]) for side in (plane, plane.T)]
    # A bar is the darkest border, which is not quite black in a faded or wrongly tagged copy.
    floor = min(int(side[end].sum()) / side.shape[1] for side in lines for end in (0, -1))
    extent, grey_level = int(lines[0].max()) - floor, len(levels) / 256
    if extent < _FAINTEST * grey_level:
        return None
    return np.stack([_measure(side, floor, grey_level / 2 + _BLACK * extent) for side in lines], axis=1)


def _measure(lines: np.ndarray, floor: float, tolerance: float) -> np.ndarray:
    """For (lines, samples): how many lines are black at each end, and how many of them are a bar."""
    if min(lines[0].max(), lines[-1].max()) > floor + tolerance:
        return np.zeros((2, 2), int)
    lit = lines > int(floor + tolerance)
    counts, span = lit.sum(axis=1), lit.any(axis=0).sum()
    black, bars = [], []
    for inwards in (1, -1):
        black.append(first := int(np.argmax(counts[::inwards] > 0)))
        edge = counts[::inwards][first : first + 2 + int(_SLACK * len(lit))] > _LIT_EDGE * span
        flat = lines[::inwards][3 * first // 4].mean() < floor + tolerance / 2  # unlike a sky that brightens slowly
        bars.append(first + int(edge.argmax()) if first and flat and edge.any() else 0)
    # A dark picture may merge with one bar, which is then taken to match the one opposite.
    return np.array([black, np.maximum(bars, np.minimum(black, bars[::-1]))])
