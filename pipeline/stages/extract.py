"""Extract: decode each video once, for all the modalities that it still lacks."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np

from pipeline.activity.events import NO_DECLINES, Declines, State, Timeline
from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import ALL_TIME, Note, Span
from pipeline.collection.long_ranges import named
from pipeline.collection.ranges import within_videos
from pipeline.errors import NOT_ITS_FAULT, PipelineError, UnreadableVideoError, explain, name_some
from pipeline.execution.sandbox import Call, Setup
from pipeline.execution.workers import Calls
from pipeline.modalities.base import Device, Modality
from pipeline.settings import Features
from pipeline.stages.describing import extract_video, is_guided, is_unchanged, measure_video, read_cuts, read_timeline
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import Archive, read_value, write_value
from pipeline.storage.cache import digests_in, entry_in
from pipeline.storage.files import key_of
from pipeline.storage.releases import DECODING, releases

DECODER_VERSION = 4  # raise it when the same file would give consumers other frames, or another verdict
_SUMMARY_VERSION = 6  # of the thumbnails, cuts and fingerprints
_VIDEOS_ASKED, _FIXED_SHARE = 24, 0.5
_FULL_HD = 1920 * 1080


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Where each video's descriptors are cached, and what else decoding found out."""

    clip_set: ClipSet  # without the videos that could not be decoded
    features: Features  # resolved
    folders: dict[str, Path]  # by modality; a folder's name is the key of its descriptors
    summaries: Path
    activity: Path | None  # its folder, if the features use it
    lengths: dict[Video, float] = field(default_factory=dict)  # seconds
    damage: dict[Video, str] = field(default_factory=dict)

    def file(self, modality: str, video: Video) -> Path:
        return entry_in(self.folders[modality], video.digest)

    def summary_file(self, video: Video) -> Path:
        return entry_in(self.summaries, video.digest)

    def span(self, clip: Clip) -> Span:
        return clip.span or Span(0.0, self.lengths[clip.video])

    def with_clips(self, clips: list[Clip]) -> Descriptors:
        return replace(self, clip_set=replace(self.clip_set, clips=clips))

    def cuts(self, video: Video) -> list[float]:
        return read_cuts(self.summary_file(video))

    def timeline(self, video: Video) -> Timeline:
        """For features that follow subjects, or that name the activity."""
        return read_timeline(self.activity and entry_in(self.activity, video.digest))

    def events_in(self, clip: Clip) -> list[Clip] | None:
        """The parts of a clip in which something happens, if it is a fixed camera's and is described by those."""
        if not self.features.follows_subjects or not (timeline := self.timeline(clip.video)).has_separate_events:
            return None
        return [replace(clip, span=Span(*span)) for span in timeline.spans_within(*self.span(clip))]

    def states(self, clips: Iterable[Clip]) -> np.ndarray:
        """A `State` for each. Unless subjects are followed, nothing is known."""
        follows, unknown = self.features.follows_subjects, State(False, False, False)
        states = [self.timeline(clip.video).state(*(clip.span or ALL_TIME)) if follows else unknown for clip in clips]
        return np.array(states, bool).reshape(-1, len(unknown))

    def declines(self, labelled: Iterable[Clip]) -> Declines:
        """Each kind of clip that is at most half of every class but `other`, if subjects are followed.

        A class of empty clips also takes those with only a sound, such as the wind.
        """
        if not self.features.follows_subjects:
            return NO_DECLINES
        states = self.states(clips := sorted(named(labelled), key=lambda clip: clip.video.digest))

        def is_rare(kind: Declines) -> bool:
            votes = Counter[str]()
            for clip, is_such in zip(clips, kind.among(states), strict=True):
                votes.update(dict.fromkeys(clip.classes, 1 if is_such else -1))
            return not +votes

        return Declines(is_rare(Declines(empty=True)), is_rare(Declines(empty=True, only_heard=True)))

    def thumbnail(self, clip: Clip) -> bytes:
        """A JPEG file from near the clip's middle, or nothing if its video has no picture."""
        times, jpegs, ends = _read_thumbnails(self.summary_file(clip.video))
        if not len(times):
            return b""
        nearest = np.abs(times - sum(self.span(clip)) / 2).argmin()
        return jpegs[ends[nearest - 1] if nearest else 0 : ends[nearest]].tobytes()

    @property
    def partial(self) -> list[Note]:
        """The videos of which only a part could be decoded."""
        clips = {clip.name: clip for clip in reversed(self.clip_set.clips) if clip.video in self.damage}
        return [Note(clip, self.damage[clip.video]) for clip in reversed(clips.values())]


