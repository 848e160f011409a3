"""Events, and how many there were on each day."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from pipeline.analysis.spans import spans_by_class
from pipeline.collection.entries import Span
from pipeline.collection.labels import other_of
from pipeline.collection.times import is_too_short
from pipeline.formats.predictions import Judged, Prediction
from pipeline.storage.text import write_csv

DAILY = "daily.csv"


def events_in(videos: Iterable[Judged]) -> list[Prediction]:
    """Whatever is given a class but `other`, each with one class and a span. Copies of a recording count once."""
    events = {}
    for video in videos:
        for event in spans_by_class(video.spans):
            clip = replace(event.clip, span=(span := event.clip.span or Span(0.0, video.seconds)))
            if not other_of([event.predicted]) and not (event.clip.span and is_too_short(span)):
                events[clip.key, event.predicted, event.time] = event._replace(clip=clip)
    return list(events.values())


def write_daily(path: Path, events: Sequence[Prediction]) -> None:
    """Of those that have a time. An event counts whole on the day that it begins, by its own clock."""
    lengths = defaultdict[tuple[date, str], list[float]](list)
    for event in events:
        if event.time and (span := event.clip.span):
            lengths[event.time.date(), event.predicted].append(span.end - span.start)
    rows = [(str(day), label, len(each), round(sum(each), 3)) for (day, label), each in sorted(lengths.items())]
    write_csv(path, ("date", "label", "events", "seconds"), rows)
