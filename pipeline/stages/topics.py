"""Topics: all that the classifier learns from a pile without labels, once, for `Overview`, `Label` and `Search`."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.collection.clips import Clip, Video, distinct, moments_of
from pipeline.collection.near_copies import recordings_by_digest
from pipeline.encoders.vocabulary import Vocabulary
from pipeline.execution.process import one_thread
from pipeline.execution.progress import batches
from pipeline.settings import trust_in
from pipeline.stages.codebook import fit_codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.fit import MODEL_VERSION, lazy_rows, new_classifier
from pipeline.stages.names import hinted_block
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases

if TYPE_CHECKING:
    from rtm import Encoded, RelevanceTopicModel

INDEXES = "indexes"  # in the cache


def clips_of_pile(descriptors: Descriptors, tape_seconds: float) -> dict[Video, list[Clip]]:
    """A video longer than `tape_seconds` is in moments, and a fixed camera's of half that length in its events."""
    clips = dict[Video, list[Clip]]()
    for whole in (replace(clip, span=None) for clip in descriptors.clip_set.clips):
        if (video := whole.video) not in clips:  # copies count once
            seconds = descriptors.lengths[video]
            events = descriptors.events_in(whole) if seconds > tape_seconds / 2 else None
            divided = events if events is not None else [whole] if seconds > tape_seconds else []
            cuts = descriptors.cuts(video) if divided else []
            # A recording in which nothing happens stays whole.
            clips[video] = [part for some in divided for part in moments_of(some, seconds, cuts)] or [whole]
    return clips


@dataclass(frozen=True)
class Topics:
    """Nothing is learned, and no codebook or block is read, until it is asked for."""

    workspace: Workspace
    descriptors: Descriptors
    clips: Sequence[Clip]

    @cached_property
    def key(self) -> str:
        features, settings = self.descriptors.features, self.workspace.settings
        folders = self.descriptors.folders
        recipes = [(folders[name].name, encoder.identity()) for name, encoder in features.blocks.values()]
        choices = [*map(trust_in, features.blocks)], settings.seed, settings.model.topics, settings.model.seed
        clips: list[object] = [*sorted({clip.key for clip in self.clips})]
        if any(isinstance(encoder, Vocabulary) for _, encoder in features.blocks.values()):
            clips.append(sorted(recordings_by_digest(self.descriptors.clip_set).items()))  # they decide its words
        return key_of(MODEL_VERSION, releases(*FITTING), recipes, choices, clips)

    def rows_of(self, descriptors: Descriptors, clips: Sequence[Clip]) -> Quantised:
        """The blocks of any clips, by the pile's codebooks."""
        return quantise(self.workspace, descriptors, fit_codebooks(self.workspace, self.descriptors, self.clips), clips)

    @cached_property
    def rows(self) -> Quantised:
        return self.rows_of(self.descriptors, self.clips)

    @cached_property
    def classifier(self) -> RelevanceTopicModel:
        """It has no weights yet."""
        if not (file := self.workspace.cache.file(INDEXES, self.key)).exists():
            self._learn(file)
        from rtm import RelevanceTopicModel

        return RelevanceTopicModel.load(io.BytesIO(read_arrays(file)["topics"].tobytes()))

    def prepare(self) -> Path:
        """Do all the work that `encoded` needs, and give its file."""
        name = key_of(self.key, self._hinted_block, [clip.key for clip in self.clips])
        if not (file := self.workspace.cache.file(INDEXES, name)).exists():
            rows = self.rows
            with self.workspace.working(Stage.Fit):
                from rtm import Encoded

                parts = [self._encode(rows, some) for some in batches(self.clips, "Topics")]
                write_arrays(file, Encoded.joined(parts)._asdict())
        return file

    @cached_property
    def encoded(self) -> Encoded:
        """A row for each of the pile's clips."""
        from rtm import Encoded

        return Encoded(**read_arrays(self.prepare()))

    def encode_range(self, clip: Clip) -> Encoded:
        """Any span of a video of the pile. It takes a moment, so it is done here and not by a worker."""
        return self._encode(self.rows.with_only(clip), [clip])

    @property
    def _hinted_block(self) -> int | None:
        return hinted_block(self.workspace, self.descriptors.features)

    def _encode(self, rows: Quantised, clips: Sequence[Clip]) -> Encoded:
        classifier = self.classifier
        with one_thread():
            return classifier.encode(rows.read(clips).matrix, self._hinted_block)

    def _learn(self, file: Path) -> None:
        rows, clips, settings = self.rows, distinct(self.clips), self.workspace.settings.model
        with self.workspace.working(Stage.Fit):
            # The paper's topics move with the labels, so they cannot be learned once.
            classifier = new_classifier(settings.model_copy(update={"preset": "default"}), rows.read([]))
            with one_thread():
                # With no groups: what is to be found is in the pile, so a clip's own recording is evidence too.
                classifier.fit_topics(lazy_rows(rows, clips))
            classifier.save(buffer := io.BytesIO())
            write_arrays(file, {"topics": np.frombuffer(buffer.getvalue(), np.uint8)})
