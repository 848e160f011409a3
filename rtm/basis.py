"""The features that the default's weights multiply. They are learned from the rows alone, before any label.

Shapes: M rows, F topics, L landmarks. x is a row's topics less their mean, with a length of at most 1 in each modality.
"""

from typing import NamedTuple, Self

import numpy as np

from rtm.neighbours import neighbourhood_directions
from rtm.pca import whitening
from rtm.pretraining import STRONG_TOPICS
from rtm.row_space import unit_rows
from rtm.validation import Array

LANDMARKS = 600
"""Shared among the modalities."""
BEND = 4.0
"""γ in the curved kernel, exp(γ·cosine)."""


class Basis(NamedTuple):
    neighbourhoods: Array
    """From x to the directions in which clusters of rows differ, (F, directions)"""
    landmarks: Array
    """Rows' x, times γ, (modalities, F / modalities, L)"""
    whitening: Array
    """K(landmarks, landmarks)^−½, with zeros beyond its rank, (modalities, L, L)"""
    curved_mean: Array
    """Over the rows that have each modality, (modalities, 1, L)"""

    @classmethod
    def of(cls, deviations: Array, shares: Array, groups: Array, rng: np.random.Generator) -> Self:
        """Learn from a sample's x, (M, F), in which each modality counts by its share."""
        roots, blocks = np.sqrt(shares, dtype=np.float32), np.hsplit(deviations, len(shares))
        emphasis = np.repeat(roots, blocks[0].shape[1])
        # The weaker topics mostly tell scenes apart.
        outlines = [root * unit_rows(block[:, :STRONG_TOPICS]) for root, block in zip(roots, blocks, strict=True)]
        directions = neighbourhood_directions(deviations * emphasis, unit_rows(np.hstack(outlines)), groups)
        n_landmarks = min(len(deviations), -(-LANDMARKS // len(blocks)))
        curves = zip(*(_curve(block, n_landmarks, rng) for block in blocks), strict=True)
        return cls(emphasis[:, None] * directions, *(np.array(parts, np.float32) for parts in curves))

    @classmethod
    def empty(cls, n_modalities: int, n_topics: int) -> Self:
        shapes = (n_topics // n_modalities, 0), (0, 0), (1, 0)
        return cls(np.zeros((n_topics, 0), np.float32), *(np.zeros((n_modalities, *shape)) for shape in shapes))

    def curved(self, deviations: Array) -> Array:
        """Return features whose inner products approach each modality's curved kernel, by Nyström's method.

        Like x, they are centred, and 0 for a modality that a row lacks, so that lacking it is no evidence.
        """
        blocks = np.stack(np.hsplit(deviations, len(self.landmarks)), dtype=np.float64)
        features = curved_kernel(blocks @ self.landmarks) @ self.whitening - self.curved_mean
        return np.hstack(list(features * blocks.any(axis=2, keepdims=True)), dtype=np.float32)


def _curve(block: Array, n_landmarks: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """Return one modality's landmarks, whitening and mean."""
    block = block[block.any(axis=1)]
    chosen = block[rng.permutation(len(block))[:n_landmarks]]
    chosen = np.pad(chosen, ((0, n_landmarks - len(chosen)), (0, 0)))
    whitened = whitening(curved_kernel(BEND * chosen @ chosen.T))
    whitened = np.pad(whitened, ((0, 0), (0, n_landmarks - whitened.shape[1])))
    mean = curved_kernel(BEND * block @ chosen.T).sum(axis=0, keepdims=True) / max(len(block), 1)
    return BEND * chosen.T, whitened, mean @ whitened


def curved_kernel(products: Array) -> Array:
    """Return the exponential's terms from the square up, scaled to 1 for equal rows. The topics are its linear term."""
    return (np.expm1(products) - products) / (np.expm1(BEND) - BEND)
