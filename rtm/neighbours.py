"""What unlabelled rows tell the classifier: the directions in which whole neighbourhoods of rows differ.

Nothing here sees a label, so the rows may be of any classes, in any shares.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse

from rtm.row_space import reciprocal, unit_rows
from rtm.validation import Array

NEIGHBOURS = 10
ONE_SIDED = 0.1
"""The strength of a link that only one of two rows asks for."""
DIFFUSION = 0.85
"""The share of a row's smoothed features that comes from its neighbours."""
DIFFUSION_STEPS = 20
KEPT = (0.09, 0.135)
"""The squared length that this leaves of unit rows of pure noise, and the least that it leaves of real collections."""
AXES = 24
"""Of each block, by which neighbours are found. The weaker ones mostly tell scenes apart."""
DIRECTIONS = 48
EVEN_DIRECTIONS = 8
"""About this many of the strongest are brought to one size, so that a few large clusters do not hide the rest."""
RIDGE = 0.3
CHUNK_ROWS = 500


def smooth_directions(blocks: Sequence[Array], groups: Array) -> tuple[Array, float]:
    """Return the linear map, (features, directions), that best predicts centred rows as their neighbours see them.

    With it comes how clearly there are neighbourhoods at all, from 0 to 1.
    """
    outlines = [unit_rows(block @ _leading(block, AXES)[1]) * np.linalg.norm(block) for block in blocks]
    features, outline = (unit_rows(np.hstack(parts)).astype(np.float32) for parts in (blocks, outlines))
    smoothed = smooth_rows(outline, groups)
    clarity = float(np.interp(np.square(smoothed).sum(axis=1).mean(), KEPT, (0, 1)))
    targets = _evened(smoothed - smoothed.mean(axis=0), outline)
    scatter = (features.T @ features).astype(np.float64) + RIDGE * np.eye(features.shape[1])
    return linalg.solve(scatter, features.T @ targets, assume_a="pos"), clarity


def smooth_rows(rows: Array, groups: Array) -> Array:
    """Return unit rows as their neighbours, and theirs in turn, see them."""
    graph, smoothed = neighbour_graph(rows, groups), rows
    for _ in range(DIFFUSION_STEPS):
        smoothed = DIFFUSION * (graph @ smoothed) + (1 - DIFFUSION) * rows
    return smoothed


def _evened(smoothed: Array, outline: Array) -> Array:
    """Return the rows' leading coordinates, each faded as far as smoothing has worn it down like the median one."""
    variances, axes = _leading(smoothed, min(smoothed.shape))
    kept = variances / (np.square(outline @ axes).sum(axis=0) + 1e-6)
    trust = np.maximum(1 - np.median(kept) * reciprocal(kept[:DIRECTIONS]), 0)
    coordinates = unit_rows(smoothed) @ axes[:, :DIRECTIONS]
    sizes = np.square(coordinates).sum(axis=0)
    return coordinates * trust / np.sqrt(sizes + sizes[: EVEN_DIRECTIONS + 1].min() + 1e-3)


def _leading(rows: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues of the rows' scatter, and their axes."""
    variances, axes = linalg.eigh(rows.T @ rows, driver="evd")
    return variances[::-1][:count], axes[:, ::-1][:, :count]


def neighbour_graph(features: Array, groups: Array) -> sparse.csr_array:
    """Return the degree-normalised graph of unit rows' cosines with their nearest neighbours in other groups.

    Rows of one group share a scene, and would otherwise be each other's only neighbours.
    """
    n_rows, n_neighbours = len(features), min(NEIGHBOURS, len(features))
    nearest, strengths = np.empty((n_rows, n_neighbours), int), np.empty((n_rows, n_neighbours), features.dtype)
    for rows in (slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)):
        cosines = features[rows] @ features.T
        cosines[groups[rows, None] == groups] = 0
        nearest[rows] = np.argpartition(cosines, -n_neighbours, axis=1)[:, -n_neighbours:]
        strengths[rows] = np.maximum(np.take_along_axis(cosines, nearest[rows], axis=1), 0)
    asked = sparse.csr_array(
        (strengths.ravel(), nearest.ravel(), n_neighbours * np.arange(n_rows + 1)), (n_rows, n_rows)
    )
    graph = asked.minimum(asked.T) + ONE_SIDED * (asked + asked.T)
    scale = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    return (scale @ graph @ scale).tocsr()
