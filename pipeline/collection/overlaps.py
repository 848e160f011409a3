"""Ranges that overlap with different labels. As on the labelling page, the shorter wins, but tags add up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import Span, pool_tags
from pipeline.collection.long_ranges import Part
from pipeline.collection.times import clock, is_too_short
from pipeline.errors import name_some

_SHORTEST_REST = 1.0  # seconds, unless that is most of its range
_TOUCHING = 0.001  # times are kept to the millisecond


def settle_overlaps(clip_set: ClipSet, seconds: Mapping[Video, float]) -> ClipSet:
    """Each moment is left with one label, and a warning names the rows that gave way."""
    with_ranges = {clip.video for clip in clip_set.clips if clip.span and clip.label}
    by_video = defaultdict[Video, dict[Clip, Span]](dict)
    for clip in clip_set.clips:
        if clip.label and clip.video in with_ranges:
            by_video[clip.video][clip] = clip.span or Span(0.0, seconds[clip.video])
    settled, clashes = dict[Clip, list[Clip]](), list[str]()
    for spans in by_video.values():
        for clip, rival, parts in _settle(spans):
            settled[clip] = parts
            if clip.tags and rival.tags:  # to overlap is what tags are for
                continue
            start, end = max(spans[clip].start, spans[rival].start), min(spans[clip].end, spans[rival].end)
            clashes.append(f"{clip.label!r} in {clip} and {rival.label!r} in {rival} at {clock(start)}-{clock(end)}")
    if not settled:
        return clip_set
    collection = clip_set.collection
    warnings = collection.warnings + [
        f"{collection.source}: ranges overlap with different labels, so the shorter wins: {name_some(clashes)}; "
        "correct the times if that is not meant"
    ] * bool(clashes)
    clips = [part for clip in clip_set.clips for part in settled.get(clip, [clip])]
    return replace(clip_set, clips=clips, collection=replace(collection, warnings=warnings))


def gives_way(clip: Clip, labelled: Sequence[Clip]) -> bool:
    """Among rows that are not settled: whether it is a long range's part, and a shorter range says otherwise of it."""
    if not isinstance(clip, Part) or not clip.span:
        return False
    return any(
        span.end - span.start < clip.whole.end - clip.whole.start
        and min(span.end, clip.span.end) - max(span.start, clip.span.start) > _TOUCHING
        for other in labelled
        if other.label != clip.label and other.video == clip.video and (span := other.span)
    )


def _settle(spans: Mapping[Clip, Span]) -> Iterator[tuple[Clip, Clip, list[Clip]]]:
    """Of one video: each clip that changes, a clip that changes it, and what it becomes."""
    lengths = {clip: round(span.end - span.start, 3) for clip, span in spans.items()}
    parts, rivals = defaultdict[Clip, list[tuple[Span, str]]](list), dict[Clip, Clip]()
    for span, covering in _between_edges(spans):
        covering.sort(key=lambda clip: (lengths[clip], not clip.classes))
        for clip in covering:
            # Two labels for the very same clip are an error, which `check_copies` names.
            others = [other for other in covering if other.label != clip.label and other.key != clip.key]
            label = _label_among(clip, covering, others, lengths) if others else clip.label
            if label != clip.label:
                rivals.setdefault(clip, others[0])
            pieces = parts[clip]
            pieces.append((Span(pieces.pop()[0].start, span.end) if pieces and pieces[-1][1] == label else span, label))
    for clip, rival in rivals.items():
        least = min(_SHORTEST_REST, lengths[clip] / 2)
        kept = [(s, label) for s, label in parts[clip] if label and s.end - s.start >= least and not is_too_short(s)]
        yield clip, rival, [replace(clip, span=s, **{} if clip.tags is None else pool_tags(label)) for s, label in kept]


def _label_among(clip: Clip, covering: Sequence[Clip], others: Sequence[Clip], lengths: Mapping[Clip, float]) -> str:
    """Of a moment that it shares with `others`, or "" if it gives way. `covering` has the shortest first."""
    if clip.tags is None:
        return clip.label if lengths[clip] < lengths[others[0]] else ""
    if clip.key != covering[0].key:
        return ""
    return pool_tags(clip.label, *(other.label for other in takewhile(lambda candidate: candidate.tags, covering)))[
        "label"
    ]


def _between_edges(spans: Mapping[Clip, Span]) -> Iterator[tuple[Span, list[Clip]]]:
    """From each start or end to the next, with the clips that cover it."""
    waiting, covering = sorted(spans, key=spans.__getitem__, reverse=True), list[Clip]()
    for start, end in pairwise(sorted({time for span in spans.values() for time in span})):
        while waiting and spans[waiting[-1]].start <= start:
            covering.append(waiting.pop())
        covering = [clip for clip in covering if spans[clip].end > start]
        if round(end - start, 3) > _TOUCHING:
            yield Span(start, end), covering
