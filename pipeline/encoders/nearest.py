"""Exact nearest words, as blocked float32 matrix products."""

import numpy as np

from pipeline.execution.compiling import kernel

_BLOCK_ROWS = 192
_LANES = 128
_NEVER = np.float32(-1e30)


class WordSearch:
    """Ranks words w by x·w − ½|w|², which orders them as the distance to x does."""

    def __init__(self, words: np.ndarray) -> None:
        count, dimensions = words.shape
        self._matrix = np.zeros((dimensions + 1, -(-count // _LANES) * _LANES), np.float32)
        self._matrix[:-1, :count] = words.T
        self._matrix[-1, :count] = -0.5 * np.square(words).sum(axis=1)
        self._matrix[-1, count:] = _NEVER

    def nearest(self, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Indices and squared distances, each (points, k), nearest first."""
        extended = np.column_stack([points, np.ones(len(points), np.float32)])
        indices, best = np.empty((len(points), k), np.int64), np.empty((len(points), k), np.float32)
        scores = np.empty((min(len(points), _BLOCK_ROWS), self._matrix.shape[1]), np.float32)
        for start in range(0, len(points), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = extended[rows]
            _top_scores(indices[rows], best[rows], np.matmul(block, self._matrix, out=scores[: len(block)]))
        return indices, np.maximum(np.square(points).sum(axis=1, keepdims=True) - 2 * best, 0)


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
    place = scores.shape[1] - 1
    while place > 0 and scores[row, place - 1] < score:
        indices[row, place], scores[row, place] = indices[row, place - 1], scores[row, place - 1]
        place -= 1
    indices[row, place], scores[row, place] = index, score
