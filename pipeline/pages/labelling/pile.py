"""The clips that the page can show, by number, and all that is known of them without labels."""

import io
import os
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, Video, moments_of
from pipeline.collection.entries import Span
from pipeline.collection.splitting import group_numbers
from pipeline.errors import MAX_CLIPS_TO_LABEL, DamagedCacheError, PipelineError, explain
from pipeline.execution.sandbox import Call, Sandboxes
from pipeline.formats.label_file import Key
from pipeline.stages.extract import Descriptors, decoder_key, extract
from pipeline.stages.index import index_for_text
from pipeline.stages.names import NameModel
from pipeline.stages.topics import Topics
from pipeline.stages.workspace import Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import entry_in
from pipeline.storage.files import key_of

LONGEST_PREVIEW = 20.0  # seconds
_GROUP_SECONDS = 60  # a long video may be all that there is, so only its neighbouring moments are held out together
_PREVIEW_SIDE = 360
_PREVIEW_VERSION = 2  # raise it when the same span would be cut otherwise


class Pile:
    def __init__(self, workspace: Workspace, descriptors: Descriptors, tape_seconds: float) -> None:
        """A video longer than `tape_seconds` is offered by its moments, and copies count once.

        Of a fixed camera's that is half as long, only the events are offered.
        """
        self._workspace, self.descriptors = workspace, descriptors
        self._paths: dict[Video, dict[str, None]] = defaultdict(dict)
        wholes: dict[Video, Clip] = {}
        for clip in descriptors.clip_set.clips:
            self._paths[clip.video][os.path.normpath(clip.path)] = None
            wholes.setdefault(clip.video, replace(clip, span=None))
        self._videos = {path: video for video, paths in self._paths.items() for path in paths}
        self.clips: list[Clip] = []
        self._rows: dict[Video, range] = {}
        for video, whole in wholes.items():
            first, seconds = len(self.clips), descriptors.lengths[video]
            events = descriptors.events_in(whole) if seconds > tape_seconds / 2 else None
            divided = events if events is not None else [whole] if seconds > tape_seconds else []
            cuts = descriptors.cuts(video) if divided else []
            # A recording in which nothing happens is offered whole.
            parts = [part for some in divided for part in moments_of(some, seconds, cuts)] or [whole]
            self.clips += parts
            self._rows[video] = range(first, len(self.clips))
        if len(self.clips) > MAX_CLIPS_TO_LABEL:
            raise PipelineError(
                f"{descriptors.clip_set.collection.source} has {len(self.clips):,} videos and moments, and the limit "
                f"for Label is {MAX_CLIPS_TO_LABEL:,}; label a part of it, and give the rest to Predict"
            )
        self._spans = np.array([descriptors.span(clip) for clip in self.clips])
        stretches = np.column_stack([group_numbers(self.clips), self._spans[:, 0] // _GROUP_SECONDS])
        self.groups = np.unique(stretches, axis=0, return_inverse=True)[1].ravel()
        self.topics = Topics(workspace, descriptors, self.clips)
        self.has_evidence: np.ndarray = self.topics.encoded.topics.any(axis=1)
        follows = descriptors.features.follows_subjects
        self.is_empty = np.array([follows and descriptors.is_empty(clip) for clip in self.clips], bool)
        self.vectors = self.topics.classifier.embed(self.topics.encoded)
        self._embeddings = self._read_embeddings() if "xclip" in descriptors.features.modalities else None
        self._sandboxes, self.previews_at_once = Sandboxes(), threading.Semaphore(min(2, workspace.workers.jobs))

    @property
    def knows_words(self) -> bool:
        return self._embeddings is not None

    def match(self, text: str) -> np.ndarray:
        """How well it fits each clip."""
        if self._embeddings is None:
            raise PipelineError("To search by words, start Label with --config pretrained.")
        return NameModel.of(self._workspace, [""], [text]).match(self._embeddings)[:, 0]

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
            end = key.span.end if np.isfinite(key.span.end) else self.descriptors.lengths[video]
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
        key = key_of(_PREVIEW_VERSION, decoder_key(), clip.video.digest, span, _PREVIEW_SIDE)
        file = entry_in(self._workspace.cache.root / "previews", key)
        with suppress(DamagedCacheError):
            return read_arrays(file)["mp4"].tobytes()
        try:
            limit = self._workspace.settings.videos.time_limit(LONGEST_PREVIEW)
            self._sandboxes.run(make_preview, Call((clip.path, span, file), seconds=limit))
        except Exception as error:
            raise PipelineError(f"{clip.name} cannot be played: {explain(error)}") from None
        return read_arrays(file)["mp4"].tobytes()

    def close(self) -> None:
        self._sandboxes.close()

    def _read_embeddings(self) -> np.ndarray:
        model = NameModel.of(self._workspace, [""], ["a video"])
        descriptors = extract(self._workspace, self.descriptors.clip_set, model.features)
        return index_for_text(self._workspace, descriptors, self.clips, model).vectors


def make_preview(path: Path, span: Span, file: Path) -> None:
    from pipeline.media.cutting import cut

    cut(path, *span, buffer := io.BytesIO(), short_side=_PREVIEW_SIDE)
    write_arrays(file, {"mp4": np.frombuffer(buffer.getvalue(), np.uint8)})
