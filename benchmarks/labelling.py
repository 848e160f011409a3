"""A simulated user labels a pile through the `Label` page's own requests, and wants three of its classes.

    python -m benchmarks.labelling ucf10/labels.csv WORKDIR --labels 60 [--config pretrained]

The pile has no labels and no groups. The user names the classes, and answers each suggestion in turn. The figures are
for the clips that are left unlabelled. `Predict` is then run with the exported model, and wrong labels are planted.
"""

import argparse
import random
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import print_table
from pipeline.collection.labels import classes_of
from pipeline.collection.reading import read_collection
from pipeline.storage.text import write_csv
from tests.labelling import labelling
from tests.support import luigi, read_rows

TRIALS = 10


def is_doubted(page, left, wanted, rng):
    """Whether an unwanted clip is brought up once it is given a class. The label is then undone."""
    cards = page.all_cards("like", id=0)
    card = rng.choice([card for card in cards if left[card["name"]] not in wanted])
    page.give(card, [rng.choice(wanted)])
    doubts = page.cards("doubts")
    page.undo()
    return card["name"] in [doubt["name"] for doubt in doubts]


def simulate(truth, wanted, budget, scratch, flags):
    write_csv(scratch / "pile.csv", ["path"], zip(truth))
    with labelling(collection=scratch / "pile.csv", output_dir=scratch / "out", wait=3600, **flags) as page:
        page.add(*wanted)
        left = dict(truth)
        while len(truth) - len(left) < budget:
            for card in page.cards()[: budget - len(truth) + len(left)]:
                page.give(card, [name for name in [left.pop(card["name"])] if name in wanted])
        finds = {(card["name"], name) for name in wanted for card in page.finds(name)}
        page.export()
        doubted = [is_doubted(page, left, wanted, random.Random(trial)) for trial in range(TRIALS)]
        wrongly_doubted = len(page.cards("doubts"))
    luigi(
        "Predict", collection=scratch / "pile.csv", model=scratch / "out/model.h5", output_dir=scratch / "out", **flags
    )
    answers = {(row["path"], row["predicted"]) for row in read_rows(scratch / "out/predictions.csv")}
    right = {(path, name) for path, name in left.items() if name in wanted}
    predicted = {(path, name) for path, name in answers if path in left and name in wanted}
    shares = [100 * len(finds & right) / max(len(total), 1) for total in (right, finds)]
    return [*shares, len(finds ^ predicted), sum(doubted), wrongly_doubted]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--labels", type=int, required=True)
    parser.add_argument("--config")
    arguments = parser.parse_args()
    entries = read_collection(arguments.manifest.absolute(), find_videos=set).entries
    truth, rows = {str(entry.path): entry.label for entry in entries}, []
    flags = {"workdir": arguments.workdir.absolute()} | ({"config": arguments.config} if arguments.config else {})
    for seed in range(5):
        wanted = random.Random(seed).sample(classes_of(entries), 3)
        with tempfile.TemporaryDirectory() as scratch:
            rows.append((", ".join(wanted), *simulate(truth, wanted, arguments.labels, Path(scratch), flags)))
    mean = ("Mean", *np.mean([row[1:] for row in rows], axis=0))
    print_table(
        ("Wanted", "Found, %", "Precision, %", "Predict differs on", f"Doubted of {TRIALS}", "Right labels doubted"),
        [*rows, mean],
    )


if __name__ == "__main__":
    main()
