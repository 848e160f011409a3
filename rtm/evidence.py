"""The evidence of a linear-Gaussian model of the targets: a cheap judge of topics and of modalities.

The model is targets = features·w + noise, with one prior precision for each modality's w.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from rtm.validation import Array

ITERATIONS = 8
RIDGES = np.geomspace(1e-2, 1e3, 26)
"""Ratios of prior to noise precision, for features of unit length."""


def log_evidence(features: Array, targets: Array) -> float:
    """Return the log evidence per class, up to a constant, at the best prior and noise precisions."""
    scatter, moments, total = _centred_moments(features, targets)
    variances, axes = linalg.eigh(scatter, driver="evd", check_finite=False)
    explained = ((axes.T @ moments) ** 2).sum(axis=1)
    shrunk = variances + RIDGES[:, None]
    residuals = total - (explained / shrunk).sum(axis=1)
    return float(np.max(-0.5 * (len(features) * np.log(residuals) + np.log(shrunk / RIDGES[:, None]).sum(axis=1))))


def modality_weights(blocks: Sequence[Array], targets: Array) -> Array:
    """Return the modalities' shares of the prior variance that maximise the evidence, by MacKay's updates."""
    if len(blocks) == 1:
        return np.ones(1)
    features = np.hstack(blocks)
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    scatter, moments, total = _centred_moments(features, targets)
    ridges = np.full(len(blocks), float(len(blocks)))
    for _ in range(ITERATIONS):
        covariance = linalg.inv(scatter + np.diag(ridges[owners]), check_finite=False)
        weights = covariance @ moments
        determined = np.bincount(owners, np.einsum("ij,ij->i", covariance, scatter))
        noise = (total - np.vdot(weights, moments)) / len(features)
        sizes = np.bincount(owners, (weights**2).sum(axis=1))
        ridges = np.divide(noise * determined, sizes, out=np.full_like(ridges, np.inf), where=sizes > 1e-12)
        ridges = np.clip(ridges, RIDGES[0], 10 * RIDGES[-1])
    return (1 / ridges) / (1 / ridges).sum()


def _centred_moments(features: Array, targets: Array) -> tuple[Array, Array, float]:
    features = features - features.mean(axis=0, dtype=np.float64)
    targets = targets - targets.mean(axis=0)
    return features.T @ features, features.T @ targets, float(np.vdot(targets, targets))
