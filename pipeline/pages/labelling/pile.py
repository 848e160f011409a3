"""The clips that the page can show, by number, and all that is known of them without labels."""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from pipeline.activity.events import Event
from pipeline.analysis.pile_topics import PileTopic, find_topics
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Span
from pipeline.collection.splitting import group_numbers
from pipeline.errors import MAX_CLIPS_TO_LABEL, SHORTEST_WINDOW, DamagedCacheError, PipelineError, explain
from pipeline.execution.sandbox import Call, Sandboxes
from pipeline.formats.label_file import Key
from pipeline.pages.labelling.catalogue import Catalogue
from pipeline.stages.event_pictures import picture_events
from pipeline.stages.extract import Descriptors, decoder_key
from pipeline.stages.index import embeddings_for_text
from pipeline.stages.names import NameModel
from pipeline.stages.times_of_day import starts_of
from pipeline.stages.topics import Topics, clips_of_pile
from pipeline.stages.transcripts import SPEECH, Said, transcript_of
from pipeline.stages.workspace import Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import entry_in
from pipeline.storage.files import key_of

LONGEST_PREVIEW = 20.0  # seconds
_GROUP_SECONDS = 60  # a long video may be all that there is, so only its neighbouring moments are held out together
_PREVIEW_SIDE, _SIDE_FOR_SUBJECTS = 360, 720  # a small subject is shown enlarged
_PREVIEW_VERSION = 2  # raise it when the same span would be cut otherwise