@lru_cache(maxsize=8)
def _read_thumbnails(file: Path) -> list[np.ndarray]:
    with Archive(file) as archive:
        return [archive[f"shots.{name}"] for name in ("times", "jpegs", "ends")]


def decoder_key() -> str:
    """Another decoder may read what this one cannot, or more of a damaged file."""
    return key_of(DECODER_VERSION, releases(*DECODING))


@once
def extract(workspace: Workspace, clip_set: ClipSet, features: Features, *, preload: str = "rtm") -> Descriptors:
    """`preload` is a module that a later stage needs. Importing it takes a second, and this process only waits."""
    features, cache = features.resolved(), workspace.cache

    def folder_of(modality: Modality) -> Path:
        guide = [features.activity.identity(), _SUMMARY_VERSION] if is_guided(modality, features.activity) else []
        key = key_of(decoder_key(), releases(*modality.libraries), modality.identity(), *guide)
        return cache.folder("descriptors", key)

    folders = {name: folder_of(modality) for name, modality in features.active.items()}
    summaries = cache.folder("summaries", key_of(decoder_key(), _SUMMARY_VERSION))
    activity = folder_of(features.activity) if features.uses_activity else None
    wanted = Descriptors(clip_set, features, folders, summaries, activity)
    verdict_folder = cache.folder("verdicts", decoder_key())
    videos = dict.fromkeys(clip.video for clip in clip_set.clips)
    unreadable = digests_in(verdict_folder, [video.digest for video in videos])
    failures = {v: read_value(entry_in(verdict_folder, v.digest)) for v in videos if v.digest in unreadable}
    failures |= {video: reason for video, reason in workspace.failures.items() if video in videos}
    if pending := _lacking([video for video in videos if video not in failures], wanted):
        with workspace.working(Stage.Extract), ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(import_module, preload)
            for video, error in _decode_all(workspace, wanted, pending):
                failures[video] = explain(error)
                if isinstance(error, UnreadableVideoError) and is_unchanged(video):
                    write_value(entry_in(verdict_folder, video.digest), failures[video])
                else:
                    workspace.failures[video] = failures[video]
    return _measured(workspace, replace(wanted, clip_set=clip_set.without(failures)))


def _lacking(videos: list[Video], wanted: Descriptors) -> list[Video]:
    digests, lacking = {video.digest for video in videos}, set()
    for folder in (wanted.summaries, *wanted.folders.values()):
        lacking |= digests - digests_in(folder, digests)
    return [video for video in videos if video.digest in lacking]


def _measured(workspace: Workspace, descriptors: Descriptors) -> Descriptors:
    """With each video's length and damage, which are gathered in one file since every run asks for them."""
    clip_set = descriptors.clip_set
    videos = sorted({clip.video for clip in clip_set.clips}, key=lambda video: video.digest)
    file = workspace.cache.file("lengths", key_of(descriptors.summaries.name, [video.digest for video in videos]))
    if not file.exists():
        with workspace.working(Stage.Extract):
            write_value(file, [read_value(descriptors.summary_file(video)) for video in videos])
    facts = list(zip(videos, read_value(file), strict=True))
    lengths, damage = (
        {v: summary["seconds"] for v, summary in facts},
        {v: summary["damage"] for v, summary in facts if summary["damage"]},
    )
    clips = within_videos(clip_set.collection.source, clip_set.clips, lengths)
    return replace(descriptors, clip_set=replace(clip_set, clips=clips), lengths=lengths, damage=damage)


