"""`Import` on a few labels and on many, and how soon it refuses hostile files.

python -m benchmarks.importing
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.measuring import cpu_seconds, measure_task, print_table
from tests.annotations.samples import frames, task
from tests.support import command
from tests.videos import encode

SIZES = (10, 2000)  # videos
LABELS_EACH = 50
ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
HOSTILE = {
    "entities.eaf": lambda: f'<!DOCTYPE a [<!ENTITY e0 "x">{ENTITIES}]><a>&e9;</a>',
    "nested.eaf": lambda: "<a>" * 4_000_000,
    "nested.json": lambda: "[" * 4_000_000,
    "wide.json": lambda: "[" + "[]," * 2_400_000 + "]",
    "huge.json": lambda: "[" + "[]," * 33_000_000 + "]",
}


def label_files(count):
    rows = (f"{n},{n}.mp4,c{k % 5},STATE,{k},{k + 0.5}\n" for n in range(count) for k in range(LABELS_EACH))
    ranges = [frames(f"c{k % 5}", 24 * k + 1, 24 * k + 12) for k in range(LABELS_EACH)]
    yield "boris.csv", "Observation id,Media file,Behavior,Behavior type,Start (s),Stop (s)\n" + "".join(rows)
    yield "label-studio.json", json.dumps([task(f"{n}.mp4", *ranges) for n in range(count)])


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        video = encode(Path(scratch, "a.mp4"), np.zeros((24 * LABELS_EACH, 16, 16, 3), np.uint8))
        for count in SIZES:
            (videos := Path(scratch, str(count))).mkdir()
            for n in range(count):
                video.copy(videos / f"{n}.mp4")
            for name, text in label_files(count):
                (file := Path(scratch, name)).write_text(text)
                cost = measure_task("Import", Path(scratch, f"{count}-{name}"), collection=videos, labels=file)
                rows.append((f"{name}, {count * LABELS_EACH:,} labels of {count:,} videos", cost.cpu))
        for name, make in HOSTILE.items():
            (file := Path(scratch, name)).write_text(make())
            words = command("Import", collection=video, labels=file, workdir=scratch, output_dir=Path(scratch, "out"))
            seconds = cpu_seconds(partial(subprocess.run, words, capture_output=True))
            rows.append((f"{name}, {file.stat().st_size / 1e6:.0f} MB", seconds))
    print_table(("File", "CPU seconds"), rows)


if __name__ == "__main__":
    main()
