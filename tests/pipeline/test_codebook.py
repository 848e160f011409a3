from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from pipeline.codebook import SoftWeighting, fit_codebook
from pipeline.stages.codebook import fair_quotas, sample_descriptors
from pipeline.storage.descriptors import writing_descriptors


def fit(sample, words, threads=1, **options):
    options = {"dimensions": 99, "standardise": False, "iterations": 3, "seed": 0} | options
    with ThreadPoolExecutor(threads) as pool:
        return fit_codebook(sample, words=words, threads=pool, **options)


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
    counts = SoftWeighting(codebook, 400)(np.array_split(descriptors, 3))
    np.testing.assert_allclose(counts, expected, atol=1e-3)
    assert counts.sum() == pytest.approx(count)


def test_words_fit_as_well_as_those_of_scikit_learn():
    sample = np.random.default_rng(0).normal(size=(9000, 4))
    codebook = fit(sample, 50, iterations=10)
    error = cdist(project(codebook, sample), codebook["words"], "sqeuclidean").min(axis=1).sum()
    assert error < 1.03 * KMeans(50, init="random", n_init=1, max_iter=10, random_state=0).fit(sample).inertia_
    np.testing.assert_array_equal(codebook["words"], fit(sample, 50, threads=3, iterations=10)["words"])


def test_standardising_gives_a_quiet_dimension_its_say():
    sample = np.random.default_rng(0).normal(size=(500, 3)) * [1000, 1, 0.1]
    assert project(fit(sample, 5, standardise=True), sample).std(axis=0) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("distinct", "words"), [(0, 0), (1, 1), (40, 10)])
def test_few_descriptors_give_few_words_at_full_width(distinct, words):
    sample = np.tile(np.random.default_rng(0).integers(0, 255, (distinct, 8), np.uint8), (50, 1))
    codebook = fit(sample, 5000)
    counts = SoftWeighting(codebook, 5000)([sample])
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
