"""Does the pretrained modality distract the model where the look of a video says nothing of its class?

    python -m benchmarks.pretrained_distraction --workdir DIR [--draws 10] [--seed 0]

Generates collections whose four classes differ only in sound, or only in motion. The two other traits are either
alike in all videos, or mixed: each takes one of four kinds at random, which makes clusters that are not classes.
Exits 1 if the `pretrained` preset falls more than 3 points below the default one anywhere.
"""

import sys
from itertools import product

import numpy as np

from benchmarks.pretrained_common import Problem, absolute, parser_for, print_row
from pipeline.workflows import demo

TRAITS = ("look", "motion", "sound")
VIDEOS_PER_CLASS = {"train": 12, "test": 12}
LABELS_PER_CLASS = (None, 3, 1)
WORST_LAG = 3.0


def generate(folder, telling, *, mixed, seed):
    rng = np.random.default_rng(seed)
    for (side, count), kind in product(VIDEOS_PER_CLASS.items(), range(len(demo.CLASSES))):
        for index in range(count):
            kinds = {trait: rng.integers(len(demo.CLASSES)) if mixed else 1 for trait in TRAITS} | {telling: kind}
            video_seed, file = rng.integers(2**32), folder / side / f"{telling}-{kind}" / f"{index}.mp4"
            if not file.exists():
                frames = demo.draw_frames(look=kinds["look"], motion=kinds["motion"], seed=video_seed)
                demo.write_video(file, frames, demo.play_sound(kinds["sound"], seed=video_seed))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--workdir", type=absolute, required=True)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    print_row("collection, labels", ["default", "pretrained"])
    lags = []
    for telling, others in product(("sound", "motion"), ("alike", "mixed")):
        folder = arguments.workdir / "generated" / f"{telling}-{others}-{arguments.seed}"
        generate(folder, telling, mixed=others == "mixed", seed=arguments.seed)
        problems = [Problem.of(folder, config, arguments.workdir, arguments.jobs) for config in (None, "pretrained")]
        for per_class in LABELS_PER_CLASS:
            draws = problems[0].draws(per_class, arguments.draws)
            default, preset = (np.mean([problem.rtm_accuracy(labelled) for labelled in draws]) for problem in problems)
            print_row(f"{telling}, {others}, {per_class or 'all'}", [default, preset])
            lags.append(default - preset)
    print(f"Preset minus default: {-np.mean(lags):+.1f} points on average, {-max(lags):+.1f} at worst")
    sys.exit(int(max(lags) > WORST_LAG))


if __name__ == "__main__":
    main()
