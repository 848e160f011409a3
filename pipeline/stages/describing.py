"""What a worker does for Extract: decode one video, and write its descriptors, its activity and its summary."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.activity.events import COLUMNS, Timeline
from pipeline.collection.clips import Video
from pipeline.collection.ranges import joined
from pipeline.errors import UnreadableVideoError
from pipeline.media.consumers import Consumer, PictureConsumer
from pipeline.modalities.activity import Activity
from pipeline.modalities.base import Modality
from pipeline.storage.archive import Archive, write_value
from pipeline.storage.descriptors import read_timed_descriptors, writing_descriptors
from pipeline.storage.files import digest_of, signature_of

_OPENING_SECONDS = 12  # of a video, which tell whether it is mostly empty
_MARGIN, _OF_EACH_SHOT = 0.5, 4.0  # seconds described around each event, and so that each still scene is known
_BYTES_PER_SECOND_AT_LEAST = 10_000  # for files that do not state their length
type Targets = Sequence[tuple[Modality, Path]]


def measure_video(path: Path) -> tuple[float, int]:
    """The seconds and pixels per frame that a file states, without decoding it."""
    from pipeline.media.container import open_media

    with open_media(path) as media:
        return media.stated_seconds or path.stat().st_size / _BYTES_PER_SECOND_AT_LEAST, media.pixels


def is_guided(modality: Modality, activity: Activity) -> bool:
    """Whether its descriptors can depend on the activity."""
    return modality.subject or (activity.follow and modality.skips_stillness_from is not None)


def extract_video(
    video: Video, seconds: float, targets: Targets, summary_file: Path, activity: Activity, activity_file: Path | None
) -> None:
    """Decode once for all, and then only the events again, for the modalities that must know those first."""
    skipping = {m: m.skips_stillness_from for m, _ in targets if m.skips_stillness_from and activity.follow}
    slow = [m for m in skipping if seconds > skipping[m] and not m.subject]
    is_empty = bool(slow) and _begins_empty(video, activity, seconds)
    waiting = [(m, file) for m, file in targets if m.subject or (is_empty and m in slow)]
    # `follow_subjects` may ask for a long video's activity, and must not decode it all again.
    if (waiting or slow) and activity_file and not activity_file.exists():
        targets = [*(target for target in targets if target[1] != activity_file), (activity, activity_file)]
    lacks_summary = not summary_file.exists()
    if (first := [target for target in targets if target not in waiting]) or lacks_summary:
        _describe_whole(video, first, summary_file if lacks_summary else None)
    if waiting:
        _describe_events(video, waiting, read_timeline(activity_file), read_cuts(summary_file))


def read_cuts(summary_file: Path) -> list[float]:
    with Archive(summary_file) as archive:
        return archive["shots.cuts"].tolist()


@lru_cache(maxsize=8)
def read_timeline(file: Path | None) -> Timeline:
    times, samples = read_timed_descriptors(file) if file else (np.zeros(0), np.zeros(0))
    return Timeline(times.astype(float), samples.reshape(len(times), COLUMNS))


def _begins_empty(video: Video, activity: Activity, seconds: float) -> bool:
    """For a busy video, waiting for its events would mean decoding all twice."""
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode_spans

    with open_media(video.path) as media:
        if not (media.picture and media.stated_seconds):
            return False
        decode_spans(media, [finder := activity.consumer(lambda *_: None)], [(0, _OPENING_SECONDS)])
    busy = sum(end - start for start, end in joined(finder.timeline().busy_spans))
    return busy < min(seconds, _OPENING_SECONDS) / 2


def _describe_whole(video: Video, targets: Targets, summary_file: Path | None) -> None:
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode
    from pipeline.media.fingerprints import PictureFingerprinter, SoundFingerprinter
    from pipeline.media.metadata import stated_times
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
        _check_unchanged(video)
        if summary_file:
            if decoded.seconds == 0:
                raise UnreadableVideoError("none of its frames could be decoded")
            arrays = {
                f"{name}.{key}": values
                for name, summariser in summarisers.items()
                for key, values in summariser.finish().items()
            }
            facts = {"seconds": decoded.seconds, "damage": decoded.damage, "times": stated_times(media)}
            write_value(summary_file, facts, **arrays)


def _describe_events(video: Video, targets: Targets, timeline: Timeline, cuts: Sequence[float]) -> None:
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode_spans
    from pipeline.media.excerpts import Excerpts

    followed = [event for event in timeline.events if event.has_subject]
    busy = [(start - _MARGIN, end + _MARGIN) for start, end in timeline.busy_spans]
    frames = [(*span, None) for span in joined(busy + [(cut, cut + _OF_EACH_SHOT) for cut in (0.0, *cuts)])]
    with open_media(video.path) as media, ExitStack() as files:
        consumers = []
        for modality, file in targets:
            consumer = modality.consumer(files.enter_context(writing_descriptors(file)))
            if isinstance(consumer, PictureConsumer):
                crops = [(*event.subject_span, modality.crop_of(event)) for event in followed]
                consumers.append(Excerpts(consumer, crops if modality.subject else frames))
        subjects, all_busy = [event.subject_span for event in followed], [span[:2] for span in frames]
        decode_spans(media, consumers, subjects if all(modality.subject for modality, _ in targets) else all_busy)
        _check_unchanged(video)


def _check_unchanged(video: Video) -> None:
    """Nothing is written of a video that has changed."""
    if not is_unchanged(video):
        raise OSError(0, "it changed while being read")


def is_unchanged(video: Video) -> bool:
    """Another machine, or some network mounts, give the same file other inode numbers and times."""
    with suppress(OSError):
        return signature_of(video.path.stat()) == video.signature or digest_of(video.path) == video.digest
    return False
