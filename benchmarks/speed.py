"""From videos to accuracy, beside the textbook pipeline, which needs the ffmpeg program.

python -m benchmarks.speed COLLECTION/labels.csv
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks import textbook
from benchmarks.measuring import bare_decode, cpu_seconds, measure, measure_task, print_table
from pipeline.collection.reading import read_collection
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.settings import Settings
from tests.support import read_json

PRESETS = (None, "fast", "accurate")
SAMPLE_EVERY = 20


def run_modality(modality, path):
    with open_media(path) as media:
        decode(media, [modality.consumer(lambda *_: None)])


def modality_rows(paths):
    """CPU seconds for each modality alone, with the decoding that it needs."""
    textbook.use_one_thread()
    theirs, ours = Counter(), Counter()
    for path in [paths[0], *paths]:
        reading = cpu_seconds(textbook.read_frames, path)
        frames, rate = textbook.read_frames(path)
        small = np.stack([textbook.shrink(frame, 120) for frame in frames])
        is_warm_up = not theirs
        for name, seconds in {
            "sift": reading + cpu_seconds(textbook.sift, frames, rate),
            "stip": reading + cpu_seconds(textbook.stip, small),
            "mfcc": cpu_seconds(textbook.mfcc, path),
        }.items():
            theirs[name] += seconds * (not is_warm_up)
            ours[name] += cpu_seconds(run_modality, Settings().active[name], path) * (not is_warm_up)
    return [(f"{name} alone, CPU on {len(paths)} videos", theirs[name], ours[name]) for name in ours]


def main(manifest, scratch):
    paths = [video.path for video in read_collection(manifest, find_videos=set).entries]
    measure_task("Evaluate", scratch / "compiling")
    runs = {}
    for preset in PRESETS:
        folder = scratch / str(preset)
        cost = measure_task("Evaluate", folder, collection=manifest, **({"config": preset} if preset else {}))
        runs[preset] = cost, read_json(folder / "Evaluate/metrics.json")
    again = measure_task("Evaluate", scratch / "None", collection=manifest)
    baseline = measure([sys.executable, "-m", "benchmarks.textbook", manifest])
    theirs, (cost, ours) = json.loads(baseline.output), runs[None]

    rows = [
        ("Whole run, wall", baseline.wall, cost.wall),
        ("Whole run, CPU", baseline.cpu, cost.cpu),
        *(
            (f"{stage}, wall", theirs["seconds"][stage], ours["seconds"][stage])
            for stage in ("Extract", "Codebook", "Quantise")
        ),
        (
            "Classifiers and results, wall",
            theirs["seconds"]["Evaluate"],
            ours["seconds"]["Fit"] + ours["seconds"]["Evaluate"],
        ),
        *modality_rows(paths[::SAMPLE_EVERY]),
    ]
    print_table(("Seconds", "Textbook", "Ours", "Ratio"), [(name, old, new, old / new) for name, old, new in rows])
    print(f"Decode floor: {sum(cpu_seconds(bare_decode, path) for path in paths):.1f} s CPU")
    print(f"A second run: {again.wall:.2f} s\nThe textbook's accuracy: {theirs['accuracy']:.1%}\n")
    print_table(
        ("Preset", "Wall, s", "CPU, s", "CPU ratio", "RTM, %", "χ² SVM, %"),
        [
            (
                preset or "default",
                cost.wall,
                cost.cpu,
                baseline.cpu / cost.cpu,
                100 * metrics["accuracy"],
                100 * metrics["baselines"]["chi2_svm"],
            )
            for preset, (cost, metrics) in runs.items()
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
