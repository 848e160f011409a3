"""What the benchmarks of the pretrained preset share: RTM on draws of few labels."""

import argparse
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.splitting import group_numbers
from pipeline.encoders.blocks import Blocks
from pipeline.settings import Features, Settings
from pipeline.stages.fit import new_classifier
from pipeline.workflows.evaluate import prepare_folds
from pipeline.workflows.running import Options, open_workspace, run


def absolute(text):
    return Path(text).absolute()


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int)
    return parser


@dataclass(frozen=True)
class Problem:
    """A collection as `Evaluate` splits and counts it. Codebooks use no labels, so they serve every draw."""

    videos: list
    counts: Blocks
    labels: np.ndarray
    train: np.ndarray
    test: np.ndarray
    features: Features

    @classmethod
    def of(cls, collection, config, workdir, jobs):
        options = Options("Evaluate", collection, workdir, config=config, jobs=jobs)
        workspace = open_workspace(options)
        with closing(workspace.workers):
            folds = run(lambda *_: prepare_folds(workspace, collection), workspace, options)
        split = folds.splits[0]
        videos = [*split.train, *split.test]
        train, test = np.split(np.arange(len(videos)), [len(split.train)])
        return cls(
            videos,
            folds.rows[0].read(videos),
            class_numbers(videos, classes_of(videos)),
            train,
            test,
            folds.source.features,
        )

    def draws(self, per_class, count):
        """Sets of training rows that keep their labels. With no `per_class`, there is one: all of them."""
        by_class = [self.train[self.labels[self.train] == label] for label in range(self.labels.max() + 1)]
        generators = map(np.random.default_rng, range(count if per_class else 1))
        return [np.concatenate([rng.permutation(rows)[:per_class] for rows in by_class]) for rng in generators]

    def rtm_accuracy(self, labelled, hint=None):
        """In percent. The other training videos join in unlabelled, and the test videos not at all."""
        labels = np.where(np.isin(self.train, labelled), self.labels[self.train], UNLABELLED)
        groups = group_numbers([self.videos[row] for row in self.train])
        model = new_classifier(Settings().model, self.counts)
        model.fit(self.counts.matrix[self.train], labels, groups=groups, hint=hint)
        return 100 * model.score(self.counts.matrix[self.test], self.labels[self.test])
