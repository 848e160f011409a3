"""The default's q(η) [18, 21]. With Böhning's bound taken at ψ = 0, it is that of a ridge regression.

Shapes: M rows, K features, C classes.
"""

import numpy as np
from scipy import linalg

from rtm.pca import ROUNDING
from rtm.validation import Array, members_of

CHUNK_ROWS = 4096
"""Single precision is twice as fast, and exact enough for a sum of this many."""


def ridge_regression(features: Array, values: Array, groups: Array) -> tuple[Array, Array]:
    """Return the weights (ΦᵀΦ + I)⁻¹Φᵀy, (K, C), and each row's residuals under a fit without its group, (M, C).

    The `features` Φ are overwritten.
    """
    chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, len(features), CHUNK_ROWS)]
    precision = np.eye(features.shape[1])
    for chunk in chunks:
        precision += features[chunk].T @ features[chunk]
    precision[np.diag_indices_from(precision)] *= 1 + ROUNDING / 10  # rounding must not make it indefinite
    factor = linalg.cholesky(precision, lower=True, overwrite_a=True, check_finite=False).astype(np.float32)
    for chunk in chunks:  # whitened features Z, so that the hat matrix is ZZᵀ
        features[chunk] = linalg.solve_triangular(factor, features[chunk].T, lower=True, check_finite=False).T
    whitened_weights = features.T @ values.astype(np.float32)
    residuals = values - features @ whitened_weights
    held_out = residuals / (1 - np.einsum("mk,mk->m", features, features))[:, None]
    for rows in members_of(groups):
        held_out[rows] = _without_group(features[rows].astype(np.float64), residuals[rows])
    weights = linalg.solve_triangular(factor, whitened_weights, trans="T", lower=True, check_finite=False)
    return weights.astype(np.float64), held_out


def _without_group(whitened: Array, residuals: Array) -> Array:
    """Return (I − ZZᵀ)⁻¹·residuals, by Woodbury's identity if the group has more rows than there are features."""
    n_rows, n_features = whitened.shape
    if n_rows <= n_features:
        return np.linalg.solve(np.eye(n_rows) - whitened @ whitened.T, residuals)
    return residuals + whitened @ np.linalg.solve(np.eye(n_features) - whitened.T @ whitened, whitened.T @ residuals)


def invert(matrix: Array, *, out: Array) -> float:
    """Write the inverse of a positive definite matrix to `out`, and return the matrix's log determinant."""
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    log_determinant = 2 * np.log(np.diag(factor)).sum()
    inverse_factor, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
    np.matmul(inverse_factor.T, inverse_factor, out=out)
    return log_determinant
