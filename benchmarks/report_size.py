"""The size of both pages for 10,000 videos, with long names and thumbnails of noise, which JPEG cannot shrink.

python -m benchmarks.report_size [--classes N]
"""

import argparse
import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from pipeline.analysis.suggestions import suggest, with_runners_up
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import TEST, TRAIN, Entry, Span
from pipeline.encoders.blocks import Blocks
from pipeline.execution.workers import Workers
from pipeline.formats.bow import write_bow
from pipeline.formats.predictions import Predictions
from pipeline.pages.page import Pictures
from pipeline.pages.prediction import write_prediction_page
from pipeline.stages.ready_counts import ReadyCounts
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.running import Options, open_workspace, run

VIDEOS = 10_000
WIDTHS = dict.fromkeys(("first", "second", "third", "fourth"), 20)
NOISE = cv2.imencode(
    ".jpg", np.random.default_rng(0).integers(0, 256, (120, 213, 3), np.uint8), (cv2.IMWRITE_JPEG_QUALITY, 70)
)[1].tobytes()


def name_of(row):
    return f"{'a long folder name/' * 5}video {row:05}.mp4"


def evaluation_page(folder, classes):
    """A real `Evaluate` of random counts, with three training videos per class and many that lack a modality."""
    rng = np.random.default_rng(0)
    videos = [
        Entry(name_of(row), folder, f"class {row % classes}", split=TRAIN if row < 3 * classes else TEST)
        for row in range(VIDEOS)
    ]
    counts = np.hstack([rng.poisson(2, (VIDEOS, width)) * (rng.random((VIDEOS, 1)) < 0.8) for width in WIDTHS.values()])

    write_bow(folder / "bow.h5", videos, [Blocks(counts, WIDTHS)])
    settings = folder / "settings.toml"
    settings.write_text("[model]\ntopics = 10\n")
    options = Options("Evaluate", folder / "bow.h5", folder, folder / "evaluated", str(settings))
    with patch.object(ReadyCounts, "thumbnail", return_value=NOISE):
        run(evaluate, open_workspace(options), options)
    return options.output_dir / "report.html"


def prediction_page(folder, classes, windows_per_video):
    """Random answers, in which the first 100 videos change among a few classes every second."""
    rng = np.random.default_rng(0)
    names = [f"class {number}" for number in range(classes)]
    videos = [Clip(name_of(row), folder, video=Video(str(row))) for row in range(VIDEOS)]
    whole = Predictions(videos, names, rng.dirichlet(np.ones(classes), VIDEOS), rng.random(VIDEOS), 0.05)
    spans = [Span(start, start + 1.0) for start in range(windows_per_video)]
    windowed = [replace(video, span=span) for video in videos[:100] for span in spans]
    windows = Predictions(windowed, names[:8], rng.dirichlet(np.ones(8), len(windowed)), np.ones(len(windowed)))
    write_prediction_page(
        folder / "predicted.html",
        title="noise",
        predictions=[whole],
        spans=[list(parts) for _, parts in groupby(windows, lambda span: span.clip.name)]
        + [[answer] for answer in whole][100:],
        suggested=with_runners_up(suggest(whole, lambda chosen: rng.random((len(chosen), 20)))),
        pictures=Pictures(lambda video: NOISE, folder, Workers(folder)),
    )
    return folder / "predicted.html"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--classes", type=int, default=100)
    classes = parser.parse_args().classes
    with tempfile.TemporaryDirectory() as scratch:
        print(f"Evaluate: {evaluation_page(Path(scratch), classes).stat().st_size / 1e6:.2f} MB")
        page = prediction_page(Path(scratch), classes, windows_per_video=360)
        print(f"Predict, with 100 timelines of 360 spans each: {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
