"""`Evaluate` on generated counts that are as full as videos of a few minutes make them: about 10,700 of 14,000 words.

A row mixes the word frequencies of 24 random clips of a real bow.h5 with a little of two that belong to its class.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measuring import measure_task, print_table
from pipeline.formats.bow import read_bow
from rtm.baselines import HellingerSVM
from tests.support import read_json

DESCRIPTORS = (27_000, 20_000, 18_000)
BATCH_ROWS = 512


def generate(source, path, n_rows, n_classes):
    rng, labels = np.random.default_rng(0), np.arange(n_rows) % n_classes
    with h5py.File(source) as real, h5py.File(path, "w") as file:
        file.attrs["modalities"] = modalities = list(real.attrs["modalities"])
        file["label"] = np.array([f"c{label}" for label in labels], h5py.string_dtype())
        for name, total in zip(modalities, DESCRIPTORS, strict=True):
            clips = real["counts"][name][:]
            clips = clips[clips.any(axis=1)] / clips[clips.any(axis=1)].sum(axis=1, keepdims=True)
            typical, width = rng.integers(len(clips), size=(n_classes, 6)), clips.shape[1]
            table = file.create_dataset(f"counts/{name}", (n_rows, width), "f4", chunks=(32, width), compression="lzf")
            for start in range(0, n_rows, BATCH_ROWS):
                classes = labels[start : start + BATCH_ROWS]
                mix, rows = np.zeros((len(classes), len(clips)), "f4"), np.arange(len(classes))[:, None]
                mix[rows, rng.integers(len(clips), size=(len(classes), 24))] = 1
                mix[rows, np.take_along_axis(typical[classes], rng.integers(6, size=(len(classes), 2)), 1)] += 0.7
                expected = total * (mix / mix.sum(axis=1, keepdims=True)) @ clips
                table[start : start + BATCH_ROWS] = np.floor(expected + rng.random(expected.shape, "f4"))


def whole_svm(path):
    """The linear SVM's accuracy with all the labels of an evaluation's bow.h5."""
    collection, blocks = read_bow(path)
    labels, sides = (np.array([getattr(entry, name) for entry in collection.entries]) for name in ("label", "split"))
    train, test = (blocks.rows(np.flatnonzero(sides == side)) for side in ("train", "test"))
    svm = HellingerSVM(**train.layout).fit(train.matrix, labels[sides == "train"])
    return 100 * svm.score(test.matrix, labels[sides == "test"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a bow.h5 with sift, stip and mfcc")
    parser.add_argument("folder", type=Path, help="keeps the generated files for the next time")
    parser.add_argument("sizes", nargs="+", help="ROWSxCLASSES")
    parser.add_argument("--whole-svm", action="store_true", help="also fit a linear SVM on all rows, in memory")
    arguments, rows = parser.parse_args(), []
    for size in arguments.sizes:
        n_rows, n_classes = map(int, size.split("x"))
        if not (path := arguments.folder.resolve() / f"{size}.h5").exists():
            generate(arguments.source, path, n_rows, n_classes)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            cost, results = measure_task("Evaluate", Path(scratch), collection=path), Path(scratch, "Evaluate")
            metrics = read_json(results / "metrics.json")
            accuracies = 100 * metrics["accuracy"], 100 * max(metrics["baselines"].values())
            whole = whole_svm(results / "bow.h5") if arguments.whole_svm else ""
        memory = f"{cost.largest_process_mb * 2**20 / 1e9:.2f}"
        rows.append((size, cost.wall, cost.cpu, 1000 * cost.cpu / n_rows, memory, *accuracies, whole))
        print(size, "seconds by stage:", metrics["seconds"], flush=True)
    print_table(("Size", "Wall, s", "CPU, s", "ms per row", "GB", "RTM", "Better SVM", "Linear SVM on all"), rows)


if __name__ == "__main__":
    main()
