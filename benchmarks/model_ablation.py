"""What each part of the default RTM contributes: mean accuracy and calibration error with that part taken out."""

import argparse
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.model_data import LABELS_PER_CLASS, Counts, print_row

PATCHES = {
    "no neighbourhoods": patch("rtm.weights.NEIGHBOURHOODS", 1e-9),
    "no curved kernel": patch("rtm.weights.CURVED", 1e-9),
    "relevance left at its prior": patch("rtm.relevance.WIDTH", 1e-3),
}
VARIANTS = ("default", "with a noise modality", *PATCHES, "paper preset")


def scores(counts, variant, n_draws):
    """Return accuracy and calibration error for each number of labels."""
    counts = counts.with_noise() if variant == "with a noise modality" else counts
    preset = "paper" if variant == "paper preset" else "default"
    with PATCHES.get(variant, nullcontext()):
        return [
            np.mean([counts.score_rtm(labels, preset=preset) for labels in counts.draws(per_class, n_draws)], axis=0)
            for per_class in LABELS_PER_CLASS
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="counts in the layout of bow.h5")
    parser.add_argument("--draws", type=int, default=1, help="draws of labels for each few-label row")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--no-groups", action="store_true", help="take every row for a recording of its own")
    args = parser.parse_args()
    sets = [Counts.load(path) for path in args.files]
    if args.no_groups:
        sets = [replace(counts, groups=np.arange(len(counts.y))) for counts in sets]
    print_row("variant", [*(f"{per_class or 'all'} labels" for per_class in LABELS_PER_CLASS), "mean", "ECE"])
    for variant in args.variants:
        accuracies, errors = np.mean([scores(counts, variant, args.draws) for counts in sets], axis=0).T
        print_row(variant, [*accuracies, accuracies.mean(), errors.mean()])


if __name__ == "__main__":
    main()
