"""How sparse RTM's class weights are, as the paper's Figure 3 asks: the share below a tenth of their class's largest.

python benchmarks/comparison_sparsity.py FILE.h5
"""

import argparse

import numpy as np
from model_data import Counts, print_row

from rtm import RelevanceTopicModel
from rtm.comparison import ReplicatedSoftmaxSVM

TOPICS = 120
NEAR_ZERO = 0.1


def share_near_zero(weights):
    sizes = np.abs(weights)
    return np.mean(sizes < NEAR_ZERO * sizes.max(axis=1, keepdims=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    counts = Counts.load(parser.parse_args().file)
    training = counts.X[counts.train], counts.y[counts.train], counts.groups[counts.train]
    for preset in ("default", "paper"):
        model = RelevanceTopicModel(TOPICS, modality_sizes=counts.sizes, preset=preset).fit(*training)
        print_row(f"RTM, {preset} preset", [share_near_zero(model.coef_)])
    svm = ReplicatedSoftmaxSVM(TOPICS, modality_sizes=counts.sizes).fit(*training).classifier_.estimator_
    print_row("RS+SVM, with no sparse prior", [share_near_zero(svm.hyperplanes_.weights[:, :-1])])


if __name__ == "__main__":
    main()
