"""Upright SIFT descriptors (Lowe, 2004) on a grid, as OpenCV computes them one at a time.

A pixel's weight in a cell is a product of one factor for its row and one for its column, so all the cells of all the
patches come from two matrix products.
"""

from functools import lru_cache

import cv2
import numpy as np

from pipeline.execution.compiling import kernel

_CELLS = 4
_DIRECTIONS = 8
_BLUR = (1.6**2 - 0.5**2) ** 0.5
_PEAK = 0.2


def blur(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey.astype(np.float32), (0, 0), _BLUR)


def describe_grid(blurred: np.ndarray, rows: np.ndarray, columns: np.ndarray, patch: int) -> np.ndarray:
    """(rows, columns, 128) whole numbers: histograms with their peaks clipped, of length 512."""
    height, width = blurred.shape
    dx, dy = (cv2.Sobel(blurred, cv2.CV_32F, *order, ksize=1) for order in ((1, 0), (0, 1)))
    votes = _votes(*cv2.cartToPolar(dx, -dy))
    bands = _cell_weights(tuple(rows), height, patch) @ votes.reshape(height, -1)
    cells = bands.reshape(-1, width) @ _cell_weights(tuple(columns), width, patch).T
    cells = cells.reshape(len(rows), _CELLS, _DIRECTIONS, len(columns), _CELLS).transpose(0, 3, 1, 4, 2)
    histograms = cells.reshape(len(rows), len(columns), -1)
    return np.rint(512 * _unit(np.minimum(_unit(histograms), _PEAK))).clip(0, 255)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-7)


@lru_cache(maxsize=8)
def _cell_weights(centres: tuple[int, ...], length: int, patch: int) -> np.ndarray:
    """(centres × cells, length): a triangle around each cell, under a Gaussian around its patch."""
    offsets = (np.arange(length) - np.array(centres)[:, None, None]) * _CELLS / patch  # in cells
    triangles = np.maximum(1 - np.abs(offsets - np.arange(_CELLS)[:, None] + (_CELLS - 1) / 2), 0)
    weights = triangles * np.exp(-2 * (offsets / _CELLS) ** 2)
    weights[..., [0, -1]] = 0  # the outermost pixels have no gradient
    return weights.reshape(-1, length).astype(np.float32)


@kernel
def _votes(magnitudes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(height, directions, width): each gradient, shared between the two nearest directions."""
    height, width = angles.shape
    votes = np.empty((height, _DIRECTIONS, width), np.float32)
    for y in range(height):
        for direction in range(_DIRECTIONS):
            for x in range(width):
                away = abs(angles[y, x] * np.float32(_DIRECTIONS / (2 * np.pi)) - np.float32(direction))
                share = np.float32(1) - min(away, np.float32(_DIRECTIONS) - away)
                votes[y, direction, x] = magnitudes[y, x] * max(share, np.float32(0))
    return votes
