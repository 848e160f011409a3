"""How soon `Search` and `Label` answer, for 10,000 videos and 5,000 labels under the `pretrained` preset.

    python -m benchmarks.large_pile ucf10/labels.csv WORKDIR

Neither decodes a video that it has seen, so the pile is made of placeholders, whose cached descriptors are links to
those of the real videos in turn.
"""

import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.measuring import measure, print_table
from pipeline.collection.clips import Video
from pipeline.settings import Features
from pipeline.stages.extract import extract
from pipeline.stages.scan import scan
from pipeline.storage.cache import entry_in
from pipeline.storage.files import digest_of
from pipeline.storage.text import write_csv
from pipeline.workflows.running import Options, list_videos, open_workspace
from tests.labelling import labelling
from tests.support import command

VIDEOS, LABELS = 10_000, 5000


def make_pile(manifest, workdir):
    """Gives its folder, and the class that each placeholder stands for."""
    workspace, folder, truth = open_workspace(Options("", workdir=workdir, config="pretrained")), workdir / "pile", {}
    with closing(workspace.workers):
        clip_set = scan(workspace, list_videos(workspace, manifest))
        real = extract(workspace, clip_set, workspace.settings)
        extract(workspace, clip_set, Features(modalities=("activity",)))
    folder.mkdir(exist_ok=True)
    for number, clip in zip(range(VIDEOS), cycle(real.clip_set.clips)):
        truth[(file := folder / f"{number}.mp4").name] = clip.label
        if not file.exists():
            file.write_text(str(number))
            copy = Video(digest_of(file))
            for cached in (real.summaries, real.activity, *real.folders.values()):
                (link := entry_in(cached, copy.digest)).parent.mkdir(exist_ok=True)
                link.hardlink_to(entry_in(cached, clip.video.digest))
    return folder, truth


def time_labels(truth, flags):
    """For each label, the seconds until it is acknowledged, and until suggestions follow from it."""
    wanted, seconds = sorted(set(truth.values()))[::4], []
    rows = [(flags["collection"] / name, label if label in wanted else "other") for name, label in truth.items()]
    write_csv(file := flags["output_dir"] / "labels.csv", ["path", "label"], rows[:LABELS])
    with labelling(wait=3600, labels=file, **flags) as page:
        for _ in range(5):
            acknowledged = []
            for card in page.cards():  # one after another, so that most arrive while the model is being fitted
                start = time.perf_counter()
                page.give(card, [name for name in wanted if name == truth[card["name"]]])
                acknowledged.append(time.perf_counter() - start)
            page.cards()  # it waits for the model
            seconds += [(wait, time.perf_counter() - start) for wait in acknowledged]
    return np.transpose(seconds)


def main(manifest, workdir, scratch):
    pile, truth = make_pile(manifest, workdir)
    time.sleep(3)  # a file that has only just been written is hashed on every run
    flags, rows = {"collection": pile, "workdir": workdir, "output_dir": scratch, "config": "pretrained"}, []
    for kind, queries in (
        ("like", [pile / f"{n}.mp4" for n in range(4)]),
        ("text", ["a dog", "a cat", "rain", "snow"]),
    ):
        later = [measure(command("Search", **{kind: query}, **flags)).wall for query in queries][1:]
        rows.append((f"A later Search --{kind}", later))
    rows += zip(("A label is acknowledged", "Suggestions follow from it"), time_labels(truth, flags), strict=True)
    print_table(
        ("Seconds", "Median", "Longest"),
        [(title, f"{np.median(seconds):.3f}", f"{max(seconds):.3f}") for title, seconds in rows],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), Path(name))
