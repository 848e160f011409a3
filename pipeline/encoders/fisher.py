"""Fisher vectors (Perronnin, Sánchez and Mensink, 2010): how a clip's descriptors would pull a Gaussian mixture.

Shapes: K Gaussians with diagonal covariance, over D whitened principal components.
"""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from pipeline.encoders.base import Arrays, Encode, Encoder, Permutation, principal_axes, project

_ITERATIONS = 8
_VARIANCE_FLOOR = 0.01  # of the whole sample's, so that no Gaussian collapses onto a repeated descriptor
_EMPTY = 1e-3  # descriptors added to each Gaussian, so that none divides by zero
_LOWEST_LOG_RATIO = -30  # smaller responsibilities would be subnormal in float32, which is many times slower


@dataclass(frozen=True)
class Fisher(Encoder):
    """With a `mirror`, every descriptor counts together with its mirror image."""

    kind = "dense"

    gaussians: int
    sample: int
    dimensions: int
    standardise: bool
    mirror: Permutation = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", 2 * self.gaussians * self.dimensions)

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """A few rounds of EM, from Gaussians of unit variance on random descriptors."""
        sample = self._pooled(sample)
        fitted = principal_axes(sample, self.dimensions, standardise=self.standardise)
        deviations = project(sample, fitted).std(axis=0)
        fitted["projection"] /= np.maximum(deviations, 1e-3 * deviations.max() or 1)
        points = project(sample, fitted)
        means = np.random.default_rng(seed).permutation(points)[: self.gaussians]
        fitted |= {"weights": np.ones((len(means), 1)), "means": means, "variances": np.ones_like(means)}
        for _ in range(_ITERATIONS):
            counts, sums, squares = _moments([points], fitted)
            counts += _EMPTY
            means = sums / counts
            variances = np.maximum(squares / counts - means**2, _VARIANCE_FLOOR)
            fitted |= {"weights": counts / counts.sum(), "means": means, "variances": variances}
        return fitted

    def load(self, fitted: Arrays) -> Encode:
        """The gradients for the means and the deviations, as signed square roots at unit length."""
        weights, means, variances = fitted["weights"], fitted["means"], fitted["variances"]

        def encode(batches: Iterable[np.ndarray]) -> np.ndarray:
            counts, sums, squares = _moments((project(self._pooled(batch), fitted) for batch in batches), fitted)
            for_means = (sums - counts * means) / np.sqrt(variances)
            for_deviations = ((squares - 2 * means * sums + counts * means**2) / variances - counts) / np.sqrt(2)
            gradients = (np.hstack([for_means, for_deviations]) / np.sqrt(weights)).ravel()
            roots = np.sign(gradients) * np.sqrt(np.abs(gradients) / (np.abs(gradients).sum() or 1))
            return np.pad(roots, (0, self.width - len(roots)))  # a small sample supports fewer Gaussians

        return encode

    def _pooled(self, descriptors: np.ndarray) -> np.ndarray:
        return np.vstack([descriptors, descriptors.take(self.mirror, axis=1)]) if self.mirror else descriptors


def _moments(batches: Iterable[np.ndarray], mixture: Arrays) -> list[np.ndarray]:
    """Σγ, Σγx and Σγx² under each Gaussian's responsibilities γ: (K, 1), (K, D) and (K, D)."""
    means, variances = mixture["means"], mixture["variances"]
    offsets = np.log(mixture["weights"]) - 0.5 * (means**2 / variances + np.log(variances)).sum(axis=1, keepdims=True)
    coefficients = np.hstack([offsets, means / variances, -0.5 / variances], dtype=np.float32)
    totals = np.zeros(coefficients.shape)
    for points in batches:
        powers = np.column_stack([np.ones(len(points), np.float32), points, points**2])
        logs = coefficients @ powers.T
        densities = np.exp(np.maximum(logs - logs.max(axis=0), _LOWEST_LOG_RATIO))
        totals += (densities / densities.sum(axis=0)) @ powers
    return np.hsplit(totals, [1, 1 + means.shape[1]])
