"""A labelled range far longer than an event, such as ten minutes of `other`, counts as the many clips that it holds."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from statistics import median
from typing import Any

from pipeline.collection.clips import Clip, Video
from pipeline.collection.dividing import divide
from pipeline.collection.entries import Span
from pipeline.collection.labels import other_of

_LONG = 3  # times the usual length
_SHORTEST_PART = 1.0  # seconds; less shows hardly any motion
_MOST_PARTS = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class Part(Clip):
    """One of the clips of a long range. It has the range's row, label and recording."""

    whole: Span


def named(clips: Iterable[Clip]) -> list[Clip]:
    """Those that show something, which `other` and a row with no tag do not."""
    return [clip for clip in clips if any(not other_of([name]) for name in clip.classes)]


def event_seconds(clips: Sequence[Clip], seconds: Mapping[Video, float]) -> float:
    """The usual length of a range of the named classes, or else of their videos."""
    labelled = [clip for clip in clips if clip.label]
    events = named(labelled) or labelled
    ranges = [clip.span.end - clip.span.start for clip in events if clip.span]
    return median(ranges or [seconds[clip.video] for clip in events] or [0.0])


def parts_of(clips: Sequence[Clip], length: float, most: int = _MOST_PARTS) -> list[list[Clip]]:
    """For each clip, itself or, if it is a long labelled range, its parts of about `length` seconds.

    Beyond `most` parts, those of the longest labels are thinned evenly. Every range keeps at least one.
    """
    length = max(length, _SHORTEST_PART)
    long, parts = defaultdict[str, dict[int, Span]](dict), [[clip] for clip in clips]
    for row, clip in enumerate(clips):
        if clip.label and clip.span and clip.span.end - clip.span.start > _LONG * length:
            long[clip.label][row] = clip.span
    for wholes in long.values():
        spans = {clips[row].key: divide(whole, length) for row, whole in wholes.items()}  # copies count once
        # With a power of two, more labels drop some of the parts and ask for no others.
        step = 2 ** (sum(map(len, spans.values())) * len(long) // (most + 1)).bit_length()
        for row, whole in wholes.items():
            every = spans[clips[row].key]
            parts[row] = [_part(clips[row], whole, span) for span in every[len(every) // 2 % step :: step]]
    return parts


def whole_of(clip: Clip) -> Clip:
    """The row as it was labelled."""
    return Clip(**_columns(clip), span=clip.whole) if isinstance(clip, Part) else clip


def rows_by_range(clips: Sequence[Clip]) -> list[list[int]]:
    """The indices of the clips, with those of one long range together."""
    rows = defaultdict[object, list[int]](list)
    for row, clip in enumerate(clips):
        rows[(clip.name, clip.row, clip.video, clip.whole, clip.label) if isinstance(clip, Part) else row].append(row)
    return list(rows.values())


def undivided(clips: Sequence[Clip]) -> list[Clip]:
    """The rows as they were labelled. A range is on a side if any of its parts is."""
    return [whole_of(max((clips[row] for row in rows), key=lambda clip: clip.split)) for rows in rows_by_range(clips)]


def _part(clip: Clip, whole: Span, span: Span) -> Clip:
    return Part(**_columns(clip), span=Span(round(span.start, 3), round(span.end, 3)), whole=whole)


def _columns(clip: Clip) -> dict[str, Any]:
    return {column.name: getattr(clip, column.name) for column in fields(Clip) if column.name != "span"}
