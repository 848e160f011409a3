"""Extraction of long and of large videos: time, memory and the cache's size. Needs the ffmpeg program.

python -m benchmarks.long_videos time|memory FOLDER_OF_MP4_FILES
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import bare_decode, cpu_seconds, measure, measure_task, print_table


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-nostdin", "-v", "fatal", *map(str, words)], check=True)
    return words[-1]


def to_full_hd(paths, folder):
    folder.mkdir()
    scale = "scale=1920:1080:force_original_aspect_ratio=increase,crop=1920:1080"
    return [ffmpeg("-i", path, "-vf", scale, "-preset", "veryfast", "-b:v", "6M", folder / path.name) for path in paths]


def show_time(folder, scratch):
    paths = sorted(folder.glob("*.mp4"))
    manifest = scratch / "labels.csv"
    manifest.write_text("".join(f"{line}\n" for line in ["path", *paths]))
    full_hd = to_full_hd(paths, scratch / "1080p")
    baseline = measure([sys.executable, "-m", "benchmarks.textbook", manifest, "--extract-only"]).cpu
    ours = measure_task("Extract", scratch / "as they are", collection=folder).cpu
    floor = sum(cpu_seconds(bare_decode, path) for path in full_hd)
    large = measure_task("Extract", scratch / "large", collection=scratch / "1080p")
    print_table(
        ("Videos", "Compared with", "Its CPU, s", "Extract's CPU, s", "Extract's share"),
        [
            ("As they are", "the textbook's extraction", baseline, ours, f"1/{baseline / ours:.1f}"),
            ("As 1080p H.264", "bare decoding", floor, large.cpu, f"{large.cpu / floor:.2f}"),
        ],
    )
    print(f"Largest process on 1080p: {large.largest_process_mb:.0f} MB")


def show_memory(folder, scratch):
    shortest, rows = min(folder.glob("*.mp4"), key=lambda path: path.stat().st_size), []
    clip = ffmpeg("-i", shortest, "-vf", "scale=-2:360", "-r", 15, scratch / "clip.mp4")
    for minutes in (6, 60):
        video = ffmpeg("-stream_loop", -1, "-i", clip, "-t", 60 * minutes, "-c", "copy", scratch / f"{minutes}.mp4")
        cost = measure_task("Extract", scratch / str(minutes), collection=video)
        size = sum(file.stat().st_size for file in (scratch / str(minutes)).rglob("descriptors/*/*"))
        rows.append((minutes, cost.cpu, cost.largest_process_mb, size / 1e6 * 60 / minutes))
    print_table(("Minutes", "CPU, s", "Largest process, MB", "Descriptors, MB per hour"), rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        measure_task("Extract", Path(name, "compiling"))
        {"time": show_time, "memory": show_memory}[sys.argv[1]](Path(sys.argv[2]).resolve(), Path(name))
