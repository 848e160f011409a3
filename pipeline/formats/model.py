"""`model.h5`: all that is needed to label a video, with no work folder and no settings file."""

import copy
import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pipeline.activity.events import NO_DECLINES, Declines
from pipeline.collection.clips import Clip
from pipeline.encoders.base import Arrays
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.execution.process import one_thread
from pipeline.formats.hdf5 import read_strings, reading_hdf5, write_strings, writing_hdf5
from pipeline.formats.model_migration import migrate_classifier, migrate_features, stored_clip_seconds
from pipeline.formats.predictions import Predictions
from pipeline.formats.recall import RecallCurves
from pipeline.settings import Features
from pipeline.storage.lookup import is_file

if TYPE_CHECKING:
    from rtm.relevance_topic_model import Description, Encoded, RelevanceTopicModel

FORMAT = "video-rtm model"
VERSION = 4
_DECLINES = "declines_empty", "declines_unseen"
_HDF5_SIGNATURE = b"\x89HDF"


class OutdatedModelError(PipelineError):
    """The model's extractors or encoders have changed since it was trained."""


def model_bytes(
    classifier: RelevanceTopicModel,
    classes: Sequence[str],
    features: Features | None,
    encoders: Mapping[str, Arrays],
    clip_seconds: float | None,
    labels: tuple[np.ndarray, np.ndarray] | None = None,
    *,
    declines: Declines = NO_DECLINES,
) -> bytes:
    """The file's content. A model of ready counts has no features, encoders or seconds.

    `labels` has, for the rows that the classifier was fitted to, whether each has each class, and their groups.
    """
    with writing_hdf5(buffer := io.BytesIO(), FORMAT, VERSION) as file:
        write_strings(file, "classes", classes)
        if features is not None:
            file["clip_seconds"] = clip_seconds
            file.attrs.update(zip(_DECLINES, declines, strict=True))
            file["features"] = json.dumps(features.tables())
            for name, versions in _versions_of(features).items():
                group = file.create_group(f"encoders/{name}")
                group.attrs["version"], group.attrs["encoder_version"] = versions
                group.update(encoders[name])
        classifier.save(file.create_group("classifier"))
        if labels:
            tag_threshold = classifier.threshold_ if classifier.has_tags_ else None
            RecallCurves.of(classifier.held_out_proba_, *labels, tag_threshold).save(file.create_group("recall"))
        file.attrs["checksum"] = _checksum(file)
    return buffer.getvalue()


def read_model(path: Path) -> Model:
    """Whole and at once, so that a promotion in the middle of a run cannot mix two models."""
    if not is_file(path):
        raise PipelineError(f"{path}: no such model file; Train and Evaluate write one as model.h5")
    with path.open("rb") as file:
        if file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
            raise PipelineError(f"{path} is not a {FORMAT} file; Train and Evaluate write one as model.h5")
        return Model(path, _HDF5_SIGNATURE + file.read())


class Model:
    _recall_thresholds: np.ndarray | None = None

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self.content = path, content
        with reading_hdf5(io.BytesIO(content), path, FORMAT, VERSION) as file:
            self.checksum = str(file.attrs["checksum"])
            if self.checksum != _checksum(file):
                raise ValueError("its checksum is wrong")
            self.classes = read_strings(file, "classes")
            self.clip_seconds = stored_clip_seconds(file)  # of its labelled clips
            self.declines = Declines(*(bool(file.attrs.get(name)) for name in _DECLINES))
            self._format = int(file.attrs["format_version"])
            self._tables = migrate_features(json.loads(file["features"][()])) if "features" in file else {}
            self.recall_curves = RecallCurves.load(file["recall"]) if "recall" in file else None
            groups = dict(file.get("encoders", {}))
            self.encoders = {name: {key: np.array(array) for key, array in groups[name].items()} for name in groups}
            self._versions = {n: (g.attrs["version"], g.attrs.get("encoder_version", 1)) for n, g in groups.items()}

    @cached_property
    def features(self) -> Features:
        if not self._tables:
            raise PipelineError(f"{self.path} was fitted on ready counts and cannot read videos; Train one on videos")
        from_the_future = PipelineError(f"{self.path} uses features that this release does not have; upgrade video-rtm")
        try:
            features = Features.model_validate(self._tables)
        except ValueError:
            raise from_the_future from None
        ours = _versions_of(features)
        if any(np.greater(stored, ours.get(name, 0)).any() for name, stored in self._versions.items()):
            raise from_the_future
        if ours != self._versions:
            raise OutdatedModelError(f"{self.path} uses features that have changed since; train the model again")
        return features

    @cached_property
    def classifier(self) -> RelevanceTopicModel:
        """Its classes are indices into `classes`."""
        from rtm import RelevanceTopicModel

        with reading_hdf5(io.BytesIO(self.content), self.path, FORMAT, VERSION) as file:
            classifier = RelevanceTopicModel.load(file["classifier"])
        migrate_classifier(classifier, self._format, self._tables)
        return classifier

    @property
    def has_tags(self) -> bool:
        return self.classifier.has_tags_

    def with_thresholds(self, thresholds: np.ndarray) -> Self:
        """A model that also gives a clip each class whose probability reaches that class's threshold."""
        model = copy.copy(self)
        model._recall_thresholds = thresholds
        return model

    def classify(self, clips: Sequence[Clip], blocks: Blocks) -> Predictions:
        """`blocks` has a row for each clip."""
        return replace(self.describe(clips, blocks)[0], recall_thresholds=self._recall_thresholds)

    def describe(self, clips: Sequence[Clip], blocks: Blocks) -> tuple[Predictions, Description]:
        predictions, described = describe(self.classifier, self.classes, clips, blocks.matrix)
        if self._tables and self.features.follows_subjects:
            predictions = predictions.declining_only(self.declines.among(blocks.block("activity").matrix))
        return predictions, described

    def embed(self, blocks: Blocks) -> np.ndarray:
        classifier = self.classifier  # which loads the libraries to be limited
        with one_thread():
            return classifier.embed(blocks.matrix)


def describe(
    classifier: RelevanceTopicModel, classes: Sequence[str], clips: Sequence[Clip], rows: np.ndarray | Encoded
) -> tuple[Predictions, Description]:
    with one_thread():
        described = classifier.describe(rows)
    blank = ~described.topics.any(axis=1)
    described.probabilities[blank] = described.familiarity[blank] = np.nan
    thresholds = np.full(len(clips), classifier.threshold_) if classifier.has_tags_ else None
    return Predictions(clips, classes, described.probabilities, described.familiarity, thresholds=thresholds), described


def _versions_of(features: Features) -> dict[str, tuple[int, int]]:
    """For each block, its extractor's and its encoder's."""
    blocks = features.blocks.items()
    return {name: (features.active[modality].version, encoder.version) for name, (modality, encoder) in blocks}


def _checksum(file: Any) -> str:
    digest = hashlib.sha256()

    def add(name: str, node: Any) -> None:
        values = [name, *(value for item in sorted(node.attrs.items()) for value in item)]
        for value in [*values, node[()]] if hasattr(node, "dtype") else values:
            array = np.asarray(value)
            digest.update(ascii(array.tolist()).encode() if array.dtype.kind in "OSU" else array.tobytes())

    file.visititems(add)
    return digest.hexdigest()
