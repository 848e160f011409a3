"""k-means codebooks, and soft-weighted counts of their words."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from pipeline.encoders.base import Arrays, Encode, Encoder

_DESCRIPTORS_PER_WORD = 4  # fewer, and a word would only stand for the one video it came from
_ROWS_PER_THREAD = 4096  # fixed, so that the number of threads cannot change the rounding


@dataclass(frozen=True)
class Words(Encoder):
    width: int
    sample: int
    dimensions: int
    iterations: int
    neighbours: int
    standardise: bool

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """As many words as the sample supports, in the space of its leading principal components."""
        centred = sample.astype(np.float32)
        mean = centred.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred -= mean
        projection = _principal_axes(centred, self.dimensions, standardise=self.standardise)
        points = centred @ projection
        distinct = np.unique(sample.view(f"V{sample[0].nbytes}"), return_index=True)[1]
        count = min(self.width, max(1, len(distinct) // _DESCRIPTORS_PER_WORD))
        centres = points[np.random.default_rng(seed).choice(distinct, count, replace=False)]
        for _ in range(self.iterations):
            centres, error = _lloyd_step(points, centres, threads)
        return {"mean": mean, "projection": projection, "words": centres, "error": np.array(max(error, 1e-6), "f4")}

    def load(self, fitted: Arrays) -> Encode:
        """Jiang, Ngo and Yang (2007): a descriptor gives its i-th nearest word similarity / 2^(i−1), and 1 in all."""
        from pipeline.encoders.nearest import WordSearch

        search, neighbours = WordSearch(fitted["words"]), min(self.neighbours, len(fitted["words"]))

        def count(batches: Iterable[np.ndarray]) -> np.ndarray:
            counts = np.zeros(self.width)
            for batch in batches:
                points = (batch.astype(np.float32) - fitted["mean"]) @ fitted["projection"]
                nearest, squared_distances = search.nearest(points, neighbours)
                similarity = 1 / (1 + squared_distances / fitted["error"])
                votes = similarity * 0.5 ** np.arange(neighbours)
                votes /= votes.sum(axis=1, keepdims=True)
                counts += np.bincount(nearest.ravel(), votes.ravel(), self.width)
            return counts

        return count


def _principal_axes(centred: np.ndarray, dimensions: int, *, standardise: bool) -> np.ndarray:
    covariance = (centred.T @ centred).astype(np.float64) / len(centred)
    scale = 1 / np.sqrt(np.maximum(covariance.diagonal(), 1e-4)) if standardise else np.ones(len(covariance))
    axes = np.linalg.eigh(covariance * np.outer(scale, scale)).eigenvectors[:, ::-1][:, :dimensions]
    return np.ascontiguousarray(scale[:, None] * axes, np.float32)


def _lloyd_step(points: np.ndarray, centres: np.ndarray, threads: Executor) -> tuple[np.ndarray, float]:
    """The moved centres, and the mean squared distance to the nearest before they moved."""
    from pipeline.encoders.nearest import WordSearch

    search = WordSearch(centres)
    parts = np.split(points, range(_ROWS_PER_THREAD, len(points), _ROWS_PER_THREAD))
    found = list(threads.map(lambda part: search.nearest(part, 1), parts))
    nearest, squared_distances = (np.concatenate(column).ravel() for column in zip(*found, strict=True))
    members = np.bincount(nearest, minlength=len(centres))[:, None]
    sums = np.column_stack([np.bincount(nearest, column, len(centres)) for column in points.T])
    moved = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return moved.astype(np.float32), float(squared_distances.mean())
