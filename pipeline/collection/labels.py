"""Checks that a collection's labels can be learned from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.collection.video import Video
from pipeline.errors import PipelineError, name_some
from pipeline.limits import MAX_CLASSES


def classes_of(videos: Iterable[Video]) -> list[str]:
    return sorted({video.label for video in videos} - {""})


def distinct(videos: Iterable[Video]) -> list[Video]:
    """One of each set of identical videos, a labelled one if any is, in an order that names have no part in."""
    ranked = sorted(videos, key=lambda video: (video.digest, video.label, video.group))
    return list({video.digest: video for video in ranked}.values())


def check_not_empty(source: Path, videos: Sequence[Video]) -> None:
    if not videos:
        raise PipelineError(f"{source} holds no videos; put them in one sub-folder per class, or list them in a CSV")


def check_labels(source: Path, videos: Sequence[Video]) -> None:
    """Refuse labels that contradict each other."""
    classes = classes_of(videos)
    if len(classes) > MAX_CLASSES:
        raise PipelineError(f"{source} has {len(classes):,} classes and the limit is {MAX_CLASSES:,}; check the labels")
    spellings: dict[str, dict[str, Video]] = defaultdict(dict)
    copies: dict[str, dict[str, Video]] = defaultdict(dict)
    for video in videos:
        if video.label:
            spellings[_plain(video.label)].setdefault(video.label, video)
            copies[video.digest].setdefault(video.label, video)
    for rivals, problem, fix in (
        (spellings, "labels differ only in case or spacing", "spell them alike"),
        (copies, "the same video has two labels", "keep one"),
    ):
        clashes = [
            " and ".join(f"{label!r} in {video}" for label, video in by_label.items())
            for by_label in rivals.values()
            if len(by_label) > 1
        ]
        if clashes:
            raise PipelineError(f"{source}: {problem}: {name_some(clashes)}; {fix}")


def check_classes(source: Path, videos: Sequence[Video]) -> None:
    check_not_empty(source, videos)
    classes = classes_of(videos)
    if len(classes) < 2:
        found = f"only one class, {classes[0]!r}," if classes else "no labelled videos"
        raise PipelineError(
            f"{source} has {found} to train on; give at least two classes a sub-folder each, or labels in a labels.csv"
        )


def _plain(label: str) -> str:
    """Without what typing and spreadsheets change by accident."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(label.casefold().split()))
