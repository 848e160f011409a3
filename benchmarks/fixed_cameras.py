"""Fixed cameras, on the generated footage of `tests.cameras`.

    python -m benchmarks.fixed_cameras occupied FOLDER [--config pretrained]
    python -m benchmarks.fixed_cameras cost RECORDINGS [MODEL ...]

`occupied` trains empty against occupied on two cameras, one of which is mostly empty, and predicts at a third.
`cost` runs `Events`, and `Predict` with each model, on a folder of recordings with an empty cache.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import bare_decode, cpu_seconds, measure_task, print_table
from pipeline.storage.text import write_csv
from tests.cameras import Visit, record
from tests.support import read_rows

TRAINING, TESTED = 20, 40  # files of each camera, and of each kind of light


def trigger(folder, camera, take, *, is_occupied, is_infrared):
    """A file of 12 seconds, in a third of which a lamp goes off."""
    rng, path = np.random.default_rng([camera, take]), folder / f"{camera}-{take}.mp4"
    start, seconds, dimmed = rng.uniform(0, 7), rng.uniform(0.7, 5), rng.uniform(0, 36)
    stops = {time: rng.uniform((0.05, 0.45), (0.95, 0.9)) for time in (start, start + seconds)}
    visits = [Visit(stops, rng.uniform(0.05, 0.3), rng.choice(["animal", "car"]))] * is_occupied
    if not path.exists():
        light = {"light": lambda time: 0.6 if time > dimmed else 1, "infrared": lambda _: is_infrared}
        record(path, camera, 12, visits, size=(480, 270), take=take, **light)
    return path, "occupied" if is_occupied else "empty"


def occupied(arguments):
    folder, config = arguments.folder.resolve(), {"config": arguments.config} if arguments.config else {}
    training = [
        trigger(folder, camera, take, is_occupied=(take % 4 == 0) == (camera == 11), is_infrared=False)
        for camera in (11, 12)
        for take in range(TRAINING)
    ]
    write_csv(folder / "train.csv", ("path", "label"), training)
    measure_task("Train", folder, collection=folder / "train.csv", **config)
    rows = []
    for light, first in (("day", 0), ("infrared", TESTED)):
        takes = range(first, first + TESTED)
        tested = [trigger(folder, 13, take, is_occupied=take % 2, is_infrared=bool(first)) for take in takes]
        write_csv(folder / "test.csv", ("path", "label"), tested)
        measure_task("Predict", folder, collection=folder / "test.csv", model=folder / "Train/model.h5")
        answers = read_rows(folder / "Predict/predictions.csv")
        rows.append((light, len(answers), 100 * np.mean([row["predicted"] == row["label"] for row in answers])))
    print_table(("Light", "Files", "Right, %"), rows)


def cost(arguments):
    floor, rows = sum(cpu_seconds(bare_decode, path) for path in arguments.folder.glob("*.mp4")), []
    for task, flags in [("Events", {}), *(("Predict", {"model": model}) for model in arguments.models)]:
        with tempfile.TemporaryDirectory() as scratch:
            used = measure_task(task, Path(scratch), collection=arguments.folder, **flags)
        name = " ".join(map(str, [task, *flags.values()]))
        rows.append((name, used.cpu, f"{used.cpu / floor:.2f}", used.largest_process_mb, used.all_processes_mb))
    print_table(("Task", "CPU, s", "Bare decodes", "Largest process, MB", "All processes, MB"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=(measures := {"occupied": occupied, "cost": cost}))
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", type=Path, nargs="*")
    parser.add_argument("--config")
    arguments = parser.parse_args()
    measures[arguments.what](arguments)


if __name__ == "__main__":
    main()
