"""What each step of the features adds, on real clips and on the altered copies that it exists for. Needs ffmpeg.

python -m benchmarks.feature_steps ucf10 interactions esc10 --workdir DIR

The copies are of one test clip per group of the first collection, and are kept in DIR.
"""

import argparse
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.long_videos import ffmpeg
from benchmarks.measuring import print_table
from pipeline.collection.entries import Collection, Entry
from pipeline.encoders.base import project
from pipeline.encoders.nearest import WordSearch
from pipeline.settings import Features
from pipeline.stages.codebook import fit_codebooks, sample_descriptors
from pipeline.stages.extract import extract
from pipeline.stages.quantise import quantise
from pipeline.stages.scan import list_collection, scan
from pipeline.workflows.running import Options, open_workspace

DRAWS = 20
RIDGE = 0.3
COPIES = {
    "tall canvas": "-vf pad=iw+40:ih+400:20:120",
    "5 fps, stored as 30": "-vf fps=5,fps=30",
    "night": "-vf lutyuv=y=16+(val-16)/10",
    "shaky": "-vf crop=iw-24:ih-24:12+9*sin(n*0.9)+3*sin(n*2.3):12+9*sin(n*0.7+1)+3*sin(n*1.9)",
    "mirrored": "-vf hflip",
    "24 dB quieter": "-af volume=-24dB",
    "hiss only": "-f lavfi -i anoisesrc=a=0.01:c=pink:d=60:seed=1 -map 0:v -map 1:a -shortest",
}
# A modality, a setting, the value that leaves its step out, and the copies that the step is for.
STEPS = [
    ("stip", "crop_bars", False, "tall canvas"),
    ("stip", "blend_repeats", False, "5 fps, stored as 30"),
    ("stip", "smoothing_frames", 0, "5 fps, stored as 30"),
    ("stip", "even_contrast", False, "night"),
    ("stip", "stabilise", False, "shaky"),
    ("stip", "mirror", False, "mirrored"),
    ("stip", "gaussians", 0, None),
    ("stip", "scales_per_octave", 2, None),
    ("stip", "candidates", 0, None),
    ("sift", "crop_bars", False, "tall canvas"),
    ("sift", "candidates", 0, None),
    ("mfcc", "even_level", False, "24 dB quieter"),
    ("mfcc", "coefficients", 13, None),
    ("mfcc", "steady_decibels", 0, "hiss only"),
    ("mfcc", "gaussians", 0, None),
    ("mfcc", "candidates", 0, None),
]
WITHOUT = {f"{kind}_{setting}": {"kind": kind, setting: value} for kind, setting, value, _ in STEPS}


