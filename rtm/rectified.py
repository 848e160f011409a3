"""Rectified topics r = max(0, t) with t ~ N(β, 1): their mean [4] and their variational posterior [23, 28–32]."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtr

from rtm.validation import Array


class TopicPosterior(NamedTuple):
    """Moments of q(t) ∝ N(t | β, 1)·exp(h·r − ½g·r²)."""

    mean: Array
    """⟨r⟩"""
    variance: Array
    """⟨r²⟩ − ⟨r⟩²"""
    shift: Array
    """⟨t⟩ − β, the gradient of the bound with respect to β"""
    divergence: Array
    """KL(q ‖ N(β, 1))"""


def rectified_moments(beta: Array) -> tuple[Array, Array]:
    """Return the mean of r, β·Φ(β) + φ(β), and its variance, from E[r²] = β·E[r] + Φ(β)."""
    active = ndtr(beta)
    mean = beta * active + np.exp(-0.5 * beta**2) / math.sqrt(2 * math.pi)
    return mean, np.maximum(mean * (beta - mean) + active, 0)


def rectified_mean(beta: Array) -> Array:
    return rectified_moments(beta)[0]


def topic_posterior(beta: Array, h: Array, g: float) -> TopicPosterior:
    """Return the moments of q(t): a Gaussian truncated to t > 0 joined to the prior truncated to t < 0."""
    variance = 1 / (1 + g)
    deviation = math.sqrt(variance)
    centre = variance * (beta + h)
    z = centre / deviation
    # ½z² − ½β², expanded so that nothing large cancels when β is in the hundreds.
    exponent = 0.5 * variance * (h * (2 * beta + h) - g * beta**2)
    log_active = math.log(deviation) + exponent + log_ndtr(z)
    log_inactive = log_ndtr(-beta)
    active = expit(log_active - log_inactive)
    active_mean = centre + deviation * _inverse_mills_ratio(z)
    mean = active * active_mean
    second_moment = active * (variance + centre * active_mean)
    # Integrating q's derivative by parts gives ⟨t⟩ − β = h·P(t > 0) − g·⟨r⟩.
    shift = h * active - g * mean
    divergence = h * mean - 0.5 * g * second_moment - np.logaddexp(log_active, log_inactive)
    return TopicPosterior(mean, second_moment - mean**2, shift, divergence)


def _inverse_mills_ratio(x: Array) -> Array:
    """Return φ(x)/Φ(x)."""
    return math.sqrt(2 / math.pi) / erfcx(x / -math.sqrt(2))
