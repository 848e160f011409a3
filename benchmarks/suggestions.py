"""Do suggested labels teach the model more than random ones?

    python -m benchmarks.suggestions BOW.h5 [--seeds 10] [--first-seed 0]

Each seed labels 2 random training videos per class and leaves the other training videos unlabelled. Then 30 of those
get their true labels, chosen as `Predict` suggests or at random. The test videos are used for scoring alone.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from pipeline.analysis.suggestions import SUGGESTIONS, suggest
from pipeline.collection.labels import class_numbers, classes_of
from pipeline.collection.splitting import group_numbers, single_split
from pipeline.formats.predictions import Predictions
from pipeline.stages.ready_counts import read_ready_counts
from rtm import RelevanceTopicModel

FIRST_LABELS_PER_CLASS = 2
RANDOM_DRAWS = 3  # per seed, averaged: one draw's luck would drown the difference


def simulate(source, train, test, seed):
    """The accuracy at the start, after the suggested labels and after as many random ones."""
    rng = np.random.default_rng(seed)
    classes, counts = classes_of(train), source.read(train)

    def keeping_labels_of(known):
        digests = {video.key for video in known}
        return [video if video.key in digests else replace(video, label="") for video in train]

    def fit(known):
        model = RelevanceTopicModel(**counts.layout, random_state=seed)
        return model.fit(counts.matrix, class_numbers(keeping_labels_of(known), classes), groups=group_numbers(train))

    def score(model):
        return 100 * model.score(source.read(test).matrix, class_numbers(test, classes))

    shuffled = [train[row] for row in rng.permutation(len(train))]
    first = [video for name in classes for video in [v for v in shuffled if v.label == name][:FIRST_LABELS_PER_CLASS]]
    start = fit(first)
    predictions = Predictions(
        keeping_labels_of(first), classes, start.predict_proba(counts.matrix), start.familiarity(counts.matrix)
    )
    suggested = suggest(predictions, lambda videos: start.embed(source.read(videos).matrix)).clips
    rest = [video for video in train if video not in first]
    draws = [[rest[row] for row in rng.permutation(len(rest))[:SUGGESTIONS]] for _ in range(RANDOM_DRAWS)]
    return score(start), score(fit([*first, *suggested])), np.mean([score(fit(first + draw)) for draw in draws])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("counts", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    source = read_ready_counts(arguments.counts)
    split = single_split(arguments.counts, source.clip_set.clips, test_share=0.3, seed=0)
    train = [video for video in split.train if video.label]

    print(f"{'seed':>6}{'start':>11}{'suggested':>11}{'random':>11}")
    table = []
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
        table.append(simulate(source, train, split.test, seed))
        print(f"{seed:6}" + "".join(f"{accuracy:11.1f}" for accuracy in table[-1]), flush=True)
    print(f"{'mean':>6}" + "".join(f"{accuracy:11.1f}" for accuracy in np.mean(table, axis=0)))
    leads = np.array([suggested - random for _, suggested, random in table])
    print(
        f"Suggested minus random: {leads.mean():+.1f} points, standard error {stats.sem(leads):.1f}; "
        f"ahead in {np.sum(leads > 0)} of {len(leads)} seeds, behind in {np.sum(leads < 0)}"
    )


if __name__ == "__main__":
    main()
