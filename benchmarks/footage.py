"""What each step of the extractors adds, on real clips and on altered copies. Needs the ffmpeg program.

python -m benchmarks.footage COLLECTION/labels.csv...

Each manifest needs `label`, `group` and `split`. The copies are of one test clip per group of the first.
"""

import csv
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import normalize

from benchmarks.measuring import print_table
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.modalities.mfcc import Mfcc
from pipeline.modalities.sift import Sift
from pipeline.modalities.stip import Stip

DRAWS = 20
COPIES = {
    "tall canvas": ("-vf", "pad=iw+40:ih+400:20:120"),
    "5 fps, stored as 30": ("-vf", "fps=5,fps=30"),
    "night": ("-vf", "lutyuv=y=16+(val-16)/10"),
    "noisy night": ("-vf", "lutyuv=y=22+(val-16)/6,noise=c0s=5:c0f=t"),
    "shake": ("-vf", "crop=iw-24:ih-24:12+9*sin(n*0.9)+3*sin(n*2.3):12+9*sin(n*0.7+1)+3*sin(n*1.9)"),
    "24 dB quieter": ("-af", "volume=-24dB"),
}
# Each modality without one step, and the copies that the step is for.
WITHOUT = {
    "stip.crop_bars": (Stip(crop_bars=False), "tall canvas"),
    "stip.blend_repeats": (Stip(blend_repeats=False), "5 fps, stored as 30"),
    "stip.even_contrast": (Stip(even_contrast=False), "night"),
    "stip.stabilise": (Stip(stabilise=False), "shake"),
    "stip.smoothing_frames": (Stip(smoothing_frames=0), "5 fps, stored as 30"),
    "stip.scales_per_octave": (Stip(scales_per_octave=2), None),
    "sift.crop_bars": (Sift(crop_bars=False), "tall canvas"),
    "sift.min_structure": (Sift(min_structure=0), "noisy night"),
    "mfcc.even_level": (Mfcc(even_level=False), "24 dB quieter"),
    "mfcc.steady_decibels": (Mfcc(steady_decibels=0), None),
}
MODALITIES = [Stip(), Sift(), Mfcc(), *(modality for modality, _ in WITHOUT.values())]


def describe(paths, modalities):
    """For each modality, each video's batches of descriptors."""
    found = {modality: [[] for _ in paths] for modality in modalities}
    for index, path in enumerate(paths):
        with open_media(path) as media:
            decode(media, [modality.consumer(keep_in(videos[index])) for modality, videos in found.items()])
    return found


def keep_in(batches):
    return lambda times, descriptors: batches.append(descriptors) if len(times) else None


def train(modality, videos, labels):
    """A function that gives the accuracy of ridge regression on the words, over all, 10 and 3 labels per class."""
    words, rng = modality.encoders["words"], np.random.default_rng(0)
    sample = rng.permutation(np.concatenate([batch for video in videos for batch in video]))[: words.sample]
    count = words.load(words.fit(sample, seed=0, threads=ThreadPoolExecutor(1)))
    rows, classes = normalize(np.sqrt([count(video) for video in videos])), np.unique(labels)
    mean, models = rows.mean(axis=0), []
    for per_class in (None, 10, 3) * DRAWS:
        drawn = np.concatenate([rng.permutation(np.flatnonzero(labels == name))[:per_class] for name in classes])
        models.append(KernelRidge(0.3).fit(normalize(rows[drawn] - mean), 1.0 * (labels[drawn, None] == classes)))

    def accuracy(videos, labels):
        rows = normalize(normalize(np.sqrt([count(video) for video in videos])) - mean)
        return 100 * np.mean([classes[model.predict(rows).argmax(axis=1)] == labels for model in models])

    return accuracy


def altered(paths, recipe, folder):
    for path in paths:
        codecs = "-c:v", "libx264", "-preset", "ultrafast", "-crf", "20", "-c:a", "flac"
        subprocess.run(
            [
                "ffmpeg",
                "-nostdin",
                "-v",
                "error",
                "-y",
                "-i",
                path,
                *recipe,
                *codecs,
                copy := folder / f"{path.stem}.mkv",
            ],
            check=True,
        )
        yield copy


def columns(manifest, scratch):
    """Each step's cell for the test clips, and for the copies if there is a `scratch` folder to make them in."""
    with manifest.open(newline="") as file:
        rows = list(csv.DictReader(file))
    paths = np.array([manifest.parent / row["path"] for row in rows])
    labels, groups, splits = (np.array([row[name] for row in rows]) for name in ("label", "group", "split"))
    found, scorers, scores, present = describe(paths, MODALITIES), {}, {}, {}
    for modality, videos in found.items():
        # Classes that lack the modality altogether would be told apart by that alone.
        present[modality] = np.isin(labels, labels[[bool(video) for video in videos]])
        known, tested = (np.flatnonzero(present[modality] & (splits == side)) for side in ("train", "test"))
        if len(known):
            scorers[modality] = train(modality, [videos[i] for i in known], labels[known])
            scores[modality] = scorers[modality]([videos[i] for i in tested], labels[tested])
    pairs = [((without, type(without)()), copy) for without, copy in WITHOUT.values()]
    yield [" → ".join(f"{scores[modality]:.1f}" for modality in pair if modality in scores) for pair, _ in pairs]

    def on_copies(pair, copy):
        chosen = list({groups[i]: i for i in np.flatnonzero(present[pair[1]] & (splits == "test"))}.values())
        copies = describe(list(altered(paths[chosen], COPIES[copy], scratch)), pair)
        return f"{copy}: " + " → ".join(f"{scorers[one](copies[one], labels[chosen]):.1f}" for one in pair)

    if scratch:
        yield [on_copies(pair, copy) if copy else "" for pair, copy in pairs]


if __name__ == "__main__":
    first, *others = (Path(argument).resolve() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        plain, copies = columns(first, Path(folder))
    table = zip(WITHOUT, plain, *(next(columns(other, None)) for other in others), copies, strict=True)
    print_table(("Without → with", *(path.parent.name for path in (first, *others)), "Altered copies"), table)
