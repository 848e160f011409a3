"""The size of both pages for 10,000 videos, with long names and thumbnails of noise, which JPEG cannot shrink.

python benchmarks/report_size.py [--classes N]
"""

import argparse
import tempfile
from contextlib import closing
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse

from pipeline.collection.video import TEST, TRAIN, Collection, Video
from pipeline.counts import Counts
from pipeline.jobs.base import Options
from pipeline.jobs.evaluate import Evaluate
from pipeline.prediction import Predictions
from pipeline.report.prediction_page import write_prediction_page
from pipeline.stages.sources import ReadyCounts
from pipeline.suggestions import suggest

VIDEOS = 10_000
WIDTHS = dict.fromkeys(("first", "second", "third", "fourth"), 20)
NOISE = cv2.imencode(
    ".jpg", np.random.default_rng(0).integers(0, 256, (96, 170, 3), np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 70)
)[1].tobytes()


def name_of(row):
    return f"{'a long folder name/' * 5}video {row:05}.mp4"


def evaluation_page(folder, classes):
    """A real `Evaluate` of random counts, with three training videos per class and many that lack a modality."""
    rng = np.random.default_rng(0)
    videos = [
        Video(name_of(row), folder, f"class {row % classes}", split=TRAIN if row < 3 * classes else TEST)
        for row in range(VIDEOS)
    ]
    counts = np.hstack([rng.poisson(2, (VIDEOS, width)) * (rng.random((VIDEOS, 1)) < 0.8) for width in WIDTHS.values()])

    class NoisyCounts(ReadyCounts):
        def thumbnails(self, video):
            return [NOISE]

    class EvaluateNoise(Evaluate):
        @cached_property
        def source(self):
            matrix = sparse.csr_array(counts.astype(np.float32))
            return NoisyCounts(Collection(folder, videos), Counts(matrix, WIDTHS), key="noise")

    settings = folder / "settings.toml"
    settings.write_text("[model]\ntopics = 10\n")
    with closing(EvaluateNoise(Options(folder / "noise", folder, folder / "evaluated", str(settings)))) as job:
        job.finish()
    return job.output.path / "report.html"


def prediction_page(folder, classes, windows_per_video):
    """Random answers, in which the first 100 videos change among a few classes at every window."""
    rng = np.random.default_rng(0)
    names = [f"class {number}" for number in range(classes)]
    videos = [Video(name_of(row), folder, digest=str(row)) for row in range(VIDEOS)]
    whole = Predictions(videos, names, rng.dirichlet(np.ones(classes), VIDEOS))
    spans = [(float(start), start + 1.0) for start in range(windows_per_video)]
    windowed = [video for video in videos[:100] for _ in spans]
    windows = Predictions(windowed, names[:8], rng.dirichlet(np.ones(8), len(windowed)), spans * 100)
    write_prediction_page(
        folder / "predicted.html",
        title="noise",
        whole=whole,
        windows=windows,
        suggested=suggest(whole, lambda chosen: rng.random((len(chosen), 20))),
        skipped=[],
        thumbnails=lambda video: [NOISE],
    )
    return folder / "predicted.html"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--classes", type=int, default=100)
    classes = parser.parse_args().classes
    with tempfile.TemporaryDirectory() as scratch:
        print(f"Evaluate: {evaluation_page(Path(scratch), classes).stat().st_size / 1e6:.2f} MB")
        page = prediction_page(Path(scratch), classes, windows_per_video=3600)
        print(f"Predict, with 100 timelines of an hour each: {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
