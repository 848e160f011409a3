"""What is taken out of footage before looking for motion: repeated frames, low contrast and the camera's shake.

Each step takes and gives uint8 (frames, height, width).
"""

from collections.abc import Iterator
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.execution.compiling import kernel

_REPEAT = 0.25  # a frame that changes less than this share of what frames on both sides do is a repeat
_LONGEST_BLEND = 6  # frames on either side; a longer hold is a scene that stands still
_SMALLEST_FOR_FLOW = 32  # pixels
_CONTRAST = 60.0  # standard deviation, in grey levels
_HIGHEST_GAIN = 8.0  # more would make motion of the steps by which a codec refreshes a dark scene
_OTHER_LIGHT = 2.0  # times the contrast, or that many standard deviations of brightness
_LOUDEST_NOISE = 4.0  # grey levels, after the gain
_PATH_FRAMES = 20  # the standard deviation of the smoothing
_FURTHEST = 0.125  # of the short side
_COARSEST_SIDE = 12
_BLOCKS = 6  # along each side
_LEAST_TEXTURE = 1.0  # (grey levels per pixel)², in a block's weaker direction


def blend_repeats(frames: np.ndarray, since: np.ndarray) -> np.ndarray:
    """Fill in from each distinct frame to the next, since a picture that jumps and holds is all corners in time.

    `since` is when each frame first appeared, counted in frames.
    """
    changes = np.array([np.inf, *map(cv2.norm, frames[:-1], frames[1:], strict=True)])
    peaks = sliding_window_view(np.pad(changes, _LONGEST_BLEND), _LONGEST_BLEND).max(axis=1)
    distinct = np.flatnonzero(changes >= _REPEAT * np.minimum(peaks[: len(frames)], peaks[_LONGEST_BLEND + 1 :]))
    blended = frames.copy()
    for earlier, later in pairwise(distinct):
        if later > earlier + 1:
            shares = (np.arange(earlier, later) - since[earlier]) / max(since[later] - since[earlier], 1e-3)
            blended[earlier:later] = list(_in_between(frames[earlier], frames[later], shares.clip(0, 1).tolist()))
    return blended


def _in_between(first: np.ndarray, last: np.ndarray, shares: list[float]) -> Iterator[np.ndarray]:
    """Both frames are moved along the optical flow to meet, since a plain cross-fade would show things twice."""
    grid = np.stack(list(np.indices(first.shape, np.float32))[::-1], axis=-1)
    flow = np.zeros_like(grid)
    if min(first.shape) >= _SMALLEST_FOR_FLOW:
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        search.setFinestScale(1)
        flow = search.calc(first, last, None)  # type: ignore[call-overload]
    for share in shares:
        ahead, behind = _read_at(first, grid - share * flow), _read_at(last, grid + (1 - share) * flow)
        yield cv2.addWeighted(ahead, 1 - share, behind, share, 0)


