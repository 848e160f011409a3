"""Fit: train the Relevance Topic Model on blocks."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.activity.events import NO_DECLINES
from pipeline.collection.clips import Clip
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of, has_tags, memberships, other_of
from pipeline.collection.splitting import group_numbers
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.execution.process import one_thread
from pipeline.formats.model import VERSION, Model, model_bytes
from pipeline.settings import Model as ModelSettings
from pipeline.settings import trust_in
from pipeline.stages.names import name_hint
from pipeline.stages.quantise import Quantised
from pipeline.stages.ready_counts import ReadyCounts
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases
from pipeline.storage.text import say

if TYPE_CHECKING:
    from rtm import LazyRows, RelevanceTopicModel

MODELS = "models"  # in the cache
MODEL_VERSION = 10  # raise it when the same blocks and settings would give another model
type Rows = Quantised | ReadyCounts


def model_file(workspace: Workspace, rows: Rows, train: Sequence[Clip]) -> Path:
    settings = workspace.settings.model.model_dump(), workspace.settings.classes.model_dump()
    labelled, groups = [(clip.key, clip.label, clip.tags) for clip in train], group_numbers(train).tolist()
    key = key_of(MODEL_VERSION, VERSION, releases(*FITTING), rows.key, *settings, labelled, groups)
    return workspace.cache.file(MODELS, key)


def fit(workspace: Workspace, rows: Rows, train: Sequence[Clip]) -> Path:
    """The cached file of the model, for `read_fitted`."""
    if (file := model_file(workspace, rows, train)).exists():
        return file
    classes, is_labelled = classes_of(train), np.array([bool(clip.label) for clip in train])
    with workspace.working(Stage.Fit):
        if not _has_two_evident_classes(rows, train):
            raise PipelineError(
                f"{train[0].path} and the other training videos hold evidence for fewer than two classes; "
                "add some that are neither blank nor silent"
            )
        say(f"Fit: {is_labelled.sum()} labelled and {np.sum(~is_labelled)} unlabelled videos")
        classifier = new_classifier(workspace.settings.model, rows.read([]), classes)
        labels, members, groups = class_numbers(train, classes), memberships(train, classes), group_numbers(train)
        if has_tags(train):
            labels = np.where(is_labelled[:, None], members, np.int8(UNLABELLED))
        hint = None if classifier.preset == "paper" else name_hint(workspace, rows.features, classes)
        with one_thread():
            classifier.fit(lazy_rows(rows, train), labels, groups=groups, hint=hint)
        seconds = rows.usual_seconds([clip for clip in train if clip.label])
        declines = rows.descriptors.declines(train) if isinstance(rows, Quantised) else NO_DECLINES
        about = classes, rows.features, rows.encoders(), seconds
        content = model_bytes(classifier, *about, (members, groups), declines=declines)
        held_out = classifier.held_out_proba_[is_labelled].astype(np.float32)
        write_arrays(file, {"model": np.frombuffer(content, np.uint8), "held_out": held_out})
    return file


def new_classifier(settings: ModelSettings, blocks: Blocks, classes: Sequence[str] = ()) -> RelevanceTopicModel:
    """The one that every task fits, for blocks like these. Its labels are indices into `classes`."""
    from rtm import RelevanceTopicModel

    return RelevanceTopicModel(
        settings.topics,
        modality_prior=tuple(map(trust_in, blocks.widths)),
        preset=settings.preset,
        other_class=classes.index(other) if (other := other_of(classes)) else None,
        random_state=settings.seed,
        **blocks.layout,
    )


def lazy_rows(rows: Rows, clips: Sequence[Clip]) -> LazyRows:
    from rtm import LazyRows

    shape = len(clips), rows.read([]).matrix.shape[1]
    return LazyRows(shape, lambda some: rows.read([clips[row] for row in some]).matrix, rows.storage_order(clips))


def _has_two_evident_classes(rows: Rows, clips: Sequence[Clip]) -> bool:
    found: set[str] = set()
    for clip in clips:
        if not found.issuperset(clip.classes) and rows.read([clip]).has_evidence()[0]:
            found.update(clip.classes)
        if len(found) > 1:
            return True
    return False


def read_fitted(file: Path) -> Model:
    return Model(file, read_arrays(file)["model"].tobytes())


def read_held_out(file: Path) -> np.ndarray:
    """Each labelled training clip's probabilities, under weights that were fitted without its recording."""
    return read_arrays(file)["held_out"]
