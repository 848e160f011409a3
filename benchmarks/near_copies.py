"""Copies and wrong labels planted in a real collection, and what finding near-copies costs. Needs the ffmpeg program.

python -m benchmarks.near_copies planted COLLECTION/labels.csv [--workdir DIR]
python -m benchmarks.near_copies cost COLLECTION/labels.csv
python -m benchmarks.near_copies scale COLLECTION/labels.csv
"""

import argparse
import random
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.long_videos import ffmpeg
from benchmarks.measuring import cpu_seconds, measure_task
from pipeline.collection.reading import read_collection
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.media.fingerprints import PictureFingerprinter, SoundFingerprinter
from pipeline.stages.near_copies import _search
from pipeline.storage.archive import write_arrays
from pipeline.storage.cache import entry_in
from pipeline.storage.files import key_of
from pipeline.storage.text import write_csv
from pipeline.workflows.running import Options, open_workspace
from tests.support import luigi, read_json, read_rows

COPIES, WRONG_LABELS, DOUBTS_READ = 40, 20, 30
SIZES = 1000, 10_000
RECIPES = {
    "re-encoded": ("-crf", 33),
    "scaled": ("-vf", "scale=iw*0.6:-2", "-an"),
    "trimmed": ("-ss", 1, "-t", 3),
    "with bars": ("-vf", "pad=iw+200:ih+60:100:30", "-an"),
    "cropped": ("-vf", "crop=iw*0.85:ih*0.85", "-an"),
}


def evaluate(labels, scratch, workdir):
    """With no groups and no split."""
    write_csv(scratch / "labels.csv", ("path", "label"), labels.items())
    luigi("Evaluate", collection=scratch / "labels.csv", workdir=workdir or scratch, output_dir=scratch / "out")
    return scratch / "out"


def planted(manifest, scratch, workdir):
    videos, rng = read_collection(manifest, find_videos=set).entries, random.Random(0)
    labels, groups = ({str(video.path): getattr(video, key) for video in videos} for key in ("label", "group"))
    made = {}
    for original, name in zip(rng.sample(list(labels), COPIES), cycle(RECIPES)):
        copy = str(ffmpeg("-i", original, *RECIPES[name], "-preset", "veryfast", scratch / f"{len(made)}.mp4"))
        made[copy], groups[copy] = (labels[original], name), groups[original]
    rows = read_rows(
        evaluate(labels | {copy: origin[0] for copy, origin in made.items()}, scratch, workdir) / "copies.csv"
    )
    pairs = [(row["path"], row["copy_of"]) for row in rows]
    right = [pair for pair in pairs if groups[pair[0]] == groups[pair[1]]]
    missed = [name for copy, (_, name) in made.items() if not any(copy in pair for pair in right)]
    print(f"Found {COPIES - len(missed)} of {COPIES} copies; missed {missed}")
    print(f"{len(right)} of {len(pairs)} pairs share a group")

    classes = set(labels.values())
    wrong = {path: rng.choice(sorted(classes - {labels[path]})) for path in rng.sample(list(labels), WRONG_LABELS)}
    rows = read_rows(evaluate(labels | wrong, scratch, workdir) / "doubts.csv")[:DOUBTS_READ]
    print(f"{sum(row['path'] in wrong for row in rows)} of {WRONG_LABELS} wrong labels are in the first {DOUBTS_READ}")


def summarise(paths, *, printing):
    """With the sound resampled and the thumbnails' frames taken, as they are in any run."""
    for path in paths:
        with open_media(path) as media:
            picture, sound = PictureFingerprinter(media.stated_seconds), SoundFingerprinter(media.stated_seconds)
            if not printing:
                picture.rate, sound.hear = picture.rate / 2, lambda *_: None
            decode(media, [picture, sound])
            if printing:
                picture.finish(), sound.finish()


def cost(manifest, scratch, _):
    """Fingerprints are taken whatever the settings say, so their cost is measured apart."""
    paths = [video.path for video in read_collection(manifest, find_videos=set).entries]
    measure_task("Evaluate", scratch / "compiling")
    run = measure_task("Evaluate", scratch, collection=manifest)
    search = read_json(scratch / "Evaluate/metrics.json")["seconds"]["Copies"]
    bare, printing = (cpu_seconds(partial(summarise, printing=on), paths) for on in (False, True))
    share = search / run.wall + (printing - bare) / run.cpu
    print(f"Search {search:.1f} of {run.wall:.1f} s; fingerprints {printing - bare:.1f} of {run.cpu:.1f} s of CPU")
    print(f"Together they add {share / (1 - share):.0%}")


def scale(manifest, scratch, _):
    """The search alone, among fingerprints of random crops of the collection's frames, with noise for sound."""
    rng, scenes, digests = np.random.default_rng(0), [], []
    for video in read_collection(manifest, find_videos=set).entries:
        with open_media(video.path) as media:
            decode(media, [fingerprinter := PictureFingerprinter(media.stated_seconds)])
        scenes.append(fingerprinter._frames)
    for number in range(max(SIZES)):
        picture, sound, (top, left) = PictureFingerprinter(1), SoundFingerprinter(1), rng.integers(24, size=2)
        for frame in scenes[number % len(scenes)]:
            picture.add(np.ascontiguousarray(frame[top:, left:]))
        sound.hear(0, np.convolve(rng.normal(size=17_000), rng.normal(0, 0.01, 30)).astype(np.float32))
        prints = {"picture": picture.finish(), "sound": sound.finish()}
        digests.append(key_of(number))
        arrays = {f"{sense}.{name}": prints[sense][name] for sense in prints for name in prints[sense]}
        write_arrays(entry_in(scratch, digests[-1]), arrays)
    workspace = open_workspace(Options("Evaluate", workdir=scratch))
    with closing(workspace.workers):
        _search(workspace, scratch, digests[:50])  # starts the workers
        for size in SIZES:
            start = time.perf_counter()
            _search(workspace, scratch, digests[-size:])
            print(f"{size} videos: {1000 * (time.perf_counter() - start) / size:.2f} ms each")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("planted", "cost", "scale"))
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--workdir", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"planted": planted, "cost": cost, "scale": scale}[args.what](
            args.manifest.resolve(), Path(folder), args.workdir
        )
