"""`Predict`'s report.html."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.analysis.suggestions import runners_up
from pipeline.formats.predictions import DECLINED, Answer, Predictions
from pipeline.pages.page import Pictures, write_page
from pipeline.pages.timelines import timelines_of

_MOST_CLASSES = 50
_MOST_CARDS = 450  # on the whole page


@dataclass(frozen=True)
class Gallery:
    """The videos of one predicted class."""

    name: str
    size: int
    shown: list[Answer]  # the most confident first


def write_prediction_page(
    path: Path, title: str, whole: Predictions, windows: Predictions, suggested: Predictions, pictures: Pictures
) -> None:
    """`whole` has a row per video. `windows` has a row per window, or is `whole` again."""
    answers = list(whole)
    by_class = defaultdict(list)
    for answer in answers:
        by_class[answer.predicted].append(answer)
    unanswered = by_class.pop("", [])
    declined = sorted((answer for answer in unanswered if answer.note == DECLINED), key=lambda a: -a.familiarity)
    largest = sorted(by_class, key=lambda name: (-len(by_class[name]), name))[:_MOST_CLASSES]
    write_page(
        path,
        "prediction.html",
        title=title,
        video_count=len(answers),
        class_count=len(whole.classes),
        predicted_count=len(by_class),
        galleries=[_gallery(name, by_class[name], _MOST_CARDS // len(largest)) for name in largest],
        timelines=timelines_of(windows),
        suggestions=list(zip(suggested, runners_up(suggested), strict=True)) if len(answers) > 1 else [],
        declined=declined,
        unanswered=[answer.clip for answer in unanswered if answer.note != DECLINED],
        skipped=[{"path": note.entry.name, "reason": note.reason} for note in windows.skipped],
        pictures=pictures,
    )


def _gallery(name: str, answers: Sequence[Answer], room: int) -> Gallery:
    """Without room for all, videos at even steps from the most confident to the least."""
    ranked = sorted(answers, key=lambda answer: -answer.confidence)
    if len(ranked) > room:
        ranked = [ranked[step * (len(ranked) - 1) // (room - 1)] for step in range(room)]
    return Gallery(name, len(answers), ranked)
