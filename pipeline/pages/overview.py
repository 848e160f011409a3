"""`Overview`'s report.html."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.analysis.pile_topics import PileTopic, PileTopics
from pipeline.collection.clips import Clip
from pipeline.collection.near_copies import Copy
from pipeline.pages.page import Pictures, write_page
from pipeline.stages.extract import Descriptors
from pipeline.stages.times_of_day import starts_of
from pipeline.stages.transcripts import SPEECH

_MOST_TYPICAL, _PICTURES = 6, 300  # of one topic, and of all


class Shown(NamedTuple):
    topic: PileTopic
    typical: list[Clip]
    videos: int
    seconds: float
    dates: list[date]  # of the clips that tell, in order
    by_hour: list[int]  # how many of those begin in each hour of the day


def write_overview_page(
    path: Path,
    descriptors: Descriptors,
    clips: Sequence[Clip],
    found: PileTopics,
    copies: Sequence[Copy],
    pictures: Pictures,
) -> None:
    starts, clip_set = starts_of(descriptors), descriptors.clip_set

    def shown(topic: PileTopic) -> Shown:
        members = [clips[row] for row in topic.rows]
        spans = [descriptors.span(clip) for clip in members]
        times = [
            starts[clip.path] + timedelta(seconds=span.start)
            for clip, span in zip(members, spans, strict=True)
            if clip.path in starts
        ]
        return Shown(
            topic,
            [clips[row] for row in topic.typical[: min(_MOST_TYPICAL, _PICTURES // len(found.topics))]],
            len({clip.video for clip in members}),
            sum(end - start for start, end in spans),
            sorted(time.date() for time in times),
            np.bincount(np.array([time.hour for time in times], int), minlength=24).tolist(),
        )

    videos = {clip.path: clip for clip in clip_set.clips}.values()
    sorted_videos = {clips[row].video for topic in found.topics for row in topic.rows}
    write_page(
        path,
        "overview.html",
        title=clip_set.collection.source.name,
        video_count=len(videos),
        seconds=sum(descriptors.lengths[clip.video] for clip in videos),
        days=sorted(start.date() for start in starts.values()),
        topics=list(map(shown, found.topics)),
        can_name="xclip" in descriptors.features.modalities,
        has_speech=SPEECH in descriptors.features.modalities,
        has_subjects=descriptors.features.follows_subjects,
        odd=[clips[row] for row in found.oddest],
        copies=[copy for copy in copies if copy.kind != "same take"],
        blank=[clip for clip in videos if clip.video not in sorted_videos],
        damaged=[{"path": note.entry.name, "reason": note.reason} for note in descriptors.partial],
        skipped=[{"path": note.entry.name, "reason": note.reason} for note in clip_set.skipped],
        pictures=pictures,
    )
