"""`Predict`'s report.html."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.collection.video import Note
from pipeline.prediction import Predictions
from pipeline.report.answers import Answer, answers_of
from pipeline.report.page import write_page
from pipeline.report.pictures import Pictures, Thumbnails
from pipeline.report.timelines import timelines_of
from pipeline.suggestions import runners_up

_MOST_CLASSES = 50
_MOST_CARDS = 450  # in the whole gallery


@dataclass(frozen=True)
class Shelf:
    """The videos of one predicted class."""

    name: str
    size: int
    shown: list[Answer]  # the most confident first


def write_prediction_page(
    path: Path,
    *,
    title: str,
    whole: Predictions,
    windows: Predictions,
    suggested: Predictions,
    skipped: Sequence[Note],
    thumbnails: Thumbnails,
) -> None:
    """`whole` has a row per video. `windows` has a row per window, or is `whole` again."""
    answers = answers_of(whole)
    by_class = defaultdict(list)
    for answer in answers:
        by_class[answer.predicted].append(answer)
    unanswered = by_class.pop("", [])
    largest = sorted(by_class, key=lambda name: (-len(by_class[name]), name))[:_MOST_CLASSES]
    write_page(
        path,
        "prediction.html",
        title=title,
        video_count=len(answers),
        class_count=len(whole.classes),
        predicted_count=len(by_class),
        shelves=[_shelf(name, by_class[name], _MOST_CARDS // len(largest)) for name in largest],
        timelines=timelines_of(windows),
        suggestions=list(zip(answers_of(suggested), runners_up(suggested), strict=True)) if len(answers) > 1 else [],
        unanswered=[answer.video for answer in unanswered],
        skipped=[{"path": note.video.name, "reason": note.reason} for note in skipped],
        pictures=Pictures(thumbnails),
    )


def _shelf(name: str, answers: Sequence[Answer], room: int) -> Shelf:
    """Without room for all, videos at even steps from the most confident to the least."""
    ranked = sorted(answers, key=lambda answer: -answer.confidence)
    if len(ranked) > room:
        ranked = [ranked[step * (len(ranked) - 1) // (room - 1)] for step in range(room)]
    return Shelf(name, len(answers), ranked)
