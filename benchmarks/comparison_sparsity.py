"""How sparse RTM is, as the paper's Figure 3 asks: the share of weights whose relevance is under 1% of the largest.

python -m benchmarks.comparison_sparsity FILE.h5
"""

import argparse

import numpy as np

from benchmarks.model_data import Counts, print_row
from rtm import RelevanceTopicModel

TOPICS = 120
SWITCHED_OFF = 0.01


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    counts = Counts.load(parser.parse_args().file)
    training = counts.X[counts.train], counts.y[counts.train], counts.groups[counts.train]
    for preset in ("default", "paper"):
        model = RelevanceTopicModel(TOPICS, modality_sizes=counts.sizes, preset=preset).fit(*training)
        print_row(f"RTM, {preset} preset", [np.mean(model.relevance_ < SWITCHED_OFF * model.relevance_.max())])


if __name__ == "__main__":
    main()