def _read_at(frame: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return cv2.remap(frame, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def even_contrast(frames: np.ndarray) -> np.ndarray:
    """Bring the frames to a fixed contrast, or as near as their noise allows.

    The gain holds from one sudden change of light to the next, so that it adds no flicker.
    """
    moments = np.array([np.ravel(cv2.meanStdDev(frame)) for frame in frames])
    means, spreads = moments[:, 0], np.maximum(moments[:, 1], _CONTRAST / _HIGHEST_GAIN)
    lower, higher = np.sort([spreads[:-1], spreads[1:]], axis=0)
    cuts = 1 + np.flatnonzero(np.maximum(higher, np.abs(np.diff(means))) > _OTHER_LIGHT * lower)
    return np.concatenate(list(map(_stretch, np.split(frames, cuts), np.split(moments, cuts), strict=True)))


def _stretch(frames: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """By the (mean, deviation) of the clearer frames, so that a dark start does not bleach what fades in."""
    mean, deviation = np.median(moments[_OTHER_LIGHT * moments[:, 1] >= moments[:, 1].max()], axis=0)
    gain = min(_CONTRAST / max(deviation, 1e-3), _HIGHEST_GAIN, max(1, _LOUDEST_NOISE / max(_noise(frames), 1e-3)))
    # The mean moves towards mid-grey only as far as makes room, so that a bright or dark scene is not clipped.
    new_mean = np.clip(127.5, *sorted((gain * mean, 255 - gain * (255 - mean))))
    levels = np.rint(new_mean + gain * (np.arange(256) - mean)).clip(0, 255).astype(np.uint8)
    return cv2.LUT(frames.reshape(len(frames), -1), levels).reshape(frames.shape)


def _noise(frames: np.ndarray) -> float:
    """A standard deviation, from the finest detail in time and space, where pictures have least of their own."""
    starts = np.arange(0, len(frames) - 1, 1 + len(frames) // 8)
    detail = frames[starts + 1].astype(np.int16) - frames[starts]
    detail = np.diff(np.diff(detail, axis=1)[:, ::2], axis=2)
    return float(np.abs(detail).mean() * (np.pi / 16) ** 0.5) if detail.size else 0.0


def stabilise(frames: np.ndarray) -> np.ndarray:
    """Move each frame onto a smoothed path of the camera, which follows a pan but not a shake or a sway."""
    height, width = frames.shape[1:]
    path = np.cumsum(np.vstack([(0, 0), camera_shifts(frames)]), axis=0)
    offsets = cv2.GaussianBlur(path, (1, 6 * _PATH_FRAMES + 1), _PATH_FRAMES) - path
    furthest = _FURTHEST * min(height, width)
    steady = np.empty_like(frames)
    for t, (x, y) in enumerate(offsets.clip(-furthest, furthest).tolist()):
        steady[t] = steady[t - 1] if t else frames[0]  # a border that has left the view stays as it was last seen
        move = np.array([[1, 0, x], [0, 1, y]])
        cv2.warpAffine(frames[t], move, (width, height), steady[t], borderMode=cv2.BORDER_TRANSPARENT)
    return steady


def camera_shifts(frames: np.ndarray) -> np.ndarray:
    """How far (x, y) the scene moves to each frame from the one before, refined from coarse to fine."""
    if min(frames.shape[1:]) >= 2 * _COARSEST_SIDE:
        shifts = 2 * camera_shifts(halve(frames))
    else:
        shifts = _remaining_shifts(frames, np.zeros((len(frames) - 1, 2)))
    return shifts + _remaining_shifts(frames, shifts)


def blur_in_time(frames: np.ndarray, deviation: float) -> np.ndarray:
    """The fastest changes are what a low frame rate loses, and what noise and shake add."""
    size = 2 * round(3 * deviation) + 1
    return cv2.GaussianBlur(frames.reshape(len(frames), -1), (1, size), deviation).reshape(frames.shape)


def halve(frames: np.ndarray) -> np.ndarray:
    return np.stack([cv2.pyrDown(frame) for frame in frames])


def _remaining_shifts(frames: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """One step of Lucas and Kanade's method in each block. Their median ignores what moves within the scene."""
    xx, xy, yy, xt, yt = _block_moments(frames, shifts)
    determinant = xx * yy - xy * xy
    textured = determinant > _LEAST_TEXTURE * frames[0].size / _BLOCKS**2 * (xx + yy)
    steps = np.sort(np.stack([xy * yt - yy * xt, xy * xt - xx * yt]) / np.where(textured, determinant, np.nan))
    counts, each = textured.sum(axis=1), np.arange(len(shifts))
    medians = (steps[:, each, (counts - 1) // 2] + steps[:, each, counts // 2]) / 2
    # Fewer blocks may all lie on one object before a blank wall.
    return np.where(counts[:, None] >= _BLOCKS**2 / 3, np.ascontiguousarray(medians.T), 0)


@kernel
def _block_moments(frames: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(5, shifts, blocks): sums of products of gradients, over the part that a frame shares with the next."""
    _, height, width = frames.shape
    moments, band = np.zeros((5, len(shifts), _BLOCKS**2)), np.empty((5, width), np.float32)
    for t in range(len(shifts)):
        right, down = int(np.floor(shifts[t, 0])), int(np.floor(shifts[t, 1]))
        x, y = max(1, -right), max(1, -down)
        columns, rows = width - 1 - max(right, 0) - x, height - 1 - max(down, 0) - y
        for i in range(_BLOCKS if min(columns, rows) >= _BLOCKS else 0):
            band[:] = 0
            for row in range(i * rows // _BLOCKS, (i + 1) * rows // _BLOCKS):
                _add_moments(band, frames[t], frames[t + 1], y + row, x, columns, shifts[t])
            for j in range(_BLOCKS):
                for column in range(j * columns // _BLOCKS, (j + 1) * columns // _BLOCKS):
                    for channel in range(5):
                        moments[channel, t, i * _BLOCKS + j] += band[channel, column]
    return moments


@kernel
def _add_moments(
    moments: np.ndarray, frame: np.ndarray, following: np.ndarray, y: int, x: int, columns: int, shift: np.ndarray
) -> None:
    """The products of gradients along part of a row, with the following frame read between its pixels."""
    right, down = int(np.floor(shift[0])), int(np.floor(shift[1]))
    half, across, downwards = np.float32(0.5), np.float32(shift[0] - right), np.float32(shift[1] - down)
    above, here, below = frame[y - 1, x:], frame[y, x - 1 :], frame[y + 1, x:]
    upper, lower = following[y + down, x + right :], following[y + down + 1, x + right :]
    for i in range(columns):
        top = np.float32(upper[i]) + across * (np.float32(upper[i + 1]) - np.float32(upper[i]))
        bottom = np.float32(lower[i]) + across * (np.float32(lower[i + 1]) - np.float32(lower[i]))
        dt = top + downwards * (bottom - top) - np.float32(here[i + 1])
        dx = half * (np.float32(here[i + 2]) - np.float32(here[i]))
        dy = half * (np.float32(below[i]) - np.float32(above[i]))
        for channel, product in enumerate((dx * dx, dx * dy, dy * dy, dx * dt, dy * dt)):
            moments[channel, i] += product
