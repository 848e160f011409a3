"""CPU time of the model, with one BLAS thread."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy import linalg, sparse
from sklearn.decomposition import LatentDirichletAllocation
from threadpoolctl import threadpool_limits

from benchmarks.model_data import Counts
from rtm import RelevanceTopicModel
from rtm.likelihoods import SOFTMAX
from rtm.validation import split_modalities
from rtm.weight_posterior import weight_posterior


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def against_lda(args):
    """A default fit beside scikit-learn's LDA with the same number of topics per modality."""
    counts = Counts.load(args.file)
    X, model = counts.X[counts.train], RelevanceTopicModel(modality_sizes=counts.sizes)
    print(f"RTM {cpu_seconds(model.fit, X, counts.y[counts.train], counts.groups[counts.train]):.1f} s")
    lda = LatentDirichletAllocation(model.n_components, random_state=0)
    blocks = split_modalities(sparse.csr_array(X), counts.sizes)
    print(f"LDA {sum(cpu_seconds(lda.fit, block) for block in blocks):.1f} s")


def weight_update(args):
    """The structured update of q(η) beside the dense inverse alone, at 8 classes and 540 topics."""
    n_classes, n_topics, rng = 8, 540, np.random.default_rng(0)
    topics = np.maximum(rng.normal(size=(800, n_topics)), 0)
    scatter, precisions = topics.T @ topics, rng.uniform(1, 100, (n_classes, n_topics))
    structured = cpu_seconds(weight_posterior, scatter, precisions, rng.normal(size=precisions.shape), SOFTMAX)
    precision = np.kron(0.5 * (np.eye(n_classes) - 1 / n_classes), scatter) + np.diag(precisions.ravel())
    dense = cpu_seconds(np.linalg.inv, precision)
    cholesky = cpu_seconds(lambda: linalg.lapack.dpotri(linalg.cholesky(precision)))
    print(f"structured {structured:.2f} s, dense inverse {dense:.2f} s, dense inverse by Cholesky {cholesky:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    parsers = {}
    for name, function in {"lda": against_lda, "weights": weight_update}.items():
        parsers[name] = commands.add_parser(name, help=function.__doc__)
        parsers[name].set_defaults(function=function)
    parsers["lda"].add_argument("file", type=Path, help="counts in the layout of bow.h5")
    args = parser.parse_args()
    with threadpool_limits(1):
        args.function(args)


if __name__ == "__main__":
    main()
