"""`Evaluate` on 1,000 and on 10,000 tiny generated videos.

python -m benchmarks.many_videos FOLDER    # the videos are kept there for the next time
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measuring import measure_task, print_table
from tests.support import read_json
from tests.videos import encode, scene, tune

SIZES = (1000, 10_000)
SECONDS = 0.5


def generate(path):
    if not path.exists():
        kind, seed = int(path.parent.name), int(path.stem)
        encode(
            path, scene(kind, seed, rate=12, size=(64, 48), seconds=SECONDS), tune(kind, seed, seconds=SECONDS), rate=12
        )


def main(folder, scratch):
    paths = [folder / str(index % 4) / f"{index}.mp4" for index in range(max(SIZES))]
    with ProcessPoolExecutor() as pool:
        list(pool.map(generate, paths, chunksize=50))
    measure_task("Evaluate", scratch / "compiling")
    rows = []
    for size in SIZES:
        manifest, folder = scratch / f"{size}.csv", scratch / str(size)
        manifest.write_text("path,label\n" + "".join(f"{path},{path.parent.name}\n" for path in paths[:size]))
        first, second = (measure_task("Evaluate", folder, collection=manifest) for _ in range(2))
        report = (folder / "Evaluate/report.html").stat().st_size / 1e6
        rows.append((size, 1000 * first.wall / size, first.all_processes_mb, second.wall, report))
        print(size, "videos, seconds by stage:", read_json(folder / "Evaluate/metrics.json")["seconds"], flush=True)
    print_table(("Videos", "ms per video", "All processes, MB", "Second run, s", "Report, MB"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]).resolve(), Path(name))
