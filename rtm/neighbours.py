"""What unlabelled rows tell the classifier: the directions in which whole neighbourhoods of rows differ.

Nothing here sees a label, so the rows may be of any classes, in any shares. Shapes: M rows, F topics.
"""

import numpy as np
from scipy import linalg, sparse

from rtm.pca import principal_components
from rtm.row_space import reciprocal, unit_rows
from rtm.validation import Array

NEIGHBOURS = 10
DIFFUSION, DIFFUSION_STEPS = 0.85, 20
"""The share of a row's smoothed features that comes from its neighbours, and steps enough for that to settle."""
DIRECTIONS, EVEN_FROM = 24, 0.25
"""Those above that share of the largest variance get much the same size, so that large clusters do not hide others."""
RIDGE = 0.3
SAME_GROUP = 1e-3
"""So rows of one group are neighbours only where there are no others."""
CHUNK_ROWS = 500


def neighbourhood_directions(rows: Array, outlines: Array, groups: Array) -> Array:
    """Return the linear map, (F, directions), that best predicts how the neighbours of each of the `rows` look.

    Neighbours are found by the `outlines`, which are of unit length. The rows' images have a mean square of 1.
    """
    graph, smoothed = neighbour_graph(outlines, groups), outlines
    for _ in range(DIFFUSION_STEPS):
        smoothed = DIFFUSION * (graph @ smoothed) + (1 - DIFFUSION) * outlines
    smoothed = unit_rows(smoothed - smoothed.mean(axis=0))
    variances, axes = principal_components(smoothed.T @ smoothed, DIRECTIONS)
    targets = smoothed @ axes * np.sqrt(reciprocal(variances + EVEN_FROM * variances[0], floor=1e-3))
    scatter = (rows.T @ rows).astype(np.float64) + RIDGE * np.eye(rows.shape[1])
    directions = linalg.solve(scatter, rows.T @ targets, assume_a="pos").astype(np.float32)
    return directions * np.sqrt(len(rows) * reciprocal(np.square(rows @ directions).sum()[None], floor=1e-6))


def neighbour_graph(rows: Array, groups: Array) -> sparse.csr_array:
    """Return the degree-normalised graph of unit rows' cosines with their nearest neighbours in other groups.

    Rows of one group share a scene, and would otherwise be each other's only neighbours.
    """
    n_rows, n_neighbours = len(rows), min(NEIGHBOURS, len(rows))
    nearest, strengths = np.empty((n_rows, n_neighbours), int), np.empty((n_rows, n_neighbours), rows.dtype)
    for chunk in (slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS)):
        cosines = rows[chunk] @ rows.T
        cosines[groups[chunk, None] == groups] *= SAME_GROUP
        np.fill_diagonal(cosines[:, chunk], 0)
        nearest[chunk] = np.argpartition(cosines, -n_neighbours, axis=1)[:, -n_neighbours:]
        strengths[chunk] = np.maximum(np.take_along_axis(cosines, nearest[chunk], axis=1), 0)
    links = sparse.csr_array((strengths.ravel(), nearest.ravel(), n_neighbours * np.arange(n_rows + 1)), (n_rows,) * 2)
    graph = links + links.T
    scale = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    return (scale @ graph @ scale).tocsr()
