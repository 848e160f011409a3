"""Rows that are about a part of a video: checked against its length, and set among the parts that have no label."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from pipeline.collection.clips import Clip, Video
from pipeline.collection.dividing import divide
from pipeline.collection.entries import TEST, TRAIN, Entry, Span
from pipeline.collection.long_ranges import event_seconds, whole_of
from pipeline.collection.sites import group_column_of
from pipeline.collection.times import SPREADSHEET_HINT, clock
from pipeline.errors import PipelineError, name_some

_SLACK = 1.0  # seconds by which an end may overshoot, since players round a video's length up
_MOST_BACKGROUND = 2000  # windows, or one for each stretch that has no label
_SHORTEST_BACKGROUND = 2.0
_STRETCHES = 20
_RANGES_PER_STRETCH = 3  # at least
_LONGEST_GAP = 10.0


def within_videos(source: Path, clips: Sequence[Clip], seconds: Mapping[Video, float]) -> list[Clip]:
    """The clips, with open ends filled in."""
    outside = [
        f"{clip} {'starts' if late else 'ends'} at {clock(clip.span.start if late else clip.span.end)}, "
        f"but the video is {clock(seconds[clip.video])} long"
        for clip in clips
        if clip.span
        and (
            (late := clip.span.start >= seconds[clip.video]) or seconds[clip.video] + _SLACK < clip.span.end < math.inf
        )
    ]
    if outside:
        raise PipelineError(f"{source}: {name_some(outside)}; correct the times ({SPREADSHEET_HINT})")
    return [replace(c, span=Span(c.span.start, min(c.span.end, seconds[c.video]))) if c.span else c for c in clips]


def has_ranges(entries: Iterable[Entry]) -> bool:
    return any(entry.label and entry.span for entry in entries)


def with_background(clips: Sequence[Clip], seconds: Mapping[Video, float], length: float | None = None) -> list[Clip]:
    """Where ranges are labelled, the rest of each video joins as unlabelled windows of about an event's `length`.

    They show the model what else there is, as the unlabelled videos of a pile do.
    """
    if not has_ranges(clips):
        return list(clips)
    # A video's own row may go, but its ranges are still in its group and on its side.
    wholes = {clip.video: clip for clip in clips if not clip.span}
    kept = [
        replace(clip, group=clip.group or whole.group, split=clip.split or whole.split)
        for clip in clips
        if (clip.label or clip.span) and (whole := wholes.get(clip.video, clip))
    ]
    taken = defaultdict(list)
    for clip in kept:
        taken[clip.video].append(clip.span or Span(0, seconds[clip.video]))
    window, windows = max(length or event_seconds(clips, seconds), _SHORTEST_BACKGROUND), []
    owners = {clip.video: clip for clip in clips} | wholes
    for video, clip in sorted(owners.items(), key=lambda item: item[0].digest):
        rest = replace(clip, label="", tags=None, row=None, split=clip.split if clip.split == TEST else "")
        if video not in taken and seconds[video] < 2 * window:
            kept.append(clip)
            continue
        gaps = [gap for gap in gaps_in(Span(0, seconds[video]), taken[video]) if gap.end - gap.start >= window / 2]
        windows += [replace(rest, span=span) for gap in gaps for span in divide(gap, window)]
    return kept + windows[:: 1 + len(windows) // (_MOST_BACKGROUND + 1)]


def in_stretches(clips: Sequence[Clip]) -> list[Clip]:
    """If all labels are ranges of one video, its stretches of time stand for recordings, or else its groups do."""
    ranges = [clip for clip in clips if clip.label]
    spans = [clip.span for clip in ranges if clip.span]
    if len(spans) < len(ranges) or len({clip.video for clip in ranges}) != 1:
        return list(clips)
    extent = max(span.end for span in spans) - min(span.start for span in spans)
    least = _usual_length(spans) * min(_RANGES_PER_STRETCH, len(spans) / _STRETCHES)
    length = 2.0 ** round(math.log2(max(extent / _STRETCHES, least)))  # so that it seldom changes as labels are added
    is_given = any(clip.split == TEST for clip in ranges)
    has_groups = len({clip.group.casefold() for clip in ranges} - {""}) > 1
    has_groups &= not (is_given and group_column_of(ranges))  # a given split outranks sites

    def with_stretch(clip: Clip, span: Span) -> Clip:
        if has_groups and clip.group and clip.row:
            return replace(clip, stretch=f"group {clip.group.casefold()}")
        side = (clip.split if clip.row else "") or TRAIN
        return replace(clip, group="", stretch=f"{length:g}×{int(sum(span) / 2 / length)}" + f" {side}" * is_given)

    video, of_its_take = ranges[0].video, ranges[0].take
    return [
        with_stretch(clip, clip.span) if clip.video == video and clip.span else clip
        for clip in clips
        if clip.video == video or not (of_its_take and clip.take == of_its_take)  # a copy holds both sides
    ]


def too_near(train: Sequence[Clip], test: Sequence[Clip]) -> set[str]:
    """The keys of the clips of a divided video that leave no gap to a labelled test clip."""
    tested = [clip.span for clip in test if clip.stretch and clip.span and clip.label]
    gap = min(_LONGEST_GAP, _usual_length(tested) / 2) if tested else 0
    # Events are looked for in all of a long range, and not only in the parts that were kept.
    ranges = {span for clip in test if clip.stretch and clip.label and (span := whole_of(clip).span)}
    return {
        clip.key
        for clip in train
        if clip.stretch
        and (span := clip.span)
        and any(span.start < s.end + gap and s.start - gap < span.end for s in ranges)
    }


def _usual_length(spans: Sequence[Span]) -> float:
    return median(span.end - span.start for span in spans)


def joined(spans: Iterable[tuple[float, float]], gap: float = 0.0) -> list[Span]:
    """In order, with those that overlap, or are at most `gap` apart, as one."""
    found: list[Span] = []
    for start, end in sorted(spans):
        before = found.pop() if found and start <= found[-1].end + gap else Span(start, end)
        found.append(Span(before.start, max(before.end, end)))
    return found


def gaps_in(whole: Span, spans: Sequence[Span]) -> Iterator[Span]:
    """The parts of `whole` that none of the spans covers."""
    reached = whole.start
    for start, end in [*sorted(spans), Span(whole.end, whole.end)]:
        if min(start, whole.end) > reached:
            yield Span(reached, min(start, whole.end))
        reached = max(reached, end)
