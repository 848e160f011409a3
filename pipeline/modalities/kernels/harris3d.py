"""Laptev's space-time corners (On Space-Time Interest Points, 2005).

Smoothing at σ² ≥ 4 leaves nothing that half the resolution cannot hold, so all the work is done there.
"""

import cv2
import numpy as np

from pipeline.execution.compiling import kernel
from pipeline.modalities.kernels.smoothing import Taps, gaussian_taps, smooth_across, smooth_along, smooth_time

SIGMA2 = (4, 8)
TAU2 = (2, 4)
TIME_STEP = 2  # μ is averaged over 2τ² ≥ 4, so every second frame is enough
_SPACE_RADIUS = 4
_TIME_RADIUS = 6
_MARGIN = _SPACE_RADIUS + 1  # columns added on either side, so that whole rows are filtered in one loop
_BORDER = 2
_TRACE_WEIGHT = np.float32(5e-4)
_HALVING_VARIANCE = 1.5  # blur that pyrDown and the wider differences have already added
_SPACE_GAIN = 3.0  # on σ·∂x; it brings the points in line with those of Laptev's tool


def find_points(halved: np.ndarray, threshold: float, scales: int) -> np.ndarray:
    """Rows of (t, y, x, σ², τ², strength) for uint8 frames that `cv2.pyrDown` has halved, at the first `scales` of σ².

    y and x are in the halved frames' pixels, σ² in those before halving.
    """
    found = []
    for sigma2 in SIGMA2[:scales]:
        blurred = _smooth_space(halved, (sigma2 - _HALVING_VARIANCE) / 4)
        for tau2 in TAU2:
            response = corner_response(
                smooth_time(blurred, gaussian_taps(tau2, _TIME_RADIUS)),
                np.float32(_SPACE_GAIN * sigma2**0.5 / 4 / 255),
                np.float32(tau2**0.5 / 2 / 255),
                gaussian_taps(2 * sigma2 / 4, _SPACE_RADIUS),
                gaussian_taps(2 * tau2, _TIME_RADIUS),
            )
            y, step, x = np.unravel_index(np.flatnonzero(_peaks(response, np.float32(threshold))), response.shape)
            pairs = np.full((len(x), 2), (sigma2, tau2))
            found.append(np.column_stack([step * TIME_STEP, y, x, pairs, response[y, step, x]]))
    return np.concatenate(found)


def _smooth_space(frames: np.ndarray, variance: float) -> np.ndarray:
    padded = np.pad(frames, ((0, 0), (0, 0), (_MARGIN, _MARGIN)), mode="edge")
    taps = cv2.getGaussianKernel(7, variance**0.5, cv2.CV_32F)
    smooth = np.empty(padded.shape, np.float32)
    for frame, out in zip(padded, smooth, strict=True):
        cv2.sepFilter2D(frame, cv2.CV_32F, taps, taps, out, borderType=cv2.BORDER_REPLICATE)
    return smooth


@kernel
def corner_response(
    smooth: np.ndarray, space_gain: np.float32, time_gain: np.float32, space_taps: Taps, time_taps: Taps
) -> np.ndarray:
    """det μ − k·trace³ μ as (y, time step, x). Rows of μ pass through a ring, so μ is never held whole."""
    frames, height, width = smooth.shape
    steps = (frames + TIME_STEP - 1) // TIME_STEP
    products = np.zeros((frames, 6 * width), np.float32)
    ring = np.empty((steps, 2 * _SPACE_RADIUS + 1, 6 * width), np.float32)
    column_sums, mu = np.empty(6 * width, np.float32), np.empty(6 * width, np.float32)
    response = np.empty((height, steps, width - 2 * _MARGIN), np.float32)
    for newest in range(height + _SPACE_RADIUS):
        y = newest - _SPACE_RADIUS
        if newest < height:
            _gradient_products(products, smooth, newest, space_gain, time_gain)
        for step in range(steps):
            if newest < height:
                smooth_across(ring[step, newest % ring.shape[1]], products, step * TIME_STEP, frames, time_taps)
            if y >= 0:
                smooth_across(column_sums, ring[step], y, height, space_taps)
                smooth_along(mu, column_sums, 1, space_taps)
                _cornerness(response[y, step], mu, width)
    return response


@kernel
def _gradient_products(
    out: np.ndarray, smooth: np.ndarray, y: int, space_gain: np.float32, time_gain: np.float32
) -> None:
    """For row `y` of every frame: xx, yy, tt, xy, xt and yt, one after the other."""
    frames, height, width = smooth.shape
    above, below = np.uint64(max(y - 1, 0)), np.uint64(min(y + 1, height - 1))
    row = np.uint64(y)
    for t in range(frames):
        earlier, later = np.uint64(max(t - 1, 0)), np.uint64(min(t + 1, frames - 1))
        for left in range(width - 2):
            x = left + 1
            dx = space_gain * (smooth[t, row, x + 1] - smooth[t, row, left])
            dy = space_gain * (smooth[t, below, x] - smooth[t, above, x])
            dt = time_gain * (smooth[later, row, x] - smooth[earlier, row, x])
            for channel, product in enumerate((dx * dx, dy * dy, dt * dt, dx * dy, dx * dt, dy * dt)):
                out[t, np.uint64(channel * width + x)] = product


@kernel
def _cornerness(out: np.ndarray, mu: np.ndarray, width: int) -> None:
    stride = np.uint64(width)
    for i in range(len(out)):
        at = np.uint64(i + _MARGIN)
        xx, yy, tt = mu[at], mu[at + stride], mu[at + np.uint64(2) * stride]
        xy, xt, yt = mu[at + np.uint64(3) * stride], mu[at + np.uint64(4) * stride], mu[at + np.uint64(5) * stride]
        determinant = xx * (yy * tt - yt * yt) - xy * (xy * tt - yt * xt) + xt * (xy * yt - yy * xt)
        trace = xx + yy + tt
        out[i] = determinant - _TRACE_WEIGHT * trace * trace * trace


@kernel
def _peaks(response: np.ndarray, threshold: np.float32) -> np.ndarray:
    """Where the response is above `threshold` and no neighbour in its 3×3×3 block is higher."""
    height, steps, width = response.shape
    peaks = np.zeros(response.shape, np.bool_)
    highest = np.empty(width, np.float32)
    for y in range(_BORDER, height - _BORDER):
        for step in range(1, steps - 1):
            for x in range(width):
                value = threshold
                for dy in range(3):
                    for dt in range(3):
                        value = max(value, response[np.uint64(y + dy - 1), np.uint64(step + dt - 1), x])
                highest[x] = value
            for i in range(width - 2 * _BORDER):
                x = i + _BORDER
                around = max(highest[x - 1], highest[x], highest[x + 1])
                peaks[y, step, x] = response[y, step, x] >= around
    return peaks
