"""How the spans that `Predict` gives for recordings agree with their labelled ranges.

An *event* is a labelled range of a named class, joined with those of its class that it touches. A span is *right*, and
finds the events of its class that it meets, unless most of its labelled time is over `_NEAR` seconds from any of them.
Any other span that meets a label is a *false alarm*. The labels say nothing of the rest, so it is not judged.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.collection.entries import Span
from pipeline.collection.labels import other_of
from pipeline.collection.ranges import joined

_MEETING = 0.5  # seconds that two spans share, or half of the shorter
_NEAR = 5.0  # seconds; a span is made of windows, which outlast a brief event
_TOUCHING = 0.002  # times are kept to the millisecond


class Range(NamedTuple):
    span: Span
    classes: tuple[str, ...]
    is_tested: bool = True  # the others of a video that is split in time only tell that a span is no false alarm


class Recording(NamedTuple):
    labelled: Sequence[Range]
    predicted: Sequence[tuple[Span, str]]


def score_events(recordings: Iterable[Recording], classes: Sequence[str]) -> dict[str, Any]:
    """`events` in metrics.json. A figure with nothing behind it is None."""
    counts, seconds = {name: Counter[str]() for name in classes if not other_of([name])}, 0.0
    for labelled, predicted in recordings:
        known = _joined(row.span for row in labelled)
        tested = _joined(row.span for row in labelled if row.is_tested)
        seconds += float(np.diff(tested).sum())
        ranges, spans = defaultdict[str, list[Range]](list), defaultdict[str, list[Span]](list)
        for row in labelled:
            for name in row.classes:
                ranges[name].append(row)
        for span, name in predicted:
            spans[name].append(span)
        for name in counts.keys() & (ranges.keys() | spans.keys()):
            counts[name] += _count(spans[name], ranges[name], known, tested)
    hours = seconds / 3600
    per_class = {name: _figures(of_class, hours) for name, of_class in counts.items()}
    return _figures(sum(counts.values(), Counter[str]()), hours) | {"hours": hours, "per_class": per_class}


def _count(spans: Sequence[Span], ranges: Sequence[Range], known: np.ndarray, tested: np.ndarray) -> Counter[str]:
    """Of one class in one recording. `known` is all the time that has a label, and `tested` its test side."""
    every, events = _joined(row.span for row in ranges), _joined(row.span for row in ranges if row.is_tested)
    near = _joined(Span(start - _NEAR, end + _NEAR) for start, end in every)
    counts, found = Counter(events=len(events)), np.zeros(len(events), bool)
    for span in spans:
        pieces = np.clip(known[_shared(span, known) > 0], *span)
        close = sum(_shared(Span(*piece), near).sum() for piece in pieces)
        if _meets(span, every).any() and close >= np.diff(pieces).sum() / 2:
            found |= (met := _meets(span, events))
            counts["right"] += bool(met.any())
        else:
            counts["false"] += bool(_meets(span, tested).any())
    return counts + Counter(found=int(found.sum()))


def _figures(counts: Counter[str], hours: float) -> dict[str, Any]:
    judged = counts["right"] + counts["false"]
    return {
        "recall": counts["found"] / counts["events"] if counts["events"] else None,
        "precision": counts["right"] / judged if judged else None,
        "false_per_hour": counts["false"] / hours if hours else None,
        **{f"n_{kind}": counts[kind] for kind in ("events", "found", "false")},
    }


def _joined(spans: Iterable[Span]) -> np.ndarray:
    return np.array(joined(spans, _TOUCHING), float).reshape(-1, 2)


def _shared(span: Span, others: np.ndarray) -> np.ndarray:
    """The seconds that it has in common with each."""
    return np.maximum(np.minimum(others[:, 1], span.end) - np.maximum(others[:, 0], span.start), 0)


def _meets(span: Span, others: np.ndarray) -> np.ndarray:
    shorter = np.minimum(others[:, 1] - others[:, 0], span.end - span.start)
    return _shared(span, others) >= np.minimum(_MEETING, shorter / 2)
