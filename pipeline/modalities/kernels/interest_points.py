"""Space-time interest points with their descriptors, over a pyramid of three levels."""

from collections.abc import Callable

import numpy as np

from pipeline.modalities.kernels import harris3d, hog_hof
from pipeline.modalities.kernels.steadying import halve

LEVELS = 3
THRESHOLD = 1e-9
type Choose = Callable[[np.ndarray], np.ndarray]


def stip_features(
    frames: np.ndarray, *, threshold: float = THRESHOLD, choose: Choose | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Harris3D points at 12 scales, and their HOG/HOF descriptors, for uint8 (frames, height, width).

    Returns (n, 5) rows of t, y, x, σ², τ² in the input's units, ordered by t, and (n, 162) descriptors.
    `choose` gets such rows with a sixth column, the strength, and gives the indices of those worth describing.
    """
    if frames.ndim != 3 or frames.dtype != np.uint8:
        raise ValueError(f"frames must be uint8 (frames, height, width), not {frames.dtype} {frames.shape}")
    if frames.size == 0:
        return np.zeros((0, 5)), np.zeros((0, hog_hof.WIDTH), np.float32)
    return features_of_halved(halve(frames), threshold=threshold, scales=len(harris3d.SIGMA2), choose=choose)


def features_of_halved(
    halved: np.ndarray, *, threshold: float, scales: int, choose: Choose | None
) -> tuple[np.ndarray, np.ndarray]:
    """`stip_features` from its second step on, with this many spatial scales at each level."""
    pyramid = [halved]
    while len(pyramid) < LEVELS:
        pyramid.append(halve(pyramid[-1]))
    by_level = [harris3d.find_points(level, threshold, scales) for level in pyramid]
    found = np.concatenate(by_level)
    levels = np.repeat(np.arange(LEVELS), [len(points) for points in by_level])
    points = found.copy()
    points[:, 1:3] *= 2.0 ** (levels[:, None] + 1)
    points[:, 3] *= 4.0**levels

    kept = choose(points) if choose else np.arange(len(points))
    kept = kept[np.argsort(points[kept, 0], kind="stable")]
    descriptors = np.empty((len(kept), hog_hof.WIDTH), np.float32)
    for level in np.unique(levels[kept]):
        here = levels[kept] == level
        descriptors[here] = hog_hof.describe_points(pyramid[level], found[kept[here]])
    return points[kept, :5], descriptors
