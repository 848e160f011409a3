"""The Gaussian posterior q(η) of the classifier's weights under Böhning's bound [18, 21].

Shapes: C classes, F topics. A is Böhning's curvature and S = Σ ⟨r rᵀ⟩ the topics' scatter.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from rtm.likelihoods import Likelihood
from rtm.validation import Array


class WeightCovariance(NamedTuple):
    """All that the E-step needs of the CF × CF covariance V."""

    variances: Array
    """The diagonal of V, summed over the weights that share a precision, (C or 1, F)"""
    curvature: Array
    """V's part of G = ⟨ηᵀAη⟩, (F, F)"""
    log_determinant: float


def weight_posterior(
    scatter: Array, precisions: Array, linear_term: Array, likelihood: Likelihood
) -> tuple[Array, WeightCovariance]:
    """Return the mean V·vec(R) and the covariance V = (A ⊗ S + diag α)⁻¹. One row of α serves every class."""
    if likelihood.exclusive and len(precisions) > 1:
        return _coupled_posterior(scatter, precisions, linear_term)
    copies = sharing(len(linear_term), precisions, likelihood)
    block, curvature, log_determinant = np.empty_like(scatter), np.zeros_like(scatter), 0.0
    means, variances = [], []
    for precision, terms in zip(precisions, np.split(linear_term, len(precisions)), strict=True):
        log_determinant -= copies * _invert(likelihood.curvature * scatter + np.diag(precision), out=block)
        curvature += copies * likelihood.curvature * block
        means.append(terms @ block)
        variances.append(copies * np.diag(block))
    return np.vstack(means), WeightCovariance(np.array(variances), curvature, log_determinant)


def sharing(n_classes: int, precisions: Array, likelihood: Likelihood) -> int:
    """Return how many free weights have each precision. Under a softmax, a shift of all classes is not one."""
    return n_classes - likelihood.exclusive if len(precisions) == 1 else 1


def _coupled_posterior(scatter: Array, precisions: Array, linear_term: Array) -> tuple[Array, WeightCovariance]:
    """For a softmax with a precision for each weight, in C·F³ operations rather than C³F³.

    V⁻¹ is block-diagonal plus rank F, so V_cc' = δ_cc'·B_c + B_c H B_c' with B_c = (½S + diag α_c)⁻¹.
    """
    n_classes, n_topics = precisions.shape
    blocks = np.empty((n_classes, n_topics, n_topics))
    log_determinant = 0.0
    # I − SB/2C is the mean of diag(α_c)·B_c, which has no cancellation when α is small beside S.
    capacitance = np.zeros_like(scatter)
    for block, precision in zip(blocks, precisions, strict=True):
        log_determinant -= _invert(0.5 * scatter + np.diag(precision), out=block)
        capacitance += precision[:, None] / n_classes * block
    factors = linalg.lu_factor(capacitance, check_finite=False)
    log_determinant -= np.log(np.abs(np.diag(factors[0]))).sum()
    coupling = linalg.lu_solve(factors, scatter / (2 * n_classes), check_finite=False)  # H

    blockwise_mean = (blocks @ linear_term[:, :, None])[:, :, 0]
    mean = blockwise_mean + blocks @ (coupling @ blockwise_mean.sum(axis=0))

    mean_block = blocks.mean(axis=0)
    mean_coupled = mean_block @ coupling
    variances = np.empty_like(precisions)
    curvature = (n_classes - 1) * mean_block
    for variance, block in zip(variances, blocks, strict=True):
        coupled = block @ coupling
        variance[:] = np.diag(block) + np.einsum("ij,ij->i", coupled, block)
        # Centring gives Σ_c B_c H B_c − BHB/C without subtracting two large matrices.
        curvature += (coupled - mean_coupled) @ (block - mean_block)
    return mean, WeightCovariance(variances, 0.5 * curvature, log_determinant)


def _invert(matrix: Array, *, out: Array) -> float:
    """Write the inverse of a positive definite matrix to `out`, and return the matrix's log determinant."""
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    log_determinant = 2 * np.log(np.diag(factor)).sum()
    inverse_factor, _ = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)
    np.matmul(inverse_factor.T, inverse_factor, out=out)
    return log_determinant
