"""Accuracy and calibration of the default RTM beside SVMs, on the same counts and the same draws of labels.

With few labels, RTM also gets the remaining training rows, unlabelled.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.model_data import LABELS_PER_CLASS, Counts, print_row
from rtm.baselines import Chi2SVM, HellingerSVM

COLUMNS = ("Hellinger", "chi2", "RTM", "RTM's ECE")


def scores(counts, labels):
    svms = (svm(counts.sizes).fit(counts.X[counts.train], labels) for svm in (HellingerSVM, Chi2SVM))
    return [*(counts.accuracy(svm.predict(counts.X[counts.test])) for svm in svms), *counts.score_rtm(labels)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="counts in the layout of bow.h5")
    parser.add_argument("--draws", type=int, default=5, help="draws of labels for each few-label row")
    parser.add_argument("--labels", type=int, nargs="+", default=LABELS_PER_CLASS, help="per class; 0 is all")
    parser.add_argument("--resplit", type=int, metavar="SEED", help="use a new split instead of the file's")
    args = parser.parse_args()
    print_row("set, labels per class", COLUMNS)
    table = []
    for path in args.files:
        counts = Counts.load(path) if args.resplit is None else Counts.load(path).resplit(args.resplit)
        for per_class in args.labels:
            draws = counts.draws(per_class or None, args.draws)
            table.append(np.mean([scores(counts, labels) for labels in draws], axis=0))
            print_row(f"{path.stem}, {per_class or 'all'}", table[-1])
    print_row("mean", np.mean(table, axis=0))


if __name__ == "__main__":
    main()
