"""One modality's training rows, and the geometry in which its weights take their steps.

Rows are centred, x = v − K·p̄ with p̄ the mean word frequencies, by tying the topic bias to b = −Wᵀp̄. Steps are
preconditioned by a diagonal metric D that favours rare words. Shapes: M rows, N words, F topics.
"""

import numpy as np
from scipy import sparse

from rtm.contrastive import GaussianLayer, TopicLayer
from rtm.tempering import normalise, reciprocal, scale_rows
from rtm.validation import Array, Block, Matrix, to_array

DENSE_FROM = 0.04
"""The share of non-zero counts from which BLAS beats a sparse product."""
GRAM_ROWS = 2000
"""Up to this many rows, and no more than there are words, their inner products are kept."""
SMOOTHING = 0.1
"""Added to every word's frequency, as a share of the mean frequency."""
METRIC_POWER = 0.5
"""D = p̄^−power: 0 is plain gradient ascent, 1 the softmax's own curvature, which overrates rare words."""
ROUNDING = 1e-5
"""Relative sizes below this are float32 rounding."""


class WordSpace:
    """Products with the centred rows X, which are never stored, so that sparse rows stay sparse.

    Attributes:
        roots: tempered counts v, scaled so that xᵀDx = 1, (M, N).
        lengths: K = Σv, (M,).
        present: whether a row has this modality, (M,).
        frequencies: p̄, (N,).
        start_bias: the a that reconstructs p̄ without topics, (N,).
        curvature: the variance of each visible unit at that a, (N,).
        metric: the diagonal of D, (N,); 0 for a word that no row uses.
    """

    def __init__(self, values: Matrix, dense: bool = False) -> None:
        self.kind = GaussianLayer if dense else TopicLayer
        roots = normalise(Block(values, dense)).astype(np.float32, copy=False)
        roots = roots if dense else _in_fastest_format(roots)
        lengths = self.kind.lengths(roots)
        self.present = lengths > 0
        self.frequencies = roots.sum(axis=0, dtype=np.float64).astype(np.float32) / (float(lengths.sum()) or 1)
        n_rows, n_words = roots.shape
        if dense:
            self.start_bias, self.curvature = self.frequencies, np.ones(n_words, np.float32)
            self.metric = self.curvature
        else:
            self.curvature = (self.frequencies + SMOOTHING / n_words) / (1 + SMOOTHING)
            self.start_bias = np.log(self.curvature)
            self.metric = (n_words * self.curvature) ** -METRIC_POWER * (self.frequencies > 0)

        weighted_mean = self.metric * self.frequencies
        squared_norms = (roots * roots) @ self.metric - lengths * (
            2 * (roots @ weighted_mean) - lengths * (self.frequencies @ weighted_mean)
        )
        factors = np.sqrt(reciprocal(squared_norms, floor=ROUNDING))
        self.roots, self.lengths = scale_rows(roots, factors), lengths * factors
        self._gram: Array | None = None
        if n_rows <= min(n_words, GRAM_ROWS):
            centred = (self.dense_rows(np.arange(n_rows)) - np.outer(self.lengths, self.frequencies)) * self.metric**0.5
            self._gram = centred @ centred.T

    def dense_rows(self, rows: Array) -> Array:
        return to_array(self.roots[rows])

    def layer(self, weights: Array, word_bias: Array) -> TopicLayer:
        """Return the layer whose topic bias centres the rows."""
        return self.kind(weights, word_bias, -self.frequencies @ weights)

    def activations(self, weights: Array) -> Array:
        """Return XW, (M, F)."""
        return self.roots @ weights - np.outer(self.lengths, self.frequencies @ weights)

    def precondition(self, weight_gradient: Array, bias_gradient: Array) -> Array:
        """Return the direction for W, given the gradients for W and for the b that is tied to it."""
        return self.metric[:, None] * (weight_gradient - np.outer(self.frequencies, bias_gradient))

    def combine(self, coefficients: Array) -> Array:
        """Return DXᵀ·coefficients, (N, F): the direction for W of a gradient with respect to the activations."""
        coefficients = coefficients.astype(np.float32, copy=False)
        return self.precondition(self.roots.T @ coefficients, self.lengths @ coefficients)

    def combined_activations(self, coefficients: Array) -> Array:
        """Return activations(combine(coefficients)), without visiting the words when the rows are few."""
        if self._gram is None:
            return self.activations(self.combine(coefficients))
        return self._gram @ coefficients.astype(np.float32, copy=False)

    def norm(self, weights: Array) -> float:
        """Return the size of weights, or of a step, in the metric's geometry."""
        return float(np.einsum("nf,nf->n", weights, weights) @ reciprocal(self.metric)) ** 0.5


def _in_fastest_format(matrix: Matrix) -> Matrix:
    used = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if used < DENSE_FROM * matrix.shape[0] * matrix.shape[1]:
        return sparse.csr_array(matrix)
    return to_array(matrix)
