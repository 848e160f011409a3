"""Kill `Evaluate` with SIGKILL at seeded moments in every stage; each resumed run must match an undisturbed one.

python -m benchmarks.kills [KILLS]
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pipeline.workflows import demo
from tests.support import SMALL_SETTINGS, assert_same_results, luigi, read_json, start, wait_until, write_clip

VIDEOS = 12
# A stage is under way once this many files match.
SIGNS = {
    "Scan": ("work/rtm-cache", 1),
    "Extract": ("work/rtm-cache/descriptors", 1),
    "Codebook": ("work/rtm-cache/summaries/*/*/*.npz", VIDEOS),
    "Quantise": ("work/rtm-cache/counts/*/*/*.npz", 1),
    "Fit": ("work/rtm-cache/counts/*/*/*.npz", 3 * VIDEOS),
    "Evaluate": ("out/.rtm-staging", 1),
}


def kill_during(stage, run, folder, delay):
    """Whether the run was still there to be killed."""
    pattern, count = SIGNS[stage]
    wait_until(lambda: len(list(folder.glob(pattern))) >= count or run.poll() is not None)
    time.sleep(delay)
    if run.poll() is None:
        os.killpg(run.pid, signal.SIGKILL)
    return run.wait() == -signal.SIGKILL


def main(kills, scratch):
    for index in range(VIDEOS):
        write_clip(scratch / "videos" / demo.CLASSES[index % 3] / f"{index}.mp4", index % 3, seed=index)
    (scratch / "settings.toml").write_text(SMALL_SETTINGS)

    def flags(folder):
        return {
            "collection": scratch / "videos",
            "config": scratch / "settings.toml",
            "workdir": folder / "work",
            "output_dir": folder / "out",
        }

    luigi("Evaluate", **flags(scratch / "compiling"))
    luigi("Evaluate", **flags(scratch / "undisturbed"))
    seconds = read_json(scratch / "undisturbed/out/metrics.json")["seconds"]
    rng, landed, runs = random.Random(0), Counter(), 0
    while landed.total() < kills:
        folder = scratch / f"run{(runs := runs + 1)}"
        for stage in SIGNS:
            with start("Evaluate", **flags(folder)) as run:
                landed[stage] += kill_during(stage, run, folder, rng.uniform(0, 0.6 * seconds[stage]))
        luigi("Evaluate", **flags(folder))
        assert_same_results(folder / "out", scratch / "undisturbed/out")
    print(
        f"{landed.total()} kills in {runs} runs, aimed at {dict(landed)}: every run ended with the undisturbed results"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(int(sys.argv[1]) if len(sys.argv) > 1 else 50, Path(name))
