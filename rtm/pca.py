"""Principal components, for topics and for the pipeline's descriptors. It imports NumPy alone."""

import numpy as np

ROUNDING = 1e-5
"""Relative sizes below this are float32 rounding."""


def principal_components(scatter: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues of a scatter or Gram matrix, in falling order, and their eigenvectors."""
    variances, axes = np.linalg.eigh(scatter.astype(np.float64))
    variances, axes = variances[::-1][:count], axes[:, ::-1][:, :count]
    return variances, axes * np.copysign(1, np.cos(np.arange(len(axes))) @ axes)  # or rounding would choose the signs


def whitening(scatter: np.ndarray, count: int | None = None) -> np.ndarray:
    """Return the leading eigenvectors over the roots of their eigenvalues, up to the matrix's rank."""
    variances, axes = principal_components(scatter, count)
    kept = variances > ROUNDING * variances.max(initial=1)
    return (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
