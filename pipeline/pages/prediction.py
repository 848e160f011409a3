"""`Predict`'s report.html, and the further pages of a gallery that is too large for it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.analysis.recall import RecallPlan
from pipeline.analysis.spans import spans_by_class
from pipeline.analysis.suggestions import SUGGESTIONS
from pipeline.formats.predictions import DECLINED, NOTHING_HAPPENS, Prediction, Predictions
from pipeline.pages.days import days_section
from pipeline.pages.page import GALLERY, Pictures, write_page
from pipeline.pages.timelines import MOST_TIMELINES, timelines_of

_MOST_CARDS = 450  # of a gallery that stays on the report itself
_CARDS_PER_PAGE = 240
_CARDS_IN_VIEW = 6  # of each class, on the report
_MOST_CLASSES_SHOWN = 50
_MOST_SPANS = 100  # under all the timelines together


@dataclass(frozen=True)
class Gallery:
    """The videos or spans of one predicted class."""

    name: str
    answers: list[Prediction]  # the surest first
    pages: list[str] = field(default_factory=list)  # their addresses from the report, if they are not all on it


def write_prediction_page(
    path: Path,
    title: str,
    predictions: Sequence[Predictions],
    spans: Sequence[Sequence[Prediction]],
    suggested: Sequence[tuple[Prediction, str]],
    pictures: Pictures,
    events: Sequence[Prediction] = (),
    recall: RecallPlan | None = None,
) -> None:
    """`predictions` has each run's, and `spans` those of each video, or its one answer."""
    answers, by_class = [span for video_spans in spans for span in video_spans], defaultdict(list)
    for answer in sorted(spans_by_class(answers), key=lambda answer: -answer.confidence):
        by_class[answer.predicted].append(answer)
    galleries = [Gallery(name, by_class[name]) for name in sorted(by_class, key=lambda n: (-len(by_class[n]), n))]
    declined = Gallery(
        DECLINED.capitalize(), sorted((a for a in answers if a.note == DECLINED), key=lambda a: -a.familiarity)
    )
    card_count = sum(len(gallery.answers) for gallery in (*galleries, declined))
    for index, gallery in enumerate([declined, *galleries]):
        if index > _MOST_CLASSES_SHOWN or (card_count > _MOST_CARDS and len(gallery.answers) > _CARDS_IN_VIEW):
            _write_pages(path.parent, gallery, index, pictures)
    write_page(
        path,
        "prediction.html",
        title=title,
        video_count=len({(answer.clip.name, answer.clip.video) for answer in answers}),
        class_count=len({name for run in predictions for name in run.classes}),
        card_count=card_count,
        galleries=galleries,
        most_shown=_MOST_CLASSES_SHOWN,
        days=days_section(events),
        recall=recall,
        timelines=timelines_of(spans),
        most_timelines=MOST_TIMELINES,
        most_spans=_MOST_SPANS,
        suggestions=suggested[:SUGGESTIONS] if len(answers) > 1 else [],
        declined=declined,
        unanswered=[
            parts[0].clip
            for parts in spans
            if all(not span.predicted and span.note not in (DECLINED, NOTHING_HAPPENS) for span in parts)
        ],
        skipped=[{"path": note.entry.name, "reason": note.reason} for run in predictions for note in run.skipped],
        pictures=pictures,
    )


def _write_pages(folder: Path, gallery: Gallery, index: int, pictures: Pictures) -> None:
    starts = range(0, len(gallery.answers), _CARDS_PER_PAGE)
    gallery.pages.extend(f"{GALLERY}/{index}-{number + 1}.html" for number in range(len(starts)))
    (folder / GALLERY).mkdir(exist_ok=True)
    for number, start in enumerate(starts):
        cards = {"answers": gallery.answers[start : start + _CARDS_PER_PAGE], "pictures": pictures.for_gallery()}
        write_page(
            folder / gallery.pages[number],
            "gallery.html",
            name=gallery.name,
            pages=gallery.pages,
            number=number,
            **cards,
        )
