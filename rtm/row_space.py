"""How one modality's rows are normalised, and the geometry in which its weights take their steps.

A layer sees the square roots of a row's counts, at a fixed length. Bursts of one
word then weigh less, and neither a video's duration nor the counts' unit matters. Rows are centred, x = v − K·p̄ with
p̄ the mean of v/K, by tying the topic bias to b = −Wᵀp̄. Steps are preconditioned by a diagonal metric D that favours
rare words. Shapes: M rows, N words, F topics.
"""

import numpy as np
from scipy import sparse

from rtm.layers import GaussianLayer, TopicLayer
from rtm.pca import ROUNDING
from rtm.validation import Array, Block, Matrix, to_array

ACTIVATION_RMS = 5.0
"""The size of β, in units of the topics' noise."""
DENSE_FROM = 0.04
"""The share of non-zero counts from which BLAS beats a sparse product."""
GRAM_ROWS = 2000
"""Up to this many rows, and no more than there are words, their inner products are kept."""
SMOOTHING = 0.1
"""Added to every word's frequency, as a share of the mean frequency."""
METRIC_POWER = 0.5
"""D = p̄^−power: 0 is plain gradient ascent, 1 the softmax's own curvature, which overrates rare words."""


def normalise(block: Block) -> Matrix:
    """Return rows of unit length, as an array or a CSR array: dense values, or the square roots of frequencies."""
    counts = block.values
    if block.dense:
        return unit_rows(to_array(counts))
    counts = sparse.csr_array(counts) if sparse.issparse(counts) else counts
    roots = counts.sqrt() if sparse.issparse(counts) else np.sqrt(counts)
    return scale_rows(roots, reciprocal(np.sqrt(counts.sum(axis=1, dtype=np.float64))))


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    scaled = matrix * factors.astype(matrix.dtype)[:, None]
    return scaled.tocsr() if sparse.issparse(scaled) else scaled


def reciprocal(values: Array, *, floor: float = 0.0) -> Array:
    """Return 1/values, and 0 for values at or below the floor."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > floor)


def unit_rows(values: Array) -> Array:
    return values * reciprocal(np.linalg.norm(values, axis=1, keepdims=True))


def length_factors(activations: Array, rms: float = ACTIVATION_RMS) -> Array:
    """Return the factor on each row's counts, and so on its activations, that brings those to `rms`."""
    return rms * reciprocal(np.sqrt(np.mean(activations**2, axis=1)), floor=1e-9)


def fix_length(activations: Array, rms: float = ACTIVATION_RMS) -> Array:
    return activations * length_factors(activations, rms)[:, None]


def unit_factors(rows: Matrix, lengths: Array, frequencies: Array, metric: Array) -> Array:
    """Return the factor on each row that makes xᵀDx = 1."""
    weighted_mean = metric * frequencies
    squares = (rows * rows) @ metric - lengths * (2 * (rows @ weighted_mean) - lengths * (frequencies @ weighted_mean))
    return np.sqrt(reciprocal(squares, floor=ROUNDING))


class RowSpace:
    """Products with the centred rows X, which are never stored, so that sparse rows stay sparse.

    Attributes:
        rows: normalised rows v, scaled so that xᵀDx = 1, (M, N).
        lengths: K, or what stands for it beside b, (M,).
        present: whether a row has this modality, (M,).
        frequencies: p̄, (N,).
        start_bias: the a that reconstructs p̄ without topics, (N,).
        curvature: the variance of each visible unit at that a, (N,).
        metric: the diagonal of D, (N,); 0 for a word that no row uses.
    """

    def __init__(self, values: Matrix, dense: bool = False, kind: type[TopicLayer] = TopicLayer) -> None:
        self.kind = GaussianLayer if dense else kind
        rows = normalise(Block(values, dense)).astype(np.float32, copy=False)
        rows = rows if dense else in_fastest_format(rows)
        lengths = self.kind.bias_lengths(rows)
        self.present = lengths > 0
        self.frequencies = rows.sum(axis=0, dtype=np.float64).astype(np.float32) / (float(lengths.sum()) or 1)
        n_rows, n_words = rows.shape
        if dense:
            self.start_bias, self.curvature = self.frequencies, np.ones(n_words, np.float32)
            self.metric = self.curvature
        else:
            self.curvature = (self.frequencies / (self.frequencies.sum() or 1) + SMOOTHING / n_words) / (1 + SMOOTHING)
            self.start_bias = np.log(self.curvature)
            self.metric = (n_words * self.curvature) ** -METRIC_POWER * (self.frequencies > 0)
        factors = unit_factors(rows, lengths, self.frequencies, self.metric)
        self.rows, self.lengths = scale_rows(rows, factors), lengths * factors
        self._gram: Array | None = None
        if n_rows <= min(n_words, GRAM_ROWS):
            centred = (to_array(self.rows) - np.outer(self.lengths, self.frequencies)) * self.metric**0.5
            self._gram = centred @ centred.T

    def dense_rows(self, indices: Array) -> Array:
        return to_array(self.rows[indices])

    def layer(self, weights: Array, word_bias: Array) -> TopicLayer:
        """Return the layer whose topic bias centres the rows."""
        return self.kind(weights, word_bias, -self.frequencies @ weights)

    def activations(self, weights: Array) -> Array:
        """Return XW, (M, F)."""
        return self.rows @ weights - np.outer(self.lengths, self.frequencies @ weights)

    def precondition(self, weight_gradient: Array, bias_gradient: Array) -> Array:
        """Return the direction for W, given the gradients for W and for the b that is tied to it."""
        return self.metric[:, None] * (weight_gradient - np.outer(self.frequencies, bias_gradient))

    def combine(self, coefficients: Array) -> Array:
        """Return DXᵀ·coefficients, (N, F): the direction for W of a gradient with respect to the activations."""
        coefficients = coefficients.astype(np.float32, copy=False)
        return self.precondition(self.rows.T @ coefficients, self.lengths @ coefficients)

    def combined_activations(self, coefficients: Array) -> Array:
        """Return activations(combine(coefficients)), without visiting the words when the rows are few."""
        if self._gram is None:
            return self.activations(self.combine(coefficients))
        return self._gram @ coefficients.astype(np.float32, copy=False)

    def norm(self, weights: Array) -> float:
        """Return the size of weights, or of a step, in the metric's geometry."""
        return float(np.einsum("nf,nf->n", weights, weights) @ reciprocal(self.metric)) ** 0.5


def in_fastest_format(matrix: Matrix) -> Matrix:
    used = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    if used < DENSE_FROM * matrix.shape[0] * matrix.shape[1]:
        return sparse.csr_array(matrix)
    return to_array(matrix)
