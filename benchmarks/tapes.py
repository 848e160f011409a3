"""Long tapes that are labelled by ranges, beside the same clips as files.

    python -m benchmarks.tapes accuracy ucf10/labels.csv FOLDER [--config NAME]
    python -m benchmarks.tapes time ucf10/labels.csv FOLDER

The manifest gives a split. Its clips are shuffled and joined by `ffmpeg`, and the tapes are kept in FOLDER.
`accuracy` trains on four tapes, and finds the parts of a tape of the test clips. `time` trains on 500 ranges of one
video of two hours.
"""

import argparse
import random
import subprocess
import tempfile
from itertools import cycle, groupby
from pathlib import Path

import av

from benchmarks.measuring import measure_task, print_table
from pipeline.collection.reading import read_collection
from pipeline.storage.text import write_csv
from tests.support import read_rows

HEADER = ("path", "start", "end", "label")
RATE = 25


def ffmpeg(*words):
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, words)], check=True)


def as_part(entry, folder):
    """Of one format, with a sound track, and a whole number of frames long. It gives the file and its seconds."""
    file = folder / "parts" / f"{entry.path.stem}.mkv"
    with av.open(entry.path) as video:
        seconds, has_sound = int(video.duration / av.time_base * RATE - 2) / RATE, bool(video.streams.audio)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        silence = [] if has_sound else ["-f", "lavfi", "-i", "anullsrc"]
        picture = ["-r", RATE, "-s", "320x240", "-c:v", "libx264", "-preset", "superfast", "-crf", 20]
        sound = ["-af", "apad", "-ar", 44100, "-ac", 1, "-c:a", "pcm_s16le"]
        ffmpeg("-i", entry.path, *silence, "-t", seconds, *picture, *sound, file)
    return file, seconds


def join(entries, tape, at_least=0):
    """The rows of a manifest of the tape. The entries repeat until it is `at_least` that many seconds long."""
    rows, lines, start = [], [], 0.0
    for entry, (file, seconds) in cycle([(entry, as_part(entry, tape.parent)) for entry in entries]):
        if len(rows) >= len(entries) and start >= at_least:
            break
        rows.append((str(tape), round(start, 2), round(start := start + seconds, 2), entry.label))
        lines.append(f"file '{file}'\nduration {seconds}\n")
    if not tape.exists():
        tape.with_suffix(".txt").write_text("".join(lines))
        ffmpeg("-f", "concat", "-safe", 0, "-i", tape.with_suffix(".txt"), "-c", "copy", tape)
    return rows


def overlap(one, other):
    return max(0, min(one[1], other[1]) - max(one[0], other[0]))


def score_spans(parts, spans):
    """The shares of the seconds that have the right label, and of the parts that a span matches by half or more."""
    runs = (list(run) for _, run in groupby(parts, key=lambda part: part[3]))
    parts = [(run[0][1], run[-1][2], run[0][3]) for run in runs]
    spans = [(float(span["start"]), float(span["end"]), span["label"]) for span in spans]
    pairs = [[(overlap(part, span), span) for span in spans if span[2] == part[2]] for part in parts]
    found = [
        any(shared >= (part[1] - part[0] + span[1] - span[0] - shared) / 2 for shared, span in overlaps)
        for part, overlaps in zip(parts, pairs, strict=True)
    ]
    return 100 * sum(shared for overlaps in pairs for shared, _ in overlaps) / parts[-1][1], 100 * sum(found) / len(
        parts
    )


def accuracy(train, test, folder, flags):
    ranges = [row for number in range(4) for row in join(train[number::4], folder / f"train{number}.mkv")]
    write_csv(folder / "ranges.csv", HEADER, ranges)
    for name, entries in (("files", train), ("test", test)):
        write_csv(
            folder / f"{name}.csv", ("path", "label", "group"), [(str(e.path), e.label, e.group) for e in entries]
        )
    parts, table = join(test, folder / "test.mkv"), []
    for name in ("files", "ranges"):
        measure_task("Train", folder, collection=folder / f"{name}.csv", **flags)
        model = folder / "Train/model.h5"
        measure_task("Predict", folder, collection=folder / "test.csv", model=model)
        right = [
            max((key for key in row if key.startswith("p_")), key=lambda key: float(row[key])) == f"p_{row['label']}"
            for row in read_rows(folder / "Predict/predictions.csv")
        ]
        for window in (3, 5):
            measure_task("Predict", folder, collection=folder / "test.mkv", model=model, window=window)
            figures = score_spans(parts, read_rows(folder / "Predict/spans.csv"))
            table.append((name, 100 * sum(right) / len(right), window, *figures))
    print_table(("Trained on", "Test clips right, %", "Window, s", "Seconds right, %", "Parts found, %"), table)


def time(entries, folder, flags):
    rows = join(entries, folder / "two hours.mkv", at_least=7200)
    write_csv(folder / "500.csv", HEADER, sorted(random.Random(0).sample(rows, 500)))
    with tempfile.TemporaryDirectory() as scratch:
        extract, rest = (
            measure_task(task, Path(scratch), collection=folder / "500.csv", **flags) for task in ("Extract", "Train")
        )
    print_table(
        ("Seconds", "Extract", "Extract and Train", "Ratio"),
        [
            (kind, (e := getattr(extract, kind)), (t := e + getattr(rest, kind)), f"{t / e:.2f}")
            for kind in ("wall", "cpu")
        ],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("accuracy", "time"))
    parser.add_argument("manifest", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config")
    arguments = parser.parse_args()
    entries = read_collection(arguments.manifest.absolute(), find_videos=set).entries
    random.Random(0).shuffle(entries)
    folder, flags = arguments.folder.absolute(), {"config": arguments.config} if arguments.config else {}
    if arguments.what == "time":
        time(entries, folder, flags)
    else:
        accuracy(*([entry for entry in entries if entry.split == side] for side in ("train", "test")), folder, flags)


if __name__ == "__main__":
    main()
