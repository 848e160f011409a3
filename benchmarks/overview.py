"""How well `Overview`'s topics agree with classes that it is not told, and what it calls them.

    python -m benchmarks.overview DATA/ucf10 --workdir WORK --output-dir OUT [--config pretrained]

The collection has a folder for each class. `Overview` gets a manifest of its paths alone.
"""

import argparse
import csv
import re
import subprocess
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from pipeline.storage.text import write_csv


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collection", type=Path)
    parser.add_argument("--output-dir", type=Path, required=True)
    parser.add_argument("--topics", default="20")
    arguments, flags = parser.parse_known_args()
    (out := arguments.output_dir).mkdir(parents=True, exist_ok=True)
    pile = out / f"{arguments.collection.name}.csv"
    write_csv(pile, ["path"], [[str(path.absolute())] for path in sorted(arguments.collection.glob("*/*"))])
    began, program = time.perf_counter(), Path(sys.executable).with_name("video-rtm")
    subprocess.run([program, "overview", pile, "--output-dir", out, "--topics", arguments.topics, *flags], check=True)
    seconds, classes = time.perf_counter() - began, defaultdict(Counter)
    with (out / "topics.csv").open(encoding="utf-8", newline="") as table:
        for row in csv.DictReader(table):
            classes[row["topic"]][Path(row["path"]).parent.name] += 1
    for number, heading in re.findall(r'id="topic-(\d+)">\s*<h3>(.*)</h3>', (out / "report.html").read_text("utf-8")):
        print(f"{heading:50}", *(f"{name} {count}" for name, count in classes[number].most_common(3)), sep="  ")
    pure = sum(max(counts.values()) for topic, counts in classes.items() if topic)
    print(f"Purity {pure / sum(counts.total() for counts in classes.values()):.1%}, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
