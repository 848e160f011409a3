"""Overview: what a pile holds. It needs no labels."""

from collections import defaultdict
from pathlib import Path

from pipeline.analysis.pile_topics import PileTopics, find_topics
from pipeline.collection.clips import Clip, Video
from pipeline.collection.near_copies import list_copies
from pipeline.errors import PipelineError
from pipeline.formats.predictions import times_of, write_copies, write_skipped
from pipeline.pages.overview import write_overview_page
from pipeline.pages.page import GALLERY, Pictures, counted
from pipeline.stages.event_pictures import picture_events
from pipeline.stages.extract import check_readable, extract, follow_subjects
from pipeline.stages.index import embeddings_for_text
from pipeline.stages.near_copies import find_near_copies
from pipeline.stages.scan import scan
from pipeline.stages.topics import Topics, clips_of_pile
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.storage.text import write_csv
from pipeline.workflows.predictor import TAPE_SECONDS
from pipeline.workflows.running import Options, list_videos, open_results, partly_done, publish, warnings_of

FILES = ("topics.csv", "copies.csv", "skipped.csv", "report.html")
_MOST_PRINTED = 10


def overview(workspace: Workspace, options: Options) -> Outcome:
    results, collection = open_results(options, "Overview", FILES), list_videos(workspace, options.source)
    if not collection.entries:
        raise PipelineError(f"{options.source} holds no videos; check the path")
    results.check_spares([options.source], FILES)
    descriptors = extract(workspace, scan(workspace, collection), workspace.settings)
    check_readable(descriptors.clip_set, allowed=1)
    descriptors = find_near_copies(workspace, follow_subjects(workspace, descriptors, descriptors.clip_set.clips))
    clips = [clip for parts in clips_of_pile(descriptors, TAPE_SECONDS).values() for clip in parts]
    topics, clip_set = Topics(workspace, descriptors, clips), descriptors.clip_set
    picture_of = picture_events(workspace, descriptors) if descriptors.features.follows_subjects else None
    embeddings = embeddings_for_text(workspace, descriptors, clips)
    topics.prepare()

    def write(folder: Path) -> Outcome:
        found = find_topics(topics, options.topics, embeddings)
        copies = list_copies(clip_set.clips, [*clip_set.links, *clip_set.loose_copies])
        _write_topics(folder / "topics.csv", found, clips, clip_set.clips)
        write_copies(folder / "copies.csv", copies)
        write_skipped(folder / "skipped.csv", clip_set.skipped)
        pictures = Pictures(picture_of or descriptors.thumbnail, results.path, workspace.workers)
        write_overview_page(folder / "report.html", descriptors, clips, found, copies, pictures)
        sorted_count, videos = sum(len(topic.rows) for topic in found.topics), len({clip.video for clip in clips})
        lines = [f"Sorted {sorted_count:,} clip(s) of {videos:,} video(s) into {len(found.topics)} topic(s)"]
        named = [topic for topic in found.topics if topic.name][:_MOST_PRINTED]
        lines += [f"  Topic {topic.number}: {topic.name} ({counted(len(topic.rows), 'clip')})" for topic in named]
        return partly_done(workspace, Outcome(lines, warnings_of(descriptors)), clip_set)

    return publish(workspace, results, [FILES, clip_set.identity(), topics.key, options.topics], write, [GALLERY])


def _write_topics(path: Path, found: PileTopics, clips: list[Clip], listed: list[Clip]) -> None:
    """For each copy of a video, in order of time. A blank clip has no topic."""
    cells = {row: (topic.number, round(float(found.shares[row]), 3)) for topic in found.topics for row in topic.rows}
    by_video = defaultdict[Video, list[tuple[object, ...]]](list)
    for row, clip in enumerate(clips):
        by_video[clip.video].append((*times_of(clip), *cells.get(row, ("", ""))))
    videos = {clip.name: clip.video for clip in listed}
    rows = ((name, *cells) for name, video in videos.items() for cells in by_video[video])
    write_csv(path, ("path", "start", "end", "topic", "share"), rows)
