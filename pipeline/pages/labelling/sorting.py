"""What an export says of each video: its labels, and the finds in what those leave of it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Video
from pipeline.collection.entries import NO_TAGS, Span
from pipeline.collection.ranges import gaps_in
from pipeline.formats.predictions import Prediction
from pipeline.pages.labelling.pile import Pile
from pipeline.pages.labelling.session import State

_SUREST_FIND = 0.99  # a confidence of 1 is a label
_SHORTEST_REST = 1.0  # seconds


class Claim(NamedTuple):
    span: Span
    names: list[str]  # none of the classes if empty
    confidence: float = 1.0
    is_marked: bool = False  # its ends are the user's own choice


def sorted_clips(pile: Pile, state: State) -> list[Prediction]:
    """The labels, and the finds in what those leave of each video, for every copy of it and in order of time."""
    now, fitted, descriptors = state.labels, state.fitted, pile.descriptors
    labels, finds = defaultdict[Video, list[Claim]](list), defaultdict[Video, list[Claim]](list)
    for key, clip in state.clips.items():
        is_marked = bool(clip.span) and clip.key not in pile.row_of
        labels[clip.video].append(Claim(descriptors.span(clip), now.names_in(now.mark(key).label), 1.0, is_marked))
    for find in fitted.predictions.rows(np.flatnonzero(state.is_open & fitted.found.any(axis=1))):
        confidence = min(find.confidence, _SUREST_FIND)
        finds[find.clip.video].append(Claim(descriptors.span(find.clip), list(find.classes), confidence))
    return [
        Prediction(replace(copy, span=span), names[0], confidence, tags=tuple(names))
        for copy in {clip.path: clip for clip in descriptors.clip_set.clips}.values()
        for span, names, confidence, _ in settle(labels[copy.video], finds[copy.video], has_tags=now.has_tags)
    ]


def without_tags(state: State) -> list[Prediction]:
    """The clips that are labelled as having no tag, which a manifest of tags must say."""
    now, clips = state.labels, state.clips.items()
    return [Prediction(clip, NO_TAGS, 1.0) for key, clip in clips if now.has_tags and now.mark(key).label == NO_TAGS]


def settle(labels: Sequence[Claim], finds: Sequence[Claim], *, has_tags: bool) -> list[Claim]:
    """Of one video, in order and with one class each. Where labels overlap, the shorter wins, but tags add up."""
    labels, settled = sorted(labels, key=lambda claim: claim.span.end - claim.span.start), list[Claim]()
    for index, label in enumerate(labels):
        for name in label.names:
            rivals = [rival for rival in labels[:index] if not has_tags or not rival.names or name in rival.names]
            settled += _rest_of(label._replace(names=[name]), rivals)
    for find in finds:
        # The user has said where that class begins and ends here, and a find would lengthen it again.
        marked = {name for label in labels if label.is_marked and _meet(label.span, find.span) for name in label.names}
        for name in set(find.names) - marked:
            settled += _rest_of(find._replace(names=[name]), labels)
    return sorted(settled)


def _meet(one: Span, other: Span) -> bool:
    return one.start <= other.end and other.start <= one.end


def _rest_of(claim: Claim, rivals: Sequence[Claim]) -> Iterator[Claim]:
    for gap in gaps_in(claim.span, [rival.span for rival in rivals]):
        if gap == claim.span or gap.end - gap.start >= _SHORTEST_REST:
            yield claim._replace(span=gap)