class Trial:
    """A collection, encoded by the default modalities and by each of them without one step."""

    def __init__(self, workspace, path):
        self.workspace = workspace
        self.descriptors = self._extract(list_collection(workspace, path), (*Features().modalities, *WITHOUT))
        self.clips = self.descriptors.clip_set.clips
        self.labels = np.array([clip.label for clip in self.clips])
        self.tested = np.array([clip.split == "test" for clip in self.clips])
        self.codebooks = fit_codebooks(workspace, self.descriptors, [c for c in self.clips if c.split != "test"])
        self.rows = quantise(workspace, self.descriptors, self.codebooks, self.clips)
        self.blocks = self.rows.read(self.clips)

    def compare(self, kind, without, copy=None):
        """The accuracy without and with a step, on the test clips or on copies of them."""
        # Classes that lack the modality altogether would be told apart by that alone.
        present = np.isin(self.labels, self.labels[self.blocks.block(kind).has_evidence()])
        if not present.any():
            return ""
        beside = ("sift", "stip") if copy == "hiss only" else ()  # hiss can only mislead, so it needs someone to lead
        blocks, chosen = self.blocks, np.flatnonzero(present & self.tested)
        tested = blocks.rows(chosen)
        if copy:
            chosen = list({self.clips[row].group: row for row in chosen}.values())
            tested = self._copies(copy, [self.clips[row] for row in chosen], (without, kind, *beside))
        known = np.flatnonzero(present & ~self.tested)
        scores = (
            accuracy(kernels(blocks.rows(known), tested, (name, *beside)), self.labels[known], self.labels[chosen])
            for name in (without, kind)
        )
        return (f"{copy}: " if copy else "") + " → ".join(f"{score:.1f}" for score in scores)

    def recall(self, kind):
        """How often the search by cells finds the nearest word, for descriptors of the test clips."""
        words, fitted = self.rows.features.blocks[kind].encoder, self.rows.encoders()[kind]
        files = [self.descriptors.file(kind, clip.video) for clip in self.clips if clip.split == "test"]
        points = project(words.orient(sample_descriptors(files, 20_000, np.random.default_rng(0)), fitted), fitted)
        searches = WordSearch(fitted["words"]), WordSearch(fitted["words"], fitted.get("cells"), words.candidates)
        return f"recall: {100 * np.equal(*(search.nearest(points, 1)[0] for search in searches)).mean():.1f}"

    def _extract(self, collection, modalities):
        return extract(self.workspace, scan(self.workspace, collection), Features(modalities=modalities, **WITHOUT))

    def _copies(self, copy, clips, modalities):
        folder = self.workspace.cache.root.parent / "copies" / copy
        folder.mkdir(parents=True, exist_ok=True)
        entries = [Entry(clip.name, folder / f"{clip.path.stem}.mkv") for clip in clips]
        for clip, entry in zip(clips, entries, strict=True):
            if not entry.path.exists():
                codecs = "-c:v libx264 -preset ultrafast -crf 20 -c:a flac"
                ffmpeg("-i", clip.path, *COPIES[copy].split(), *codecs.split(), entry.path)
        copies = self._extract(Collection(folder, entries), modalities)
        return quantise(self.workspace, copies, self.codebooks, copies.clip_set.clips).read(copies.clip_set.clips)


def kernels(train, test, modalities):
    """Cosines with the training rows, of those and of the test rows. Blocks are centred, and a missing one is zero."""
    sides = [], []
    for name in (name for name in train.widths if name.partition(".")[0] in modalities):
        values = (side.block(name).matrix for side in (train, test))
        normalised = [normalize(rows if name in train.dense else np.sqrt(rows)) for rows in values]
        mean = normalised[0][normalised[0].any(axis=1)].mean(axis=0)
        for side, rows in zip(sides, normalised, strict=True):
            side.append(normalize(rows - mean) * rows.any(axis=1, keepdims=True))
    known, tested = (normalize(np.hstack(side)) for side in sides)
    return known @ known.T, tested @ known.T


def accuracy(kernels, labels, answers):
    """Of kernel ridge regression, in percent, as a mean over all, 10 and 3 labels per class."""
    (among, across), classes, rng, right = kernels, np.unique(labels), np.random.default_rng(0), []
    for per_class in (None, 10, 3) * DRAWS:
        drawn = np.concatenate([rng.permutation(np.flatnonzero(labels == name))[:per_class] for name in classes])
        system = among[np.ix_(drawn, drawn)] + RIDGE * np.eye(len(drawn))
        scores = across[:, drawn] @ np.linalg.solve(system, 1.0 * (labels[drawn, None] == classes))
        right.append(classes[scores.argmax(axis=1)] == answers)
    return 100 * np.mean(right)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("collections", nargs="+", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--jobs", type=int)
    args = parser.parse_args()
    workspace, rows = open_workspace(Options("Evaluate", workdir=args.workdir.absolute(), jobs=args.jobs)), []
    with closing(workspace.workers):
        trials = [Trial(workspace, path.absolute()) for path in args.collections]
        for without, (kind, setting, value, copy) in zip(WITHOUT, STEPS, strict=True):
            step = f"`{kind}.{setting}`: {value} → {getattr(Features().active[kind], setting)}".lower()
            note = trials[0].compare(kind, without, copy) if copy else ""
            note = trials[0].recall(kind) if setting == "candidates" else note
            rows.append((step, *(trial.compare(kind, without) for trial in trials), note))
    print_table(("Setting", *(f"`{path.name}`" for path in args.collections), "Altered copies, or recall"), rows)


if __name__ == "__main__":
    main()
