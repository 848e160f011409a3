"""k-means codebooks, and soft-weighted counts of their words."""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from pipeline.kernels.nearest import WordSearch

NEIGHBOURS = 4
_DESCRIPTORS_PER_WORD = 4  # fewer, and a word would only stand for the one video it came from
_ROWS_PER_THREAD = 4096  # fixed, so that the number of threads cannot change the rounding


def fit_codebook(
    sample: np.ndarray, *, words: int, dimensions: int, standardise: bool, iterations: int, seed: int, threads: Executor
) -> dict[str, np.ndarray]:
    """As many of `words` as the sample supports, in the space of its leading principal components."""
    if len(sample) == 0:
        return {}
    centred = sample.astype(np.float32)
    mean = centred.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred -= mean
    projection = _principal_axes(centred, dimensions, standardise=standardise)
    points = centred @ projection
    distinct = np.unique(sample.view(f"V{sample[0].nbytes}"), return_index=True)[1]
    count = min(words, max(1, len(distinct) // _DESCRIPTORS_PER_WORD))
    centres = points[np.random.default_rng(seed).choice(distinct, count, replace=False)]
    for _ in range(iterations):
        centres, error = _lloyd_step(points, centres, threads)
    return {"mean": mean, "projection": projection, "words": centres, "error": np.array(max(error, 1e-6), np.float32)}


class SoftWeighting:
    """Jiang, Ngo and Yang (2007): a descriptor gives its i-th nearest word similarity / 2^(i−1), and 1 in all."""

    def __init__(self, codebook: dict[str, np.ndarray], width: int) -> None:
        self._codebook = codebook
        self._width = width
        self._search = WordSearch(codebook["words"]) if codebook else None

    def __call__(self, blocks: Iterable[np.ndarray]) -> np.ndarray:
        counts = np.zeros(self._width)
        if self._search is None:
            return counts
        codebook = self._codebook
        neighbours = min(NEIGHBOURS, len(codebook["words"]))
        for block in blocks:
            points = (block.astype(np.float32) - codebook["mean"]) @ codebook["projection"]
            nearest, squared_distances = self._search.nearest(points, neighbours)
            similarity = 1 / (1 + squared_distances / codebook["error"])
            votes = similarity * 0.5 ** np.arange(neighbours)
            votes /= votes.sum(axis=1, keepdims=True)
            counts += np.bincount(nearest.ravel(), votes.ravel(), self._width)
        return counts


def _principal_axes(centred: np.ndarray, dimensions: int, *, standardise: bool) -> np.ndarray:
    covariance = (centred.T @ centred).astype(np.float64) / len(centred)
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-4)) if standardise else np.ones(len(covariance))
    axes = np.linalg.eigh(covariance * np.outer(scale, scale)).eigenvectors[:, ::-1][:, :dimensions]
    return np.ascontiguousarray(scale[:, None] * axes, np.float32)


def _lloyd_step(points: np.ndarray, centres: np.ndarray, threads: Executor) -> tuple[np.ndarray, float]:
    """The moved centres, and the mean squared distance to the nearest before they moved."""
    search = WordSearch(centres)
    parts = np.split(points, range(_ROWS_PER_THREAD, len(points), _ROWS_PER_THREAD))
    found = list(threads.map(lambda part: search.nearest(part, 1), parts))
    nearest, squared_distances = (np.concatenate(column).ravel() for column in zip(*found, strict=True))
    members = np.bincount(nearest, minlength=len(centres))[:, None]
    sums = np.column_stack([np.bincount(nearest, column, len(centres)) for column in points.T])
    moved = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return moved.astype(np.float32), float(squared_distances.mean())
