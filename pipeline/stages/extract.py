"""Extract: decode each video once, for all the modalities that it still lacks."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import Note, Span
from pipeline.collection.ranges import within_videos
from pipeline.errors import NOT_ITS_FAULT, PipelineError, UnreadableVideoError, explain
from pipeline.execution.sandbox import Call, Setup
from pipeline.execution.workers import Calls
from pipeline.media.consumers import Consumer
from pipeline.modalities.base import Device, Modality
from pipeline.settings import Features
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import Archive, read_value, write_value
from pipeline.storage.cache import digests_in, entry_in
from pipeline.storage.descriptors import writing_descriptors
from pipeline.storage.files import digest_of, key_of, signature_of
from pipeline.storage.releases import DECODING, releases

DECODER_VERSION = 4  # raise it when the same file would give consumers other frames, or another verdict
_SUMMARY_VERSION = 5  # of the thumbnails, cuts and fingerprints
_FULL_HD = 1920 * 1080
_BYTES_PER_SECOND_AT_LEAST = 10_000  # for files that do not state their length


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Where each video's descriptors are cached, and what else decoding found out."""

    clip_set: ClipSet  # without the videos that could not be decoded
    features: Features  # resolved
    folders: dict[str, Path]  # by modality; a folder's name is the key of its descriptors
    summaries: Path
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
        with Archive(self.summary_file(video)) as archive:
            return archive["shots.cuts"].tolist()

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
    folders = {
        name: cache.folder("descriptors", key_of(decoder_key(), releases(*modality.libraries), modality.identity()))
        for name, modality in features.active.items()
    }
    wanted = Descriptors(
        clip_set, features, folders, cache.folder("summaries", key_of(decoder_key(), _SUMMARY_VERSION))
    )
    verdict_folder = cache.folder("verdicts", decoder_key())
    videos, unreadable = dict.fromkeys(clip.video for clip in clip_set.clips), digests_in(verdict_folder)
    failures = {v: read_value(entry_in(verdict_folder, v.digest)) for v in videos if v.digest in unreadable}
    failures |= {video: reason for video, reason in workspace.failures.items() if video in videos}
    if pending := _lacking([video for video in videos if video not in failures], wanted):
        with workspace.working(Stage.Extract), ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(import_module, preload)
            for video, error in _decode_all(workspace, wanted, pending):
                failures[video] = explain(error)
                if isinstance(error, UnreadableVideoError) and _is_unchanged(video):
                    write_value(entry_in(verdict_folder, video.digest), failures[video])
                else:
                    workspace.failures[video] = failures[video]
    return _measured(workspace, replace(wanted, clip_set=clip_set.without(failures)))


def _lacking(videos: list[Video], wanted: Descriptors) -> list[Video]:
    digests, lacking = {video.digest for video in videos}, set()
    for folder in (wanted.summaries, *wanted.folders.values()):
        lacking |= digests - digests_in(folder)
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


def measure_video(path: Path) -> tuple[float, int]:
    """The seconds and pixels per frame that a file states, without decoding it."""
    from pipeline.media.container import open_media

    with open_media(path) as media:
        return media.stated_seconds or path.stat().st_size / _BYTES_PER_SECOND_AT_LEAST, media.pixels


def extract_video(video: Video, targets: Sequence[tuple[Modality, Path]], summary_file: Path | None) -> None:
    """Decode once, and write each modality's descriptors to its file. Nothing is written if the video changes."""
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode
    from pipeline.media.fingerprints import PictureFingerprinter, SoundFingerprinter
    from pipeline.media.shots import ShotFinder

    with open_media(video.path) as media, ExitStack() as files:
        consumers: list[Consumer] = [
            modality.consumer(files.enter_context(writing_descriptors(file))) for modality, file in targets
        ]
        kinds = {"picture": PictureFingerprinter, "sound": SoundFingerprinter, "shots": ShotFinder}
        summarisers: dict[str, Any] = {name: kind(media.stated_seconds) for name, kind in kinds.items()}
        consumers += summarisers.values() if summary_file else []
        # A summary covers both streams, whichever of them these modalities want.
        decoded = decode(media, consumers, both_streams=bool(summary_file))
        if not _is_unchanged(video):
            raise OSError(0, "it changed while being read")
        if summary_file:
            if decoded.seconds == 0:
                raise UnreadableVideoError("none of its frames could be decoded")
            arrays = {
                f"{name}.{key}": values
                for name, summariser in summarisers.items()
                for key, values in summariser.finish().items()
            }
            write_value(summary_file, {"seconds": decoded.seconds, "damage": decoded.damage}, **arrays)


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
        targets, summary = [(files[file], file) for file in files if not file.exists()], wanted.summary_file(video)
        arguments = video, targets, None if summary.exists() else summary
        return Call(arguments, (video.path,), seconds * (1 + 10 * pixels / _FULL_HD), allowed, setup)

    for video, future in workspace.workers.map("Extract", extract_video, Calls(sizes, call)):
        if error := future.exception():
            yield video, error


def _prepared(modalities: dict[str, Modality], device: Device) -> dict[str, Modality]:
    return {name: modality.prepared(device) for name, modality in modalities.items()}


def _is_unchanged(video: Video) -> bool:
    """Another machine, or some network mounts, give the same file other inode numbers and times."""
    with suppress(OSError):
        return signature_of(video.path.stat()) == video.signature or digest_of(video.path) == video.digest
    return False
