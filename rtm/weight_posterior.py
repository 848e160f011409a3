"""The Gaussian posterior q(η) of the classifier's weights under Böhning's bound [18, 21].

Shapes: C classes, F topics. A is Böhning's curvature and S = Σ ⟨r rᵀ⟩ the topics' scatter.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from rtm.likelihoods import Likelihood
from rtm.ridge import invert
from rtm.validation import Array


class WeightCovariance(NamedTuple):
    """All that the E-step needs of the CF × CF covariance V."""

    variances: Array
    """The diagonal of V, (C, F)"""
    curvature: Array
    """V's part of G = ⟨ηᵀAη⟩, (F, F)"""
    log_determinant: float


def weight_posterior(
    scatter: Array, precisions: Array, linear_term: Array, likelihood: Likelihood
) -> tuple[Array, WeightCovariance]:
    """Return the mean V·vec(R) and the covariance V = (A ⊗ S + diag α)⁻¹."""
    if likelihood.exclusive:
        return _coupled_posterior(scatter, precisions, linear_term)
    block, curvature, log_determinant = np.empty_like(scatter), np.zeros_like(scatter), 0.0
    mean, variances = np.empty_like(precisions), np.empty_like(precisions)
    for tag, precision in enumerate(precisions):
        log_determinant -= invert(likelihood.curvature * scatter + np.diag(precision), out=block)
        curvature += likelihood.curvature * block
        mean[tag], variances[tag] = linear_term[tag] @ block, np.diag(block)
    return mean, WeightCovariance(variances, curvature, log_determinant)


def _coupled_posterior(scatter: Array, precisions: Array, linear_term: Array) -> tuple[Array, WeightCovariance]:
    """For a softmax, in C·F³ operations rather than C³F³.

    V⁻¹ is block-diagonal plus rank F, so V_cc' = δ_cc'·B_c + B_c H B_c' with B_c = (½S + diag α_c)⁻¹.
    """
    n_classes, n_topics = precisions.shape
    blocks = np.empty((n_classes, n_topics, n_topics))
    log_determinant = 0.0
    # I − SB/2C is the mean of diag(α_c)·B_c, which has no cancellation when α is small beside S.
    capacitance = np.zeros_like(scatter)
    for block, precision in zip(blocks, precisions, strict=True):
        log_determinant -= invert(0.5 * scatter + np.diag(precision), out=block)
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
