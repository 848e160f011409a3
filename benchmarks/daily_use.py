"""`Train`, `Predict` and `Retrain` on a collection with a given split, and extraction on one core and on two.

python -m benchmarks.daily_use COLLECTION/labels.csv
"""

import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure_task, print_table
from pipeline.collection.reading import read_collection
from pipeline.storage.text import write_csv
from tests.support import read_json, read_rows
from tests.videos import encode, scene, tune


def manifest_of(videos, file):
    write_csv(file, ("path", "label", "group"), ((str(video.path), video.label, video.group) for video in videos))
    return file


def main(manifest, scratch):
    videos = read_collection(manifest, find_videos=set).entries
    measure_task("Evaluate", scratch / "compiling")
    ours, elsewhere, registry = scratch / "ours", scratch / "elsewhere", scratch / "registry"

    earlier = manifest_of(random.Random(0).sample(videos, round(len(videos) / 1.05)), scratch / "earlier.csv")
    first, second = (
        measure_task("Retrain", ours, collection=file, registry=registry).wall for file in (earlier, manifest)
    )
    fit = read_json(registry / "versions/0002/record.json")["metrics"]["seconds"]["Fit"]
    print(f"Retrain: {first:.1f} s at first, {second:.1f} s with 5% more videos, of which {fit:.1f} s are the fit;")
    print(f"the rest is {(second - fit) / first:.0%} of the first run")

    train, test = (
        manifest_of([v for v in videos if v.split == side], scratch / f"{side}.csv") for side in ("train", "test")
    )
    measure_task("Evaluate", ours, collection=manifest)
    measure_task("Train", ours, collection=train)
    model = ours / "Train/model.h5"
    (never := scratch / "never.toml").write_text("prediction.min_familiarity = 0")  # as in Evaluate's table
    two_cores = measure_task("Predict", elsewhere, collection=test, model=model, config=never, jobs=2)
    rows, evaluated = read_rows(elsewhere / "Predict/predictions.csv"), read_rows(ours / "Evaluate/predictions.csv")
    for name, table in (("Evaluate", evaluated), ("Train, then Predict", rows)):
        print(f"{name}: {np.mean([row['label'] == row['predicted'] for row in table]):.1%}")
    measure_task("Predict", elsewhere, collection=test, model=ours / "Evaluate/model.h5", config=never)
    rows = read_rows(elsewhere / "Predict/predictions.csv")
    same = sum(
        row | {"path": "", "time": ""} == other | {"path": "", "time": ""}
        for row, other in zip(rows, evaluated, strict=True)
    )
    print(f"Predict with Evaluate's model repeats {same} of {len(rows)} rows, in {two_cores.wall:.1f} s")

    clip = encode(scratch / "clip.mp4", scene(rate=30, size=(1280, 720), seconds=10), tune(seconds=10), rate=30)
    times = [measure_task("Predict", scratch / f"clip{n}", collection=clip, model=model).wall for n in range(3)]
    print(f"Predict on one 10-second 720p video: {np.median(times):.1f} s\n")

    walls = [measure_task("Extract", scratch / f"jobs{n}", collection=manifest, jobs=n).wall for n in (1, 2)]
    print_table(("Extract on 1 core, s", "On 2 cores, s", "Ratio"), [(*walls, f"{walls[0] / walls[1]:.2f}")])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]).resolve(), Path(name))