class Pile:
    def __init__(
        self, workspace: Workspace, descriptors: Descriptors, tape_seconds: float, topic_count: int | None = None
    ) -> None:
        self._workspace, self.descriptors, self._topic_count = workspace, descriptors, topic_count
        self._paths: dict[Video, dict[str, None]] = defaultdict(dict)
        for clip in descriptors.clip_set.clips:
            self._paths[clip.video][os.path.normpath(clip.path)] = None
        self._videos = {path: video for video, paths in self._paths.items() for path in paths}
        self.clips: list[Clip] = []
        self._rows: dict[Video, range] = {}
        for video, parts in clips_of_pile(descriptors, tape_seconds).items():
            self._rows[video] = range(len(self.clips), len(self.clips) + len(parts))
            self.clips += parts
        if len(self.clips) > MAX_CLIPS_TO_LABEL:
            raise PipelineError(
                f"{descriptors.clip_set.collection.source} has {len(self.clips):,} videos and moments, and the limit "
                f"for Label is {MAX_CLIPS_TO_LABEL:,}; label a part of it, and give the rest to Predict"
            )
        self.row_of = {clip.key: row for row, clip in enumerate(self.clips)}
        self.catalogue = Catalogue(descriptors.clip_set.clips, starts_of(descriptors))
        self._spans = np.array([descriptors.span(clip) for clip in self.clips])
        stretches = np.column_stack([group_numbers(self.clips), self._spans[:, 0] // _GROUP_SECONDS])
        self.groups = np.unique(stretches, axis=0, return_inverse=True)[1].ravel()
        self.topics = Topics(workspace, descriptors, self.clips)
        self.has_evidence: np.ndarray = self.topics.encoded.topics.any(axis=1)
        self.has_subjects = follows = descriptors.features.follows_subjects
        self.thumbnail = picture_events(workspace, descriptors) if follows else descriptors.thumbnail
        self.states = descriptors.states(self.clips)
        self.vectors = self.topics.classifier.embed(self.topics.encoded)
        self._embeddings = embeddings_for_text(workspace, descriptors, self.clips)
        self._transcript_of = cache(partial(transcript_of, descriptors))
        self._sandboxes, self.previews_at_once = Sandboxes(), threading.Semaphore(min(2, workspace.workers.jobs))

    @property
    def knows_words(self) -> bool:
        return self._embeddings is not None

    @cached_property
    def main_topics(self) -> list[PileTopic]:
        """Those that `Overview` reports."""
        return find_topics(self.topics, self._topic_count, self._embeddings).topics

    def topic(self, number: int) -> PileTopic | None:
        """A pile of blank videos has none, and an address may be from a start with more."""
        return next((topic for topic in self.main_topics if topic.number == number), None)

    def match(self, text: str) -> np.ndarray:
        """How well it fits each clip."""
        assert self._embeddings is not None
        return NameModel.of(self._workspace, [""], [text]).match(self._embeddings)[:, 0]

    @property
    def knows_speech(self) -> bool:
        return SPEECH in self.descriptors.features.modalities

    def saying(self, phrase: str, video: Video) -> dict[int, Said]:
        """The rows of its clips in which that is said, each with the first time. Between events, it is the nearest."""
        found, whole = dict[int, Said](), self.clips[self._rows[video][0]]
        for said in self._transcript_of(video).find(phrase) if self.knows_speech else ():
            found.setdefault(int(self.around(replace(whole, span=said.span))[0]), said)
        return found

    def rows_of(self, video: Video) -> range:
        return self._rows[video]

    def among(self, keys: Iterable[str]) -> np.ndarray:
        """Whether each clip's key is one of those."""
        is_among = np.zeros(len(self.clips), bool)
        is_among[[self.row_of[key] for key in keys if key in self.row_of]] = True
        return is_among

    def clip(self, row: int, start: float | None, end: float | None) -> Clip:
        """A span of the video that one of the pile's clips is from, or all of it."""
        if not 0 <= row < len(self.clips):
            raise PipelineError("There is no such video; load the page again.")
        clip = self.clips[row]
        seconds = self.descriptors.lengths[clip.video]
        if start is None or end is None or seconds < SHORTEST_WINDOW:
            return replace(clip, span=None)
        if not 0 <= start <= min(end, seconds) - SHORTEST_WINDOW + 1e-3 or end > seconds + 1:
            raise PipelineError(f"A range lies within its video, and is at least {SHORTEST_WINDOW} seconds long.")
        return replace(clip, span=Span(round(start, 3), round(min(end, seconds), 3)))

    def events_of(self, video: Video) -> list[Event]:
        return self.descriptors.timeline(video).events if self.has_subjects else []

    def track(self, clip: Clip, aspect: float) -> list[list[float]]:
        """For each time at which a small subject is seen in it: that time, the box, and a steady crop around it."""
        start, end = self.descriptors.span(clip)
        return [
            [time, *box, *event.crop_at(time, aspect)]
            for event in self.events_of(clip.video)
            if event.start < end and start < event.end and event.has_subject
            for time, box in zip(event.times.tolist(), event.boxes.tolist(), strict=True)
            if start <= time <= end
        ]

    def keys_of(self, clip: Clip) -> list[Key]:
        """The rows that a label for it belongs in. Copies of a video must not disagree."""
        paths = list(self._paths[clip.video])
        return [Key(path, clip.span) for path in (paths[:1] if clip.span else paths)]

    def clip_of(self, key: Key) -> Clip | None:
        """What a row of the manifest is about, if that is in this pile."""
        if (video := self._videos.get(key.path)) is None:
            return None
        clip = replace(self.clips[self._rows[video][0]], span=None)
        if key.span:
            end = min(key.span.end, self.descriptors.lengths[video])
            clip = replace(clip, span=Span(round(key.span.start, 3), round(end, 3)))
        return clip if not clip.span or clip.span.start < min(clip.span.end, self.descriptors.lengths[video]) else None

    def around(self, clip: Clip) -> np.ndarray:
        """The rows of the pile's clips that it overlaps or, if it lies between events, that of the nearest."""
        if len(rows := self.overlapping(clip)) or not clip.span:
            return rows
        rows = np.array(self._rows[clip.video])
        return rows[[np.abs(self._spans[rows].mean(axis=1) - np.mean(clip.span)).argmin()]]

    def overlapping(self, clip: Clip, least_share: float = 0.0) -> np.ndarray:
        """The rows of the pile's clips of which it covers some, and at least that share."""
        rows = np.array(self._rows[clip.video])
        (starts, ends), (start, end) = self._spans[rows].T, clip.span or (0, np.inf)
        shared = np.minimum(ends, end) - np.maximum(starts, start)
        return rows[(shared > 0) & (shared >= least_share * (ends - starts))]

    def preview(self, clip: Clip, span: Span) -> bytes:
        """An MP4 file that any browser plays."""
        side = _SIDE_FOR_SUBJECTS if self.has_subjects else _PREVIEW_SIDE
        key = key_of(_PREVIEW_VERSION, decoder_key(), clip.video.digest, span, side)
        file = entry_in(self._workspace.cache.root / "previews", key)
        with suppress(DamagedCacheError):
            return read_arrays(file)["mp4"].tobytes()
        try:
            limit = self._workspace.settings.videos.time_limit(LONGEST_PREVIEW)
            self._sandboxes.run(make_preview, Call((clip.path, span, side, file), seconds=limit))
        except Exception as error:
            raise PipelineError(f"{clip.name} cannot be played: {explain(error)}") from None
        return read_arrays(file)["mp4"].tobytes()

    def close(self) -> None:
        self._sandboxes.close()


def make_preview(path: Path, span: Span, side: int, file: Path) -> None:
    from pipeline.media.cutting import cut

    cut(path, *span, buffer := io.BytesIO(), short_side=side)
    write_arrays(file, {"mp4": np.frombuffer(buffer.getvalue(), np.uint8)})
