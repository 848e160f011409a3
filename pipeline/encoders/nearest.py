"""Nearest words, as blocked float32 matrix products: among all words, or among those of the nearest cell."""

from itertools import pairwise

import numpy as np

from pipeline.execution.compiling import kernel

_BLOCK_ROWS = 192
_LANES = 128
_NEVER = np.float32(-1e30)


class WordSearch:
    """Ranks words w by x·w − ½|w|², which orders them as the distance to x does.

    Given the centres of `cells`, a point is compared only with that many `candidates` around the nearest centre.
    """

    def __init__(self, words: np.ndarray, cells: np.ndarray | None = None, candidates: int = 0) -> None:
        self._coarse, self._candidates = None, np.arange(len(words))[None]
        squares = np.square(words).sum(axis=1)
        if cells is not None:
            distances = np.square(cells).sum(axis=1)[:, None] - 2 * cells @ words.T + squares
            # A word that is far from every centre must still be a candidate in the cells around it.
            ranks = np.argsort(distances - distances.min(axis=0) / 2, kind="stable")
            self._coarse, self._candidates = WordSearch(cells), ranks[:, :candidates]
        n_cells, count = self._candidates.shape
        self._matrices = np.zeros((n_cells, words.shape[1] + 1, -(-count // _LANES) * _LANES), np.float32)
        self._matrices[:, :, :count] = np.column_stack([words, -0.5 * squares])[self._candidates].transpose(0, 2, 1)
        self._matrices[:, -1, count:] = _NEVER

    def nearest(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices and squared distances, each (points, k), nearest first."""
        cells = self._coarse.nearest(points, 1)[0].ravel() if self._coarse else np.zeros(len(points), int)
        order = np.argsort(cells, kind="stable")
        extended = np.column_stack([points[order], np.ones(len(points), np.float32)])
        indices, best = np.empty((len(points), k), np.int64), np.empty((len(points), k), np.float32)
        starts = np.union1d(np.flatnonzero(np.diff(cells[order])) + 1, np.arange(0, len(points), _BLOCK_ROWS))
        for start, stop in pairwise([*starts.tolist(), len(points)]):
            rows = slice(start, stop)
            _top_scores(indices[rows], best[rows], extended[rows] @ self._matrices[cells[order[start]]])
        back = np.argsort(order)
        squared_distances = np.einsum("nd,nd->n", points, points)[:, None] - 2 * best[back]
        return self._candidates[cells[:, None], indices[back]], np.maximum(squared_distances, 0)


@kernel
def _top_scores(indices: np.ndarray, best: np.ndarray, scores: np.ndarray) -> None:
    """Deal each row into lanes. Their maxima vectorise, and the k best scores lie in the k best lanes."""
    k, depth = best.shape[1], scores.shape[1] // _LANES
    lane_maxima = np.empty(_LANES, np.float32)
    lanes, lane_scores = np.zeros((1, k), np.int64), np.empty((1, k), np.float32)
    for row in range(len(scores)):
        lane_maxima[:] = _NEVER
        for level in range(depth):
            for lane in range(_LANES):
                lane_maxima[lane] = max(lane_maxima[lane], scores[row, np.uint64(level * _LANES + lane)])
        lane_scores[:] = _NEVER
        for lane in range(_LANES):
            if lane_maxima[lane] > lane_scores[0, k - 1]:
                _insert(lanes, lane_scores, 0, lane, lane_maxima[lane])
        best[row] = _NEVER
        for rank in range(k):
            for word in range(lanes[0, rank], scores.shape[1], _LANES):
                if scores[row, word] >= lane_scores[0, k - 1] and scores[row, word] > best[row, k - 1]:
                    _insert(indices, best, row, word, scores[row, word])


@kernel
def _insert(indices: np.ndarray, scores: np.ndarray, row: int, index: int, score: np.float32) -> None:
    rank = scores.shape[1] - 1
    while rank > 0 and scores[row, rank - 1] < score:
        indices[row, rank], scores[row, rank] = indices[row, rank - 1], scores[row, rank - 1]
        rank -= 1
    indices[row, rank], scores[row, rank] = index, score
