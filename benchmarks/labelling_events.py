"""A simulated user looks for one class of events in a camera's recordings, through the `Label` page's own requests.

    python -m benchmarks.labelling_events EVENTS.csv WORKDIR [--answers 30] [--config pretrained]

EVENTS.csv is a manifest with a range for each event. The page starts with no label and knows nothing of that file. The
user names the class, and answers each suggestion in turn. An event is found if a label or a find of its class meets it.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.measuring import print_table
from pipeline.collection.labels import classes_of
from pipeline.collection.manifest import read_manifest
from pipeline.storage.text import write_csv
from tests.labelling import labelling


def meets(card, event):
    start, end = card["span"] or (0, card["seconds"])
    return card["name"] == str(event.path) and min(end, event.span.end) - max(start, event.span.start) >= 1


def score(page, name, wanted):
    """The events that are found, and the finds that are false."""
    cards = page.all_cards("labelled", name=name) + page.finds(name)
    found = sum(any(meets(card, event) for card in cards) for event in wanted)
    return f"{found} of {len(wanted)}", sum(not any(meets(card, event) for event in wanted) for card in cards)


def simulate(page, name, wanted, budget):
    """It goes on past the budget until the page says to stop."""
    page.add(name)
    answers, waiting, at_budget, at_stop = 0, [], None, None
    while not (at_budget and at_stop) and (waiting := waiting or page.cards()):
        card = waiting.pop(0)
        page.give(card, [name] * any(meets(card, event) for event in wanted))
        if (answers := answers + 1) == budget:
            at_budget = score(page, name, wanted)
        if not at_stop and page.settled()["advice"]["verdict"] == "stop":
            at_stop = answers, *score(page, name, wanted)
    return *(at_budget or score(page, name, wanted)), *at_stop


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--answers", type=int, default=30)
    parser.add_argument("--config")
    arguments = parser.parse_args()
    events, rows = read_manifest(arguments.events.absolute()).entries, []
    flags = {"workdir": arguments.workdir.absolute()} | ({"config": arguments.config} if arguments.config else {})
    for name in classes_of(events):
        with tempfile.TemporaryDirectory() as scratch:
            write_csv(pile := Path(scratch, "pile.csv"), ["path"], sorted({(str(event.path),) for event in events}))
            with labelling(collection=pile, output_dir=Path(scratch, "out"), wait=3600, **flags) as page:
                wanted = [event for event in events if event.label == name]
                rows.append((name, *simulate(page, name, wanted, arguments.answers)))
    print_table(("Wanted", "Found", "False", "Told to stop after", "Found then", "False then"), rows)


if __name__ == "__main__":
    main()
