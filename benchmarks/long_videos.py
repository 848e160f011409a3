"""Extraction of long and of large videos: time, memory and the cache's size. Needs the ffmpeg program.

python -m benchmarks.long_videos time|large|memory FOLDER_OF_MP4_FILES
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import bare_decode, cpu_seconds, measure, measure_task, print_table

# Encoding is dear, so some seconds of each video are encoded, and then looped until start-up matters little.
LOOPS = 12
LARGE = {
    "1080p H.264": ("1920:1080", 4, "-c:v libx264 -preset veryfast -b:v 6M"),
    "4K HEVC": ("3840:2160", 1, "-c:v libx265 -preset ultrafast -x265-params log-level=error -b:v 25M"),
}


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "fatal", *map(str, words)], check=True)
    return words[-1]


def show_time(folder, scratch):
    manifest = scratch / "labels.csv"
    manifest.write_text("".join(f"{line}\n" for line in ["path", *sorted(folder.glob("*.mp4"))]))
    baseline = measure([sys.executable, "-m", "benchmarks.textbook", manifest, "--extract-only"]).cpu
    ours = measure_task("Extract", scratch, collection=folder).cpu
    print_table(("The textbook's CPU, s", "Extract's CPU, s", "Share"), [(baseline, ours, f"1/{baseline / ours:.1f}")])


def show_large(folder, scratch):
    rows = []
    for name, (size, seconds, encoding) in LARGE.items():
        pieces, videos = scratch / name / "pieces", scratch / name / "videos"
        pieces.mkdir(parents=True), videos.mkdir()
        scale = f"scale={size}:force_original_aspect_ratio=increase,crop={size}"
        for path in folder.glob("*.mp4"):
            piece = ffmpeg("-ss", 5, "-i", path, "-t", seconds, "-vf", scale, *encoding.split(), pieces / path.name)
            ffmpeg("-stream_loop", LOOPS - 1, "-i", piece, "-c", "copy", videos / path.name)
        floor = sum(cpu_seconds(bare_decode, path) for path in videos.iterdir())
        short, long = (
            measure_task("Extract", scratch / name, collection=collection, jobs=1) for collection in (pieces, videos)
        )
        rows.append(
            (name, floor, long.cpu, f"{long.cpu / floor:.2f}", short.largest_process_mb, long.largest_process_mb)
        )
    memory = "Largest process, MB", f"At {LOOPS} times the length"
    print_table(("Videos", "Bare decoding's CPU, s", "Extract's CPU, s", "Ratio", *memory), rows)


def show_memory(folder, scratch):
    shortest, rows = min(folder.glob("*.mp4"), key=lambda path: path.stat().st_size), []
    clip = ffmpeg("-i", shortest, "-vf", "scale=-2:360", "-r", 15, scratch / "clip.mp4")
    for minutes in (6, 60):
        video = ffmpeg("-stream_loop", -1, "-i", clip, "-t", 60 * minutes, "-c", "copy", scratch / f"{minutes}.mp4")
        cost = measure_task("Extract", scratch / str(minutes), collection=video)
        size = sum(file.stat().st_size for file in (scratch / str(minutes)).rglob("descriptors/**/*.npz"))
        rows.append((minutes, cost.cpu, cost.largest_process_mb, size / 1e6 * 60 / minutes))
    print_table(("Minutes", "CPU, s", "Largest process, MB", "Descriptors, MB per hour"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure_task("Extract", Path(name, "compiling"))
        show = {"time": show_time, "large": show_large, "memory": show_memory}[sys.argv[1]]
        show(Path(sys.argv[2]).resolve(), Path(name))
