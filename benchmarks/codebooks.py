"""Our k-means and nearest-word search beside scikit-learn's and FAISS's, on one thread. Needs faiss-cpu.

python -m benchmarks.codebooks
"""

from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from benchmarks.measuring import cpu_seconds, print_table
from pipeline.encoders.nearest import WordSearch
from pipeline.modalities.sift import Sift


def main():
    sift, threads = Sift(candidates=0), ThreadPoolExecutor(1)
    points = np.random.default_rng(0).normal(size=(sift.sample, sift.dimensions)).astype(np.float32)
    words = points[: sift.words]
    WordSearch(words).nearest(points[:1], 1)  # loads the kernel
    contenders = {
        "Ours": (
            lambda: sift.encoders["words"].fit(points, seed=0, threads=threads),
            lambda: WordSearch(words).nearest(points, sift.neighbours),
        ),
        "scikit-learn": (
            lambda: KMeans(sift.words, init="random", n_init=1, max_iter=sift.iterations).fit(points),
            lambda: NearestNeighbors(n_neighbors=sift.neighbours).fit(words).kneighbors(points),
        ),
        "FAISS": (
            lambda: faiss.Kmeans(sift.dimensions, sift.words, niter=sift.iterations, min_points_per_centroid=1).train(
                points
            ),
            lambda: faiss.knn(points, words, sift.neighbours),
        ),
    }
    with threadpool_limits(1):
        rows = [(name, *(f"{cpu_seconds(job):.2f}" for job in jobs)) for name, jobs in contenders.items()]
    print_table(("CPU, s", "k-means", "Four nearest words"), rows)


if __name__ == "__main__":
    main()
