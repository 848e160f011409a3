"""The CPU time that the `pretrained` preset adds to `Evaluate`, beside a plain float32 loop over the same frames.

    python benchmarks/pretrained_time.py COLLECTION [--every N]

Both runs of `Evaluate` start from an empty work folder; run the preset once beforehand, to compile kernels and fetch
the weights. The added time includes all imports and loading. The loop's includes neither, and no decoding.
Exits 1 if the added time is above two thirds of the loop's.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pretrained_common import absolute, frames_of, parser_for, plain_loop, print_row

from pipeline.collection.reading import read_collection
from pipeline.storage.text import write_csv

LARGEST_SHARE = 2 / 3


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_evaluate(videos, flags):
    """CPU and wall seconds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_csv(folder / "videos.csv", ["path", "label", "group"], [(str(v.path), v.label, v.group) for v in videos])
        paths = ["--collection", folder / "videos.csv", "--workdir", folder / "work", "--output-dir", folder / "out"]
        cpu, wall = children_seconds(), time.perf_counter()
        command = [sys.executable, "-m", "luigi", "--module", "tasks", "Evaluate", *paths, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return children_seconds() - cpu, time.perf_counter() - wall


def time_loop(videos):
    """CPU seconds, and the number of frames."""
    embed, seconds, count = plain_loop(), 0.0, 0
    for video in videos:
        frames = frames_of(video.path)
        start = time.process_time()
        embed(frames)
        seconds += time.process_time() - start
        count += len(frames)
    return seconds, count


def main():
    parser = parser_for(__doc__)
    parser.add_argument("collection", type=absolute)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth video")
    arguments = parser.parse_args()
    videos = read_collection(arguments.collection, find_videos=set).entries[:: arguments.every]
    jobs = ["--jobs", str(arguments.jobs)] if arguments.jobs else []
    default, preset = time_evaluate(videos, jobs), time_evaluate(videos, [*jobs, "--config", "pretrained"])
    loop, frames = time_loop(videos)

    print_row("seconds", ["CPU", "wall"])
    print_row("Evaluate, default", default)
    print_row("Evaluate, pretrained", preset)
    print_row("float32 loop", [loop])
    added = preset[0] - default[0]
    print(f"{len(videos)} videos, {frames} frames: the preset adds {added:.1f} s, {added / loop:.2f} of the loop's")
    sys.exit(int(added > LARGEST_SHARE * loop))


if __name__ == "__main__":
    main()
