"""Fit: train the Relevance Topic Model on blocks."""

from collections.abc import Sequence, Sized
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of, has_tags, memberships, other_of
from pipeline.collection.splitting import group_numbers
from pipeline.errors import PipelineError
from pipeline.execution.process import one_thread
from pipeline.formats.model import VERSION, Model, model_bytes
from pipeline.settings import Settings
from pipeline.stages.names import name_hint
from pipeline.stages.quantise import Quantised
from pipeline.stages.ready_counts import ReadyCounts
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases
from pipeline.storage.text import say

MODELS = "models"  # in the cache
MODEL_VERSION = 7  # raise it when the same blocks and settings would give another model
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
    settings, classes = workspace.settings.model, classes_of(train)
    with workspace.working(Stage.Fit):
        from rtm import LazyRows, RelevanceTopicModel

        blocks, is_labelled = rows.read([]), np.array([bool(clip.label) for clip in train])
        if not _has_two_evident_classes(rows, train):
            raise PipelineError(
                f"{train[0].path} and the other training videos hold evidence for fewer than two classes; "
                "add some that are neither blank nor silent"
            )
        say(f"Fit: {is_labelled.sum()} labelled and {np.sum(~is_labelled)} unlabelled videos")
        classifier = RelevanceTopicModel(
            topics_per_block(workspace.settings, blocks.widths),
            modality_prior=rows.trust if len(set(rows.trust)) > 1 else None,
            preset=settings.preset,
            other_class=classes.index(name) if (name := other_of(classes)) else None,
            random_state=settings.seed,
            **blocks.layout,
        )
        labels = class_numbers(train, classes)
        if has_tags(train):
            labels = np.where(is_labelled[:, None], memberships(train, classes), np.int8(UNLABELLED))
        shape = len(train), blocks.matrix.shape[1]
        matrix = LazyRows(shape, lambda some: rows.read([train[row] for row in some]).matrix, rows.places(train))
        hint = name_hint(workspace, rows.features, classes)
        with one_thread():
            classifier.fit(matrix, labels, groups=group_numbers(train), hint=hint)
        seconds = rows.usual_seconds([clip for clip in train if clip.label])
        content = model_bytes(classifier, classes, rows.features, rows.encoders(), seconds)
        write_arrays(file, {"model": np.frombuffer(content, np.uint8)})
    return file


def topics_per_block(settings: Settings, blocks: Sized) -> int:
    """180 by default, but 540 in all: a fit's time grows with the cube of the total, and more add nothing."""
    return settings.model.topics or max(2, 540 // max(len(blocks), 3))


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
