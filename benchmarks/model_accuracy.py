"""Accuracy and calibration of the default RTM beside SVMs, on the same counts and the same draws of labels.

With few labels, RTM and the Replicated Softmax also get the remaining training rows, unlabelled.
"""

import argparse
from pathlib import Path

import numpy as np
from model_data import LABELS_PER_CLASS, Counts, print_row
from sklearn.svm import LinearSVC

from rtm import ReplicatedSoftmax
from rtm.baselines import Chi2SVM, HellingerSVM

COLUMNS = ("Hellinger", "chi2", "RS binary", "RS rectif.", "RTM", "RTM's ECE")


def unsupervised_topics(counts, units):
    """Return every row's topics, centred and scaled to unit length on average, which suits an SVM's default C."""
    model = ReplicatedSoftmax(modality_sizes=counts.sizes, units=units).fit(counts.X[counts.train])
    topics = model.transform(counts.X)
    return (topics - topics[counts.train].mean(axis=0)) / np.sqrt(topics[counts.train].var(axis=0).sum())


def scores(counts, topics, labels):
    known = labels != -1
    classifiers = [(svm(counts.sizes), counts.X) for svm in (HellingerSVM, Chi2SVM)]
    classifiers += [(LinearSVC(random_state=0), features) for features in topics]
    accuracies = [
        counts.accuracy(classifier.fit(rows[counts.train[known]], labels[known]).predict(rows[counts.test]))
        for classifier, rows in classifiers
    ]
    return [*accuracies, *counts.score_rtm(labels)]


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
        topics = [unsupervised_topics(counts, units) for units in ("binary", "rectified")]
        for per_class in args.labels:
            draws = counts.draws(per_class or None, args.draws)
            table.append(np.mean([scores(counts, topics, labels) for labels in draws], axis=0))
            print_row(f"{path.stem}, {per_class or 'all'}", table[-1])
    print_row("mean", np.mean(table, axis=0))


if __name__ == "__main__":
    main()
