"""What unlabelled rows tell the classifier: the directions in which whole neighbourhoods of rows differ.

Nothing here sees a label, so the rows may be of any classes, in any shares.
"""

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
DIRECTIONS = 48
RIDGE = 0.3


def smooth_directions(features: Array, groups: Array) -> Array:
    """Return the linear map, (features, directions), that best predicts centred rows as their neighbours see them."""
    features = unit_rows(features).astype(np.float32)
    graph, smoothed = neighbour_graph(features, groups), features
    for _ in range(DIFFUSION_STEPS):
        smoothed = DIFFUSION * (graph @ smoothed) + (1 - DIFFUSION) * features
    smoothed = unit_rows(smoothed - smoothed.mean(axis=0))
    leading = linalg.eigh(smoothed.T @ smoothed, driver="evd")[1][:, -DIRECTIONS:]
    scatter = (features.T @ features).astype(np.float64) + RIDGE * np.eye(features.shape[1])
    return linalg.solve(scatter, features.T @ (smoothed @ leading), assume_a="pos")


def neighbour_graph(features: Array, groups: Array) -> sparse.csr_array:
    """Return the degree-normalised graph of unit rows' cosines with their nearest neighbours in other groups.

    Rows of one group share a scene, and would otherwise be each other's only neighbours.
    """
    n_rows, n_neighbours = len(features), min(NEIGHBOURS, len(features))
    cosines = features @ features.T
    cosines[groups[:, None] == groups] = 0
    nearest = np.argpartition(cosines, -n_neighbours, axis=1)[:, -n_neighbours:]
    strengths = np.maximum(np.take_along_axis(cosines, nearest, axis=1), 0)
    asked = sparse.csr_array((strengths.ravel(), nearest.ravel(), n_neighbours * np.arange(n_rows + 1)), cosines.shape)
    graph = asked.minimum(asked.T) + ONE_SIDED * (asked + asked.T)
    scale = sparse.diags_array(np.sqrt(reciprocal(graph.sum(axis=1))))
    return (scale @ graph @ scale).tocsr()