def check_readable(clip_set: ClipSet, allowed: float) -> None:
    """Refuse to go on with no clip left, or with more than the `allowed` share skipped."""
    skipped, total = clip_set.skipped, len(clip_set.skipped) + len(clip_set.clips)
    if len(skipped) == total == 1:
        raise PipelineError(f"{skipped[0].entry.path}: {skipped[0].reason}")
    if skipped and (not clip_set.clips or len(skipped) / total > allowed):
        problem = "are unreadable; fix or remove them"
        if any(note.reason.startswith(NOT_ITS_FAULT) for note in skipped):
            problem = "could not be processed; fix the cause and run again"
        advice = f", or raise videos.max_unreadable above {allowed:g}" if clip_set.clips else ""
        notes = "".join(f"\n  {note}" for note in skipped)
        raise PipelineError(f"{clip_set.collection.source}: {len(skipped)} of {total} videos {problem}{advice}:{notes}")


def _decode_all(
    workspace: Workspace, wanted: Descriptors, videos: list[Video]
) -> Iterator[tuple[Video, BaseException]]:
    """Yields the videos that fail. Each is measured first, for its time limit and its place in the queue."""
    limits, sizes = workspace.settings.videos, {}
    prepare = partial(_prepared, wanted.features.active, workspace.settings.device)
    modalities, setup = prepare(), Setup(prepare)  # a cluster's worker may have to fetch and convert its own networks
    probes = Calls(videos, lambda video: Call((video.path,), (video.path,), seconds=limits.time_limit_seconds))
    for video, future in workspace.workers.map("Measure", measure_video, probes):
        if error := future.exception():
            yield video, error
        else:
            sizes[video] = future.result()

    def call(video: Video) -> Call:
        seconds, pixels = sizes[video]
        allowed = limits.time_limit(seconds * max(1, pixels / _FULL_HD))
        # Two modalities with the same descriptor settings share a file.
        files = {wanted.file(name, video): modality for name, modality in modalities.items()}
        activity = wanted.activity and entry_in(wanted.activity, video.digest)
        targets, summary = [(files[file], file) for file in files if not file.exists()], wanted.summary_file(video)
        arguments = video, seconds, targets, summary, wanted.features.activity, activity
        return Call(arguments, (video.path,), seconds * (1 + 10 * pixels / _FULL_HD), allowed, setup)

    for video, future in workspace.workers.map("Extract", extract_video, Calls(sizes, call)):
        if error := future.exception():
            yield video, error


def _prepared(modalities: dict[str, Modality], device: Device) -> dict[str, Modality]:
    return {name: modality.prepared(device) for name, modality in modalities.items()}


def follow_subjects(workspace: Workspace, descriptors: Descriptors, train: Sequence[Clip]) -> Descriptors:
    """With descriptors of what moves, if most of the training videos are a fixed camera's and it is small in them."""
    features = descriptors.features
    if not features.activity.follow or (followed := features.with_subjects()) == features:
        return descriptors
    videos = tuple(sorted({clip.video for clip in train}, key=lambda video: video.digest))
    if not workspace.remember(_are_of_fixed_cameras, workspace, descriptors, videos):
        return descriptors
    extracted = extract(workspace, descriptors.clip_set, followed)
    if lost := extracted.clip_set.skipped[len(descriptors.clip_set.skipped) :]:
        raise PipelineError(f"could not describe the subjects of {name_some(lost)}; fix the cause and run again")
    return replace(extracted, clip_set=descriptors.clip_set)


def _are_of_fixed_cameras(workspace: Workspace, descriptors: Descriptors, videos: tuple[Video, ...]) -> bool:
    """By a sample. Slides, and sounds over a still picture, are no camera's: nothing ever moves in them."""
    features = Features(modalities=("activity",), activity=descriptors.features.activity)

    def subjects_in(some: Sequence[Video]) -> list[bool]:
        """For each that may be a fixed camera's, whether it has a subject."""
        asked = set(some)
        clips = {clip.video: clip for clip in descriptors.clip_set.clips if clip.video in asked}
        found = extract(workspace, replace(descriptors.clip_set, clips=list(clips.values())), features)
        timelines = (found.timeline(clip.video) for clip in found.clip_set.clips)
        return [any(event.has_subject for event in each.events) for each in timelines if each.is_of_a_fixed_camera]

    fixed = subjects_in(sample := videos[:_VIDEOS_ASKED])
    return len(fixed) > _FIXED_SHARE * len(sample) and (any(fixed) or any(subjects_in(videos)))
