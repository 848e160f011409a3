"""What each step of the encoders adds to RTM's accuracy, and the recall of the search for words.

python -m benchmarks.encoders ucf10 interactions esc10
"""

import argparse
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table
from pipeline.collection.labels import class_numbers, classes_of
from pipeline.collection.splitting import group_numbers
from pipeline.comparison.trial import draw_labels
from pipeline.encoders.base import project
from pipeline.encoders.nearest import WordSearch
from pipeline.execution.process import one_thread
from pipeline.settings import Settings
from pipeline.stages.codebook import sample_descriptors
from pipeline.stages.fit import default_topics
from pipeline.workflows.evaluate import prepare_folds
from pipeline.workflows.running import Options, open_workspace
from rtm import RelevanceTopicModel

# Each row turns on what the one above leaves off.
STEPS = {
    "Words, searched exactly": {"candidates": 0, "mirror": False, "gaussians": 0},
    "Searched by cells": {"mirror": False, "gaussians": 0},
    "With the mirror": {"gaussians": 0},
    "With Fisher vectors": {},
}
LABELS_PER_CLASS = (None, 10, 3)


def settings_with(changes):
    modalities = Settings().active.items()
    return Settings(**{name: {key: changes[key] for key in changes if hasattr(own, key)} for name, own in modalities})


def accuracies(folds, draws):
    split, classes = folds.splits[0], classes_of(folds.splits[0].clips)
    train, test = (folds.rows[0].read(side) for side in (split.train, split.test))
    for per_class in LABELS_PER_CLASS:
        scores = []
        for draw in range(draws if per_class else 1):
            labels = draw_labels(class_numbers(split.train, classes), per_class, 0, draw)
            model = RelevanceTopicModel(default_topics(len(train.widths)), **train.layout)
            model.fit(train.matrix, labels, group_numbers(split.train))
            scores.append(model.score(test.matrix, class_numbers(split.test, classes)))
        yield 100 * np.mean(scores)


def recalls(folds):
    """For descriptors of test videos: how often the nearest word is found, and the share of the nearest four."""
    for name, fitted in folds.rows[0].encoders().items():
        if "cells" in fitted:
            modality, words = folds.source.features.blocks[name]
            files = [folds.source.file(modality, clip.video) for clip in folds.splits[0].test]
            points = project(words.orient(sample_descriptors(files, 20_000, np.random.default_rng(0)), fitted), fitted)
            searches = WordSearch(fitted["words"]), WordSearch(fitted["words"], fitted["cells"], words.candidates)
            exact, found = (search.nearest(points, 4)[0] for search in searches)
            hits = (exact[:, :, None] == found[:, None]).any(axis=2)
            yield name, 100 * hits[:, 0].mean(), 100 * hits.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collections", nargs="+", type=Path)
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--workdir", type=Path)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    workspace = open_workspace(Options("Evaluate", workdir=args.workdir, jobs=args.jobs))
    with closing(workspace.workers), one_thread():
        for collection in args.collections:
            rows = []
            for step, changes in STEPS.items():
                folds = prepare_folds(replace(workspace, settings=settings_with(changes)), collection.absolute())
                rows.append((step, *(scores := list(accuracies(folds, args.draws))), np.mean(scores)))
            print_table((collection.name, "All labels", "10", "3", "Mean"), rows)
            print_table(("Recall, %", "Nearest word", "Nearest four"), list(recalls(folds)))


if __name__ == "__main__":
    main()
