"""What `VideoClassifier.predict` costs for one clip at a time, beside a clip's share of a batch.

python -m benchmarks.warm_calls MODEL FOLDER
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.measuring import print_table
from pipeline import VideoClassifier

CLIPS, WARMING = 40, 4


def cpu_so_far():
    """Of this process, and of its workers whether or not they have ended."""
    this = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (this, *this.children(recursive=True)))


def main(model, folder, scratch):
    videos = sorted(Path(folder).rglob("*.mp4"))
    videos = videos[:: len(videos) // (WARMING + CLIPS)]
    timed, rows = videos[WARMING:][:CLIPS], []
    # Each way has the same clips, in a cache of its own.
    for way, calls in {"In a batch": [timed], "One at a time": [[clip] for clip in timed]}.items():
        classifier = VideoClassifier.load(model, workdir=Path(scratch, way))
        classifier.predict(videos[:WARMING])
        cpu, wall = cpu_so_far(), time.perf_counter()
        for clips in calls:
            classifier.predict(clips)
        rows.append((way, *(f"{s / CLIPS:.2f}" for s in (cpu_so_far() - cpu, time.perf_counter() - wall))))
    print_table(("Clips", "CPU, s each", "Wall, s each"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(*sys.argv[1:], directory)
