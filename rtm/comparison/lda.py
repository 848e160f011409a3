"""Latent Dirichlet allocation by variational EM (Blei, Ng and Jordan, 2003), LDA+SVM and MedLDA.

Shapes: D videos, N words, F topics.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Self

import numba
import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state

from rtm.comparison.two_stage import Splitter, TopicSVM, TwoStageClassifier
from rtm.row_space import normalise
from rtm.validation import UNLABELLED, Array, Block, Matrix, check_positive_integer

ALPHA = 0.5
WORD_SMOOTHING = 0.01
ROUNDS = 25
UPDATES_PER_ROUND = 4
"""Few are enough, since each round starts where the last one ended."""
UPDATES_FROM_COLD = 30
SMALLEST_WEIGHT = 1e-15
"""Relative to a video's largest. Products of smaller ones are subnormal in float32, which is many times slower."""


class TopicEM:
    """One LDA in training.

    Attributes:
        topics: each topic's word probabilities, (words, topics).
    """

    def __init__(self, counts: sparse.csr_array, seeds: Array, random: np.random.RandomState) -> None:
        """Each topic starts as the words of the whole collection plus its column of `seeds`, with a little noise."""
        self._counts = counts
        self._assignments = np.ones((counts.shape[0], seeds.shape[1]))
        overall = normalize(counts.sum(axis=0)[:, None] + WORD_SMOOTHING, "l1", axis=0)
        self.topics = normalize((overall + seeds) * random.gamma(100, size=seeds.shape), "l1", axis=0)

    def step(self, prior: Array | float, tilt: Array | float = 0.0) -> Array:
        """Do one round of EM, and return the videos' mean topic assignments."""
        self._assignments, word_counts = e_step(
            self._counts, self.topics, prior, tilt=tilt, start=self._assignments, max_iter=UPDATES_PER_ROUND
        )
        self.topics = normalize(word_counts + WORD_SMOOTHING, "l1", axis=0)
        return normalize(self._assignments, "l1")


@dataclass
class DirichletTopics:
    """An LDA for each modality. `transform` gives their mean topic assignments, side by side."""

    n_components: int
    split: Splitter
    random_state: int | None

    def fit(self, counts: Matrix, labels: Array) -> Self:
        check_positive_integer("n_components", self.n_components)
        random = check_random_state(self.random_state)
        blocks = list(map(root_counts, self.split(counts)))
        models = [TopicEM(block, self._seeds(block, random), random) for block in blocks]
        tilts = np.zeros((counts.shape[0], len(models) * self.n_components))
        for _ in range(ROUNDS):
            block_tilts = np.hsplit(tilts, len(models))
            means = np.hstack([model.step(ALPHA, tilt) for model, tilt in zip(models, block_tilts, strict=True)])
            tilts = self._tilts(means, labels, blocks)
        self.topics_ = [model.topics for model in models]
        return self

    def transform(self, counts: Matrix) -> Array:
        blocks = list(map(root_counts, self.split(counts)))
        return np.hstack([mean_assignments(*pair) for pair in zip(blocks, self.topics_, strict=True)])

    def _tilts(self, means: Array, labels: Array, blocks: list[sparse.csr_array]) -> Array:
        """Return what the next E-step adds to log φ: nothing, as plain LDA takes no notice of labels."""
        return np.zeros_like(means)

    def _seeds(self, counts: sparse.csr_array, random: np.random.RandomState) -> Array:
        """Return the word frequencies of a random video for each topic."""
        rows = np.resize(random.permutation(counts.shape[0]), self.n_components)
        return normalize(counts[rows], "l1").toarray().T


@dataclass(eq=False, repr=False)
class LDASVM(TwoStageClassifier):
    """`n_components` LDA topics per modality, learned from all rows without their labels, under a linear SVM."""

    n_components: int = 40
    _: KW_ONLY
    modality_sizes: Sequence[int] | None = None
    dense_modalities: Sequence[int] = ()
    random_state: int | None = 0

    def _features(self) -> DirichletTopics:
        return DirichletTopics(self.n_components, self._blocks, self.random_state)


def root_counts(block: Block) -> sparse.csr_array:
    """Return counts square-rooted as RTM's are, so that a burst of one word cannot rule a video.

    A dense column becomes two words, its positive and its negative part, at about one occurrence between them.
    """
    if block.dense:
        values = normalise(block) * block.values.shape[1] ** 0.5
        return sparse.csr_array(np.maximum(np.hstack([values, -values]), 0), dtype=np.float32)
    return sparse.csr_array(block.values, dtype=np.float32).sqrt()


def mean_assignments(counts: sparse.csr_array, topics: Array) -> Array:
    """Return each video's share of words in each topic. A video without words has zeros."""
    return normalize(e_step(counts, topics, ALPHA, max_iter=UPDATES_FROM_COLD).assignments, "l1")


@dataclass(eq=False, repr=False)
class MedLDA(LDASVM):
    """Alternates LDA's EM with an SVM on mean topic assignments (Zhu, Ahmed and Xing, 2012), over labelled rows.

    The SVM's duals add (1/K_d)·Σ_y μ_dy·(η_{y_d} − η_y) to log φ. That term grows with the square of the margin
    that the SVM asks for, and fades with a video's length K_d, so no one margin suits both text and video. Each round
    takes the margin at which the term's root mean square is `strength`. With a strength of 0 this is LDA+SVM.

    The final SVM is fitted to assignments inferred without that term, as those of new videos are.
    """

    _: KW_ONLY
    strength: float = 0.3

    def _features(self) -> DirichletTopics:
        return MaxMarginTopics(self.n_components, self._blocks, self.random_state, self.strength)


