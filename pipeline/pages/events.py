"""`Events`' report.html."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.analysis.days import events_in
from pipeline.collection.entries import Note, Span
from pipeline.collection.ranges import gaps_in
from pipeline.formats.predictions import Judged, Prediction
from pipeline.pages.days import days_section
from pipeline.pages.page import GALLERY, Pictures, write_page
from pipeline.pages.timelines import Timeline, timeline_of

_CARDS_PER_PAGE = 240
_VIDEOS_PER_PAGE = 100


def write_events_page(
    path: Path, title: str, videos: Sequence[Judged], skipped: Sequence[Note], pictures: Pictures
) -> None:
    """Events that do not fit on it go on further pages, so that each has its picture."""
    pages = _paged([video for video in videos if video.spans])
    names = [path.name, *(f"{GALLERY}/events-{number}.html" for number in range(2, len(pages) + 1))]
    for number, (name, shown) in enumerate(zip(names, pages, strict=True)):
        (file := path.parent / name).parent.mkdir(exist_ok=True)
        write_page(
            file,
            "events.html",
            title=title,
            video_count=len(videos),
            event_count=sum(len(video.spans) for video in videos),
            shown=shown,
            pages=[f"{'../' if number else './'}{other}" for other in names],
            number=number,
            days="" if number else days_section(events_in(videos)),
            quiet=[] if number else [video.clip for video in videos if not video.spans],
            skipped=[] if number else [{"path": note.entry.name, "reason": note.reason} for note in skipped],
            pictures=pictures.for_gallery() if number else pictures,
        )


def _paged(videos: Sequence[Judged]) -> list[list[tuple[Timeline, list[Prediction]]]]:
    pages, room = [list[tuple[Timeline, list[Prediction]]]()], _CARDS_PER_PAGE
    for video in videos:
        timeline, waiting = _timeline(video), video.spans
        while waiting:
            if not room or len(pages[-1]) == _VIDEOS_PER_PAGE:
                pages, room = [*pages, []], _CARDS_PER_PAGE
            pages[-1].append((timeline, waiting[:room]))
            waiting, room = waiting[room:], max(0, room - len(waiting))
    return pages


def _timeline(video: Judged) -> Timeline:
    taken = [event.clip.span for event in video.spans if event.clip.span]
    gaps = gaps_in(video.clip.span or Span(0.0, video.seconds), taken)
    spans = [*video.spans, *(Prediction(replace(video.clip, span=gap), "", 0.0) for gap in gaps)]
    return timeline_of(sorted(spans, key=lambda span: span.clip.span or ()))
