"""The χ² distance between histograms, compiled with numba."""

import numba
import numpy as np
from scipy import sparse

from rtm.validation import Array

TILE_ROWS = 128
"""References compared at once: enough to fill the vector units, few enough to stay in the cache."""


def chi2_distances(rows: sparse.csr_array, references: sparse.csr_array | None = None) -> Array:
    """Return Σ (x − y)² / (x + y) for each row x and reference y, or between the rows themselves.

    It equals Σx + Σy − 4 Σ 1/(1/x + 1/y), whose last sum visits only the words that x uses.
    """
    symmetric = references is None
    references = rows if references is None else references
    distances = np.empty((rows.shape[0], references.shape[0]), dtype=np.float32)
    with np.errstate(divide="ignore", over="ignore"):  # 1/0 = inf makes an unused word add exactly 0
        reciprocals = 1 / rows.data.astype(np.float32)
        for start in range(0, references.shape[0], TILE_ROWS):
            tile = slice(start, start + TILE_ROWS)
            first_row = start if symmetric else 0
            tile_reciprocals = 1 / np.ascontiguousarray(references[tile].toarray().T, dtype=np.float32)
            overlaps = _overlaps(rows.indptr[first_row:], rows.indices, reciprocals, tile_reciprocals)
            distances[first_row:, tile] = overlaps
            if symmetric:
                distances[tile, first_row:] = overlaps.T
    distances *= -4
    distances += rows.sum(axis=1)[:, None]
    distances += references.sum(axis=1)
    if symmetric:
        np.fill_diagonal(distances, 0)
    return np.maximum(distances, 0, out=distances)


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _overlaps(row_starts: Array, words: Array, reciprocals: Array, tile_reciprocals: Array) -> Array:
    """Return Σ 1/(1/x + 1/y) for CSR rows of 1/x and a dense (words, references) tile of 1/y."""
    overlaps = np.zeros((len(row_starts) - 1, tile_reciprocals.shape[1]), dtype=np.float32)
    for row in range(len(overlaps)):
        total = overlaps[row]
        for entry in range(row_starts[row], row_starts[row + 1]):
            reciprocal, others = reciprocals[entry], tile_reciprocals[words[entry]]
            # Each reference has its own sum, so the loop vectorises without reordering any addition.
            for reference in range(len(total)):
                total[reference] += np.float32(1) / (reciprocal + others[reference])
    return overlaps