@dataclass
class MaxMarginTopics(DirichletTopics):
    strength: float

    def _tilts(self, means: Array, labels: Array, blocks: list[sparse.csr_array]) -> Array:
        labelled = labels != UNLABELLED
        weights, duals = TopicSVM().fit(means[labelled], labels[labelled]).hyperplanes_
        lengths = np.column_stack([block.sum(axis=1) for block in blocks]).repeat(self.n_components, axis=1)
        tilts = np.zeros_like(means)
        tilts[labelled] = duals @ weights[:, :-1]
        tilts = np.divide(tilts, lengths, out=np.zeros_like(tilts), where=lengths > 0)
        return self.strength * tilts / (np.sqrt(np.mean(tilts[labelled] ** 2)) or 1.0)


class Expectations(NamedTuple):
    assignments: Array
    """Σ_w v_dw·φ_dwk = γ_dk − α_dk, (D, F)"""
    word_counts: Array
    """Σ_d v_dw·φ_dwk, (N, F)"""


def e_step(
    counts: sparse.csr_array,
    topics: Array,
    prior: Array | float,
    *,
    tilt: Array | float = 0.0,
    start: Array | float = 1.0,
    max_iter: int,
    tol: float = 1e-3,
) -> Expectations:
    """Iterate φ_dwk ∝ topics_wk·exp(digamma(γ_dk) + tilt_dk) and γ_dk = prior_dk + Σ_w v_dw·φ_dwk.

    Args:
        counts: (D, N).
        topics: each topic's word probabilities, (N, F).
        prior: α. Where it is 0, the video cannot use the topic: SLAS's constraint.
        tilt: MedLDA's pull towards a larger margin.
        start: the assignments to start from. Like `prior` and `tilt`, it is broadcast to (D, F).
        max_iter: updates per video, at most.
        tol: a video is done once an update moves less than this share of its words.
    """
    shape = counts.shape[0], topics.shape[1]
    priors, tilts, assignments = (np.full(shape, value, np.float64) for value in (prior, tilt, start))
    topics = np.ascontiguousarray(topics, np.float32)
    rows = counts.indptr.astype(np.int64), counts.indices.astype(np.int32, copy=False)
    ratios = _update(
        *rows, counts.data.astype(np.float32, copy=False), topics, priors, tilts, assignments, max_iter, tol
    )
    return Expectations(assignments, ratios * topics)


@numba.njit(cache=True, error_model="numpy", nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _update(
    row_starts: Array,
    words: Array,
    counts: Array,
    topics: Array,
    priors: Array,
    tilts: Array,
    assignments: Array,
    max_iter: int,
    tol: float,
) -> Array:
    """Update `assignments` in place, and return Σ_d v_dw·φ_dwk / topics_wk. φ itself is never stored."""
    n_topics = topics.shape[1]
    word_ratios = np.zeros_like(topics)
    scales = np.empty(len(topics), np.float32)
    totals = np.empty(n_topics, np.float32)
    for row in range(len(assignments)):
        entries = slice(row_starts[row], row_starts[row + 1])
        row_words, row_counts = words[entries], counts[entries]
        for _ in range(max_iter):
            weights = _topic_weights(priors[row], assignments[row], tilts[row])
            totals[:] = 0
            for entry in range(len(row_words)):
                word, normaliser = row_words[entry], np.float32(1e-30)
                for topic in range(n_topics):
                    normaliser += topics[word, topic] * weights[topic]
                scales[entry] = row_counts[entry] / normaliser
            for entry in range(len(row_words)):
                word, scale = row_words[entry], scales[entry]
                for topic in range(n_topics):
                    totals[topic] += scale * topics[word, topic]
            updated = totals * weights
            moved = np.abs(updated - assignments[row]).sum()
            assignments[row] = updated
            if moved <= tol * updated.sum():
                break
        for entry in range(len(row_words)):
            word, scale = row_words[entry], scales[entry]
            for topic in range(n_topics):
                word_ratios[word, topic] += scale * weights[topic]
    return word_ratios


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _topic_weights(prior: Array, assignments: Array, tilt: Array) -> Array:
    """Return exp(digamma(γ) + tilt), scaled so that the largest is 1."""
    logs = np.full(len(prior), -np.inf)
    for topic in range(len(prior)):
        if prior[topic] > 0:
            logs[topic] = _digamma(prior[topic] + assignments[topic]) + tilt[topic]
    weights = np.exp(logs - logs.max())
    return np.where(weights > SMALLEST_WEIGHT, weights, 0).astype(np.float32)


@numba.njit(cache=True, error_model="numpy", nogil=True)
def _digamma(x: float) -> float:
    """The recurrence up to 6, then the asymptotic series: good to 1e-8."""
    shift = 0.0
    while x < 6:
        shift += 1 / x
        x += 1
    r = 1 / (x * x)
    return np.log(x) - 0.5 / x - r * (1 / 12 - r * (1 / 120 - r / 252)) - shift
