"""k-means codebooks, and soft-weighted counts of their words."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass
from math import isqrt
from typing import TYPE_CHECKING

import numpy as np

from pipeline.encoders.base import Arrays, Encode, Encoder, Permutation, principal_axes, project

if TYPE_CHECKING:
    from pipeline.encoders.nearest import WordSearch

_DESCRIPTORS_PER_WORD = 4  # fewer, and a word would only stand for the one video it came from
_MIRROR_SAMPLE = 10_000
_CELL_ITERATIONS = 4
_ROWS_PER_THREAD = 8192  # fixed, so that the number of threads cannot change the rounding


@dataclass(frozen=True)
class Words(Encoder):
    """With a `mirror`, a descriptor and its mirror image are the same word, which needs no second search."""

    width: int
    sample: int
    dimensions: int
    iterations: int
    neighbours: int
    standardise: bool
    candidates: int = 0  # words that a descriptor is compared with; 0 for all
    mirror: Permutation = ()

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """As many words as the sample supports, in the space of its leading principal components."""
        fitted, rng = {}, np.random.default_rng(seed)
        if self.mirror:
            some = sample[:: 1 + len(sample) // _MIRROR_SAMPLE].astype(np.float32)
            axis = principal_axes(some - some[:, self.mirror], 1)["projection"].ravel()
            fitted["mirror_axis"] = axis - axis.take(self.mirror)  # so that mirroring exactly negates a coordinate
        sample = self.orient(sample, fitted)
        fitted |= principal_axes(sample, self.dimensions, standardise=self.standardise)
        points = project(sample, fitted)
        distinct = np.unique(sample.view(f"V{sample[0].nbytes}"), return_index=True)[1]
        count = min(self.width, max(1, len(distinct) // _DESCRIPTORS_PER_WORD))
        words = fitted["words"] = points[rng.choice(distinct, count, replace=False)]
        if self.candidates and count > 2 * self.candidates:
            fitted["cells"] = words[: isqrt(count)]
            for _ in range(_CELL_ITERATIONS):
                fitted["cells"] = _lloyd_step(
                    words, fitted["cells"], self._search({"words": fitted["cells"]}), threads
                )[0]
        for _ in range(self.iterations):
            fitted["words"], error = _lloyd_step(points, fitted["words"], self._search(fitted), threads)
        return fitted | {"error": np.array(max(error, 1e-6), "f4")}

    def load(self, fitted: Arrays) -> Encode:
        """Jiang, Ngo and Yang (2007): a descriptor gives its i-th nearest word similarity / 2^(i−1), and 1 in all."""
        search, neighbours = self._search(fitted), min(self.neighbours, len(fitted["words"]))

        def count(batches: Iterable[np.ndarray]) -> np.ndarray:
            counts = np.zeros(self.width)
            for batch in batches:
                points = project(self.orient(batch, fitted), fitted)
                nearest, squared_distances = search.nearest(points, neighbours)
                similarity = 1 / (1 + squared_distances / fitted["error"])
                votes = similarity * 0.5 ** np.arange(neighbours)
                votes /= votes.sum(axis=1, keepdims=True)
                counts += np.bincount(nearest.ravel(), votes.ravel(), self.width)
            return counts

        return count

    def orient(self, descriptors: np.ndarray, fitted: Arrays) -> np.ndarray:
        """Of each descriptor and its mirror image, the one on the positive side of the axis that best parts them."""
        if not self.mirror:
            return descriptors
        oriented, behind = descriptors.copy(), descriptors.astype(np.float32) @ fitted["mirror_axis"] < 0
        oriented[behind] = descriptors[behind].take(self.mirror, axis=1)
        return oriented

    def _search(self, fitted: Arrays) -> WordSearch:
        from pipeline.encoders.nearest import WordSearch  # it loads numba

        return WordSearch(fitted["words"], fitted.get("cells"), max(self.candidates, self.neighbours))


def _lloyd_step(
    points: np.ndarray, centres: np.ndarray, search: WordSearch, threads: Executor
) -> tuple[np.ndarray, float]:
    """The moved centres, and the mean squared distance to the nearest before they moved."""
    parts = np.split(points, range(_ROWS_PER_THREAD, len(points), _ROWS_PER_THREAD))
    found = list(threads.map(lambda part: search.nearest(part, 1), parts))
    nearest, squared_distances = (np.concatenate(column).ravel() for column in zip(*found, strict=True))
    members = np.bincount(nearest, minlength=len(centres))[:, None]
    sums = np.column_stack([np.bincount(nearest, column, len(centres)) for column in points.T])
    moved = np.where(members > 0, sums / np.maximum(members, 1), centres)
    return moved.astype(np.float32), float(squared_distances.mean())
