"""The Gaussian posterior q(η) of the classifier's weights under Böhning's bound [18, 21].

Shapes: C classes, F topics. A = ½(I − 11ᵀ/C) is Böhning's curvature and S = Σ ⟨r rᵀ⟩ the topics' scatter.
"""

import numpy as np
from scipy import linalg

from rtm.validation import Array


def times_curvature(scores: Array, axis: int) -> Array:
    """Multiply by A along the axis of classes."""
    return 0.5 * (scores - scores.mean(axis=axis, keepdims=True))


class WeightCovariance:
    """V = (A ⊗ S + diag α)⁻¹ in C·F³ operations rather than C³F³.

    V⁻¹ is block-diagonal plus rank F, so V_cc' = δ_cc'·B_c + B_c H B_c' with B_c = (½S + diag α_c)⁻¹.

    Attributes:
        variances: the diagonal of V, (C, F).
        curvature: V's part of G = ⟨ηᵀAη⟩, (F, F).
        log_determinant: log det V.
    """

    def __init__(self, scatter: Array, precisions: Array) -> None:
        n_classes, n_topics = precisions.shape
        self._blocks = np.empty((n_classes, n_topics, n_topics))
        self.log_determinant = 0.0
        # I − SB/2C is the mean of diag(α_c)·B_c, which has no cancellation when α is small beside S.
        capacitance = np.zeros_like(scatter)
        for block, precision in zip(self._blocks, precisions, strict=True):
            block[:], log_determinant = _invert(0.5 * scatter + np.diag(precision))
            self.log_determinant -= log_determinant
            capacitance += precision[:, None] * block / n_classes
        factors = linalg.lu_factor(capacitance, check_finite=False)
        self.log_determinant -= np.log(np.abs(np.diag(factors[0]))).sum()
        self._coupling = linalg.lu_solve(factors, scatter / (2 * n_classes), check_finite=False)

        # Centring the blocks gives Σ_c B_c H B_c − BHB/C without subtracting two large matrices.
        mean_block = self._blocks.mean(axis=0)
        self.variances = np.empty_like(precisions)
        self.curvature = 0.5 * (n_classes - 1) * mean_block
        mean_coupled = mean_block @ self._coupling
        for variance, block in zip(self.variances, self._blocks, strict=True):
            coupled = block @ self._coupling
            variance[:] = np.diag(block) + np.einsum("ij,ij->i", coupled, block)
            self.curvature += 0.5 * (coupled - mean_coupled) @ (block - mean_block)

    def dot(self, weights: Array) -> Array:
        """Return V·vec(weights), shaped (C, F) like the weights."""
        blockwise = (self._blocks @ weights[:, :, None])[:, :, 0]
        return blockwise + self._blocks @ (self._coupling @ blockwise.sum(axis=0))


def _invert(matrix: Array) -> tuple[Array, float]:
    """Return the inverse and the log determinant of a positive definite matrix."""
    factor = linalg.cholesky(matrix, lower=True, check_finite=False)
    log_determinant = 2 * np.log(np.diag(factor)).sum()
    lower, _ = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)
    return lower + np.tril(lower, -1).T, log_determinant
