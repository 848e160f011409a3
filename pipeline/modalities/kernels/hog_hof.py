"""Histograms of gradients and of optical flow around space-time points (Laptev et al., CVPR 2008)."""

import numpy as np

from pipeline.execution.compiling import kernel
from pipeline.modalities.kernels.smoothing import Taps, gaussian_taps, smooth_along

_GRADIENT_BINS = 4
_BINS = _GRADIENT_BINS + 5  # four directions of flow, and stillness
WIDTH = 2 * 3 * 3 * _BINS
_FLOW_RADIUS = 2
_MARGIN = _FLOW_RADIUS + 1
_FLOW_DAMPING = np.float32(1.0)  # (grey levels per pixel)²; flat patches come out still
_STILL = np.float32(0.15)  # pixels per frame
_TAN_22_5 = np.float32(2**0.5 - 1)


def describe_points(halved: np.ndarray, points: np.ndarray) -> np.ndarray:
    """72 gradient and 90 flow values per point of `find_points`, with each cell's histograms summing to 1."""
    t, y, x, sigma2, tau2 = points[:, :5].T
    frames, height, width = halved.shape
    half_side = 9 * np.sqrt(sigma2) / 2
    corners = _running_votes(
        np.pad(halved, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)), mode="edge"),
        _cell_edges(t, 4 * np.sqrt(tau2), 2, frames),
        _cell_edges(y, half_side, 3, height),
        _cell_edges(x, half_side, 3, width),
        gaussian_taps(2.0, _FLOW_RADIUS),
    )
    cells = np.diff(corners, axis=1).astype(np.float32).reshape(len(points), 18, _BINS)
    parts = cells[..., :_GRADIENT_BINS], cells[..., _GRADIENT_BINS:]
    shares = (part / np.maximum(np.einsum("pcb->pc", part), 1)[..., None] for part in parts)
    return np.hstack([share.reshape(len(points), 18 * share.shape[-1]) for share in shares])


def _cell_edges(centres: np.ndarray, half_sizes: np.ndarray, cells: int, limit: int) -> np.ndarray:
    offsets = np.rint(np.linspace(-1, 1, cells + 1) * half_sizes[:, None])
    return (centres[:, None] + offsets).clip(0, limit).astype(np.int64)


@kernel
def _running_votes(
    padded: np.ndarray, t_edges: np.ndarray, y_edges: np.ndarray, x_edges: np.ndarray, flow_taps: Taps
) -> np.ndarray:
    """Each point's 3×3 cells of votes, summed from the first frame up to each of its edges in time.

    Votes are whole numbers, so differences of these sums are exact however long the video is.
    """
    frames, height, width = padded.shape
    flat = padded.reshape(frames, -1)
    moments, scratch = np.zeros(5 * height * width, np.float32), np.zeros(5 * height * width, np.float32)
    weights = np.zeros(height * width, np.int32)
    gradient_bins, flow_bins = np.zeros(height * width, np.uint32), np.zeros(height * width, np.uint32)
    totals = np.zeros(height * width * _BINS, np.int32)
    corners = np.zeros((len(t_edges), 3, 3, 3, _BINS), np.int32)
    band = np.empty(width * _BINS, np.int32)
    for t in range(frames + 1):
        needed = False
        for point in range(len(t_edges)):
            needed |= t_edges[point, 0] <= t < t_edges[point, 2]
            for edge in range(3):
                if t_edges[point, edge] == t:
                    _sum_cells(corners[point, edge], totals, y_edges[point], x_edges[point], band)
        if needed:
            _gradients(moments, weights, gradient_bins, flat[t], flat[min(t + 1, frames - 1)], width)
            smooth_along(scratch, moments, 1, flow_taps)
            smooth_along(moments, scratch, width, flow_taps)
            _flow_directions(flow_bins, moments.reshape(5, -1))
            for pixel in range(height * width):
                totals[np.uint64(pixel * _BINS + gradient_bins[pixel])] += weights[pixel]
                totals[np.uint64(pixel * _BINS + _GRADIENT_BINS + flow_bins[pixel])] += 1
    return corners


@kernel
def _gradients(
    moments: np.ndarray, weights: np.ndarray, bins: np.ndarray, frame: np.ndarray, following: np.ndarray, width: int
) -> None:
    """Each pixel's gradient vote, and the five products that Lucas and Kanade's flow needs."""
    pixels = len(frame)
    half = np.float32(0.5)
    for i in range(pixels - 2 * width):
        at = np.uint64(i + width)
        left, right, below = np.uint64(i + width - 1), np.uint64(i + width + 1), np.uint64(i + 2 * width)
        dx = half * (np.float32(frame[right]) - np.float32(frame[left]))
        dy = half * (np.float32(frame[below]) - np.float32(frame[i]))
        dt = np.float32(following[at]) - np.float32(frame[at])
        for channel, product in enumerate((dx * dx, dx * dy, dy * dy, dx * dt, dy * dt)):
            moments[np.uint64(channel * pixels + i + width)] = product
        weights[at] = np.int32(np.float32(8) * np.sqrt(dx * dx + dy * dy))
        diagonal = 1 if dx * dy > 0 else 3
        bins[at] = 0 if abs(dy) <= _TAN_22_5 * abs(dx) else 2 if abs(dx) <= _TAN_22_5 * abs(dy) else diagonal


@kernel
def _flow_directions(bins: np.ndarray, moments: np.ndarray) -> None:
    for i in range(len(bins)):
        xx, xy, yy = moments[0, i] + _FLOW_DAMPING, moments[1, i], moments[2, i] + _FLOW_DAMPING
        xt, yt = moments[3, i], moments[4, i]
        # The flow is (u, v) / determinant, and the determinant is positive.
        u, v, slowest = xy * yt - yy * xt, xy * xt - xx * yt, _STILL * (xx * yy - xy * xy)
        direction = (0 if u > 0 else 2) if abs(u) > abs(v) else (1 if v > 0 else 3)
        bins[i] = 4 if u * u + v * v < slowest * slowest else direction


@kernel
def _sum_cells(out: np.ndarray, totals: np.ndarray, y_edges: np.ndarray, x_edges: np.ndarray, band: np.ndarray) -> None:
    """Sum a row of cells down its height first, which vectorises, and only then across each cell."""
    length = (x_edges[3] - x_edges[0]) * _BINS
    for row in range(3):
        band[:length] = 0
        for y in range(y_edges[row], y_edges[row + 1]):
            start = (y + _MARGIN) * len(band) + (x_edges[0] + _MARGIN) * _BINS
            for i in range(length):
                band[i] += totals[np.uint64(start + i)]
        for column in range(3):
            for x in range(x_edges[column] - x_edges[0], x_edges[column + 1] - x_edges[0]):
                for vote in range(_BINS):
                    out[row, column, vote] += band[np.uint64(x * _BINS + vote)]
