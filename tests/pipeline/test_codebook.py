from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from pipeline.encoders.nearest import WordSearch
from pipeline.encoders.words import Words
from pipeline.stages.codebook import fair_quotas, sample_descriptors
from pipeline.storage.descriptors import reading_descriptors, writing_descriptors


def encoder(words, iterations=3, standardise=False):
    return Words(words, sample=0, dimensions=99, iterations=iterations, neighbours=4, standardise=standardise)


def fit(sample, words, threads=1, **options):
    with ThreadPoolExecutor(threads) as pool:
        return encoder(words, **options).fit(sample, seed=0, threads=pool)


def project(codebook, descriptors):
    return (descriptors - codebook["mean"]) @ codebook["projection"]


@given(st.integers(1, 400), st.integers(0, 300), st.integers(0, 1000))
def test_soft_weighting_follows_the_formula(words, count, seed):
    rng = np.random.default_rng(seed)
    codebook = fit(rng.normal(size=(4 * words, 6)), words, iterations=1)
    descriptors = rng.normal(size=(count, 6))
    expected = np.zeros(400)
    for distances in cdist(project(codebook, descriptors), codebook["words"], "sqeuclidean"):
        nearest = np.argsort(distances)[:4]
        votes = np.array([1 / (1 + distances[word] / codebook["error"]) / 2**i for i, word in enumerate(nearest)])
        expected[nearest] += votes / votes.sum()
    counts = encoder(400).load(codebook)(np.array_split(descriptors, 3))
    np.testing.assert_allclose(counts, expected, atol=1e-3)
    assert counts.sum() == pytest.approx(count)


def test_words_fit_as_well_as_those_of_scikit_learn():
    sample = np.random.default_rng(0).normal(size=(9000, 4))
    codebook = fit(sample, 50, iterations=10)
    error = cdist(project(codebook, sample), codebook["words"], "sqeuclidean").min(axis=1).sum()
    assert error < 1.03 * KMeans(50, init="random", n_init=1, max_iter=10, random_state=0).fit(sample).inertia_
    np.testing.assert_array_equal(codebook["words"], fit(sample, 50, threads=3, iterations=10)["words"])


def test_a_search_by_cells_finds_most_nearest_words_at_their_true_distances():
    descriptors = np.random.default_rng(0).normal(size=(9000, 6))
    with ThreadPoolExecutor(1) as threads:
        codebook = Words(2000, 0, 6, 2, 4, False, candidates=200).fit(descriptors[:8000], seed=0, threads=threads)
    points = project(codebook, descriptors[8000:]).astype(np.float32)
    found, distances = WordSearch(codebook["words"], codebook["cells"], 200).nearest(points, 4)
    exact = cdist(points, codebook["words"], "sqeuclidean")
    np.testing.assert_allclose(distances, np.take_along_axis(exact, found, axis=1), atol=1e-4)
    assert 0.9 < np.mean(found[:, 0] == exact.argmin(axis=1)) < 1


def test_standardising_gives_a_quiet_dimension_its_say():
    sample = np.random.default_rng(0).normal(size=(500, 3)) * [1000, 1, 0.1]
    assert project(fit(sample, 5, standardise=True), sample).std(axis=0) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("distinct", "words"), [(1, 1), (40, 10)])
def test_few_descriptors_give_few_words_at_full_width(distinct, words):
    sample = np.tile(np.random.default_rng(0).integers(0, 255, (distinct, 8), np.uint8), (50, 1))
    codebook = fit(sample, 5000)
    counts = encoder(5000).load(codebook)([sample])
    assert (len(counts), np.count_nonzero(counts)) == (5000, words)
    assert counts.sum() == pytest.approx(len(sample))


@pytest.mark.parametrize(
    ("counts", "size", "quotas"),
    [
        ([500, 500, 90_000], 300, [100, 100, 100]),
        ([10, 500, 900], 300, [10, 145, 145]),
        ([0, 50, 50, 90_000], 5000, [0, 50, 50, 200]),
    ],
)
def test_no_long_video_dominates_the_sample(counts, size, quotas):
    assert fair_quotas(np.array(counts), size, np.random.default_rng(0)).tolist() == quotas


def test_the_sample_spans_a_long_video(tmp_path):
    with writing_descriptors(tmp_path / "long.npz") as emit:
        for rows in np.arange(40_000).reshape(40, -1):
            emit(rows, rows[:, None])
    sample = sample_descriptors([tmp_path / "long.npz"], 4000, np.random.default_rng(0)).ravel()
    assert len(set(sample)) == 4000
    assert np.bincount(sample // 10_000) == pytest.approx(1000, rel=0.1)


def test_a_span_gets_exactly_its_own_descriptors_across_batches(tmp_path):
    with writing_descriptors(tmp_path / "long.npz") as emit:
        for rows in np.arange(30_000).reshape(30, -1):
            emit(rows // 10, rows[:, None])
    with reading_descriptors(tmp_path / "long.npz") as between:
        for start, end in [(0, 1), (850, 2000), (899, 901), (500, 900), (2999, 5000)]:
            assert np.concatenate(list(between(start, end))).ravel().tolist() == [
                *range(10 * start, min(10 * end, 30_000))
            ]
        assert list(between(3000, 4000)) == []
