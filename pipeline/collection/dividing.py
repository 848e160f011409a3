"""Dividing a span of time into parts. Windows, moments, background clips and cells are all made by `divide`."""

from collections.abc import Sequence

import numpy as np

from pipeline.collection.entries import Span

_SHORTEST_SHOT = 1.0  # seconds, or half a part if that is less


def divide(span: Span, length: float, cuts: Sequence[float] = (), *, steps: int = 1) -> list[Span]:
    """Parts of `length` seconds that cover `span`, and start afresh at each of the sorted `cuts`.

    A shot's remainder of under half that length joins its last part. With several `steps` to a length, a shot is
    divided into equal steps instead, for a window to slide by.
    """
    starts = []
    for start, end in shots_of(span, cuts, length):
        lengths = (end - start) / length
        if steps == 1:
            starts += [start + index * length for index in range(max(1, int(lengths + 0.5)))]
        else:
            starts += [start, *np.linspace(start, end, round(lengths * steps) + 1)[1:-1].round(3).tolist()]
    return _spans_from(starts, span.end)


def shots_of(span: Span, cuts: Sequence[float], length: float) -> list[Span]:
    """A cut is ignored if it would leave a shot too short to be a part of about `length` seconds."""
    starts, shortest = [span.start], min(_SHORTEST_SHOT, length / 2)
    for cut in cuts:
        if starts[-1] + shortest <= cut <= span.end - shortest:
            starts.append(round(float(cut), 3))
    return _spans_from(starts, span.end)


def _spans_from(starts: Sequence[float], end: float) -> list[Span]:
    return list(map(Span, starts, [*starts[1:], end], strict=True))
