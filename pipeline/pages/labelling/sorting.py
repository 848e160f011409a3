"""What an export says of each video: its labels, and the finds in what those leave of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.collection.entries import Span
from pipeline.collection.ranges import gaps_in

_SHORTEST_REST = 1.0  # seconds


class Claim(NamedTuple):
    span: Span
    names: list[str]  # none of the classes if empty
    confidence: float = 1.0


def settle(labels: Sequence[Claim], finds: Sequence[Claim], *, has_tags: bool) -> list[Claim]:
    """Of one video, in order and with one class each. Where labels overlap, the shorter wins, but tags add up."""
    labels, settled = sorted(labels, key=lambda claim: claim.span.end - claim.span.start), list[Claim]()
    for place, label in enumerate(labels):
        for name in label.names:
            rivals = [own for own in labels[:place] if not has_tags or not own.names or name in own.names]
            settled += _rest_of(label._replace(names=[name]), rivals)
    for find in finds:
        for name in find.names:
            settled += _rest_of(find._replace(names=[name]), labels)
    return sorted(settled)


def _rest_of(claim: Claim, rivals: Sequence[Claim]) -> Iterator[Claim]:
    for gap in gaps_in(claim.span, [rival.span for rival in rivals]):
        if gap == claim.span or gap.end - gap.start >= _SHORTEST_REST:
            yield claim._replace(span=gap)
