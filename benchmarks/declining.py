"""How often `Predict` keeps clips of its classes, and declines the rest of a pile.

python -m benchmarks.declining COLLECTION/labels.csv WORKDIR [PRESET]

Three classes keep their training labels, or five each, and all other training videos are unlabelled.
"""

import random
import sys
from pathlib import Path

import numpy as np

import pipeline
from benchmarks.measuring import print_table
from pipeline.collection.labels import classes_of
from pipeline.collection.reading import read_collection

CHOICES = 5


def shares(videos, per_class, seed, workdir, config=None):
    rng = random.Random(seed)
    wanted = rng.sample(classes_of(videos), 3)
    train, test = ([video for video in videos if video.split == side] for side in ("train", "test"))
    shuffled = rng.sample(train, len(train))
    labelled = {video for name in wanted for video in [v for v in shuffled if v.label == name][:per_class]}
    labels = [video.label if video in labelled else None for video in train]
    classifier = pipeline.train(
        [v.path for v in train], labels, groups=[v.group for v in train], workdir=workdir, config=config
    )
    kept = np.array([name is not None for name in classifier.predict([video.path for video in test])])
    known = np.isin([video.label for video in test], wanted)
    return 100 * kept[known].mean(), 100 * (~kept[~known]).mean()


if __name__ == "__main__":
    entries = read_collection(Path(sys.argv[1]).resolve(), find_videos=set).entries
    rows = [
        (per_class or "all", *np.mean([shares(entries, per_class, seed, *sys.argv[2:]) for seed in range(CHOICES)], 0))
        for per_class in (None, 5)
    ]
    print_table(("Labels per class", "Known clips kept, %", "Others declined, %"), rows)
