"""The `pretrained` preset beside a linear probe and the default preset, on the same frames and the same draws.

    python benchmarks/pretrained_accuracy.py COLLECTION --workdir DIR [--draws 20]

The probe is a logistic regression on the mean class token of the same network in float32. It is fitted on raw and on
normalised tokens, and the preset is held to whichever does better. Exits 1 if the preset misses its target.
"""

import sys

import numpy as np
from pretrained_common import SETTINGS, Problem, absolute, frames_of, parser_for, plain_loop, print_row
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of

LABELS_PER_CLASS = (None, 10, 3, 1)
MEAN_LEAD = 1.0
WORST_LAG = 1.5


def class_tokens(videos, workdir):
    folder = workdir / "probe" / key_of(SETTINGS.identity())
    files = [folder / f"{video.key}.npz" for video in videos]
    if missing := [(video, file) for video, file in zip(videos, files, strict=True) if not file.exists()]:
        embed = plain_loop()
        for video, file in missing:
            write_arrays(file, {"token": embed(frames_of(video.path))})
    return np.stack([read_arrays(file)["token"] for file in files])


def probe(problem, tokens, C):
    def accuracy(labelled):
        model = LogisticRegression(C=C, max_iter=2000).fit(tokens[labelled], problem.labels[labelled])
        return 100 * model.score(tokens[problem.test], problem.labels[problem.test])

    return accuracy


def main():
    parser = parser_for(__doc__)
    parser.add_argument("collection", type=absolute)
    parser.add_argument("--workdir", type=absolute, required=True)
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    preset, default = (
        Problem.of(arguments.collection, config, arguments.workdir, arguments.jobs) for config in ("pretrained", None)
    )
    tokens = class_tokens(preset.videos, arguments.workdir)
    methods = {
        "default": default.rtm_accuracy,
        "probe": probe(preset, tokens, C=1),
        "unit probe": probe(preset, normalize(tokens), C=100),
        "pretrained": preset.rtm_accuracy,
    }

    print_row("labels per class", methods)
    table = []
    for per_class in LABELS_PER_CLASS:
        draws = preset.draws(per_class, arguments.draws)
        table.append([np.mean([accuracy(labelled) for labelled in draws]) for accuracy in methods.values()])
        print_row(per_class or "all", table[-1])
    print_row("mean", np.mean(table, axis=0))
    _, *probes, ours = np.transpose(table)
    leads = ours - max(probes, key=np.mean)
    print(f"Preset minus the better probe: {leads.mean():+.1f} points on average, {leads.min():+.1f} at worst")
    sys.exit(int(leads.mean() < MEAN_LEAD or leads.min() < -WORST_LAG))


if __name__ == "__main__":
    main()
