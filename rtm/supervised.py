"""The supervised term of the M-step [24, 26], in the span of the training rows.

That term's gradient is a combination of rows, so W = W₀ + DXᵀ·coefficients, and only the coefficients are kept.
"""

from collections.abc import Sequence

import numpy as np

from rtm.contrastive import TopicLayer
from rtm.rectified import rectified_mean
from rtm.tempering import RESTING_ACTIVATION, fix_length, length_factors, unit_rows
from rtm.validation import Array
from rtm.word_space import WordSpace

STEP = 0.1
"""The size of an M-step, as a share of the weights' size."""


class SupervisedTopics:
    """Every modality's topics, as the M-step moves them away from their unsupervised start.

    A step replaces arrays and never changes them, so a shallow copy is an independent fit.
    """

    def __init__(self, spaces: Sequence[WordSpace], layers: Sequence[TopicLayer]) -> None:
        self.spaces, self._start = spaces, layers
        self._sizes = [space.norm(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._activations = [space.activations(layer.weights) for space, layer in zip(spaces, layers, strict=True)]
        self._coefficients = [np.zeros_like(activations) for activations in self._activations]
        self.present = np.repeat([space.present for space in spaces], len(layers[0].topic_bias), axis=0).T

    def beta(self, rows: Array) -> Array:
        """Return the activations of some rows, every modality side by side."""
        return np.hstack([fix_length(activations[rows]) for activations in self._activations]) + RESTING_ACTIVATION

    def expected(self, rows: Array) -> Array:
        """Return E[r] of some rows."""
        return rectified_mean(self.beta(rows)) * self.present[rows]

    def gradients(self, rows: Array, shifts: Array) -> list[Array]:
        """Carry ⟨t⟩ − β of some rows back through the fixing of their length, to each modality's XW."""
        gradients = []
        for activations, shift in zip(self._activations, np.hsplit(shifts, len(self.spaces)), strict=True):
            axes = unit_rows(activations[rows])
            gradient = np.zeros_like(activations)
            gradient[rows] = shift - axes * np.einsum("mf,mf->m", axes, shift)[:, None]
            gradients.append(gradient * length_factors(activations)[:, None])
        return gradients

    def step(self, rows: Array, shifts: Array) -> None:
        """Take one step up the bound. The modalities share its length by how much each can gain."""
        gradients = self.gradients(rows, shifts)
        # Scaling by each W's size makes the direction independent of that arbitrary scale.
        directions = [size**2 * gradient for size, gradient in zip(self._sizes, gradients, strict=True)]
        changes = [space.combined_activations(d) for space, d in zip(self.spaces, directions, strict=True)]
        squared = sum(
            float(np.vdot(direction, change)) / size**2
            for direction, change, size in zip(directions, changes, self._sizes, strict=True)
            if size > 0
        )
        rate = STEP / squared**0.5 if squared > 0 else 0.0
        self._coefficients = [old + rate * new for old, new in zip(self._coefficients, directions, strict=True)]
        self._activations = [old + rate * new for old, new in zip(self._activations, changes, strict=True)]

    def layers(self) -> list[TopicLayer]:
        return [
            space.layer(start.weights + space.combine(coefficients), start.word_bias)
            for space, start, coefficients in zip(self.spaces, self._start, self._coefficients, strict=True)
        ]
