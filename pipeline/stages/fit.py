"""Fit: train the Relevance Topic Model on blocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of, has_tags, memberships, other_of
from pipeline.collection.splitting import group_numbers
from pipeline.errors import PipelineError
from pipeline.execution.process import one_thread
from pipeline.formats.model import VERSION, Model, model_bytes
from pipeline.stages.names import name_hint
from pipeline.stages.quantise import Quantised
from pipeline.stages.ready_counts import ReadyCounts
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.text import say

MODEL_VERSION = 4  # raise it when the same blocks and settings would give another model
Rows = Quantised | ReadyCounts


def fit(workspace: Workspace, rows: Rows, train: Sequence[Clip]) -> Path:
    """The cached file of the model, for `read_fitted`."""
    settings, groups = workspace.settings.model, group_numbers(train)
    classes, labelled = classes_of(train), [(clip.key, clip.label, clip.tags) for clip in train]
    names = workspace.settings.classes.model_dump()
    key = key_of(MODEL_VERSION, VERSION, rows.key, settings.model_dump(), names, labelled, groups.tolist())
    file = workspace.cache.file("models", key)
    if file.exists():
        return file
    with workspace.working(Stage.Fit):
        from rtm import RelevanceTopicModel

        blocks, members = rows.read(train), memberships(train, classes)
        is_labelled = np.array([bool(clip.label) for clip in train])
        if members[blocks.has_evidence()].any(axis=0).sum() < 2:
            raise PipelineError(
                f"{train[0].path} and the other training videos hold evidence for fewer than two classes; "
                "add some that are neither blank nor silent"
            )
        say(f"Fit: {is_labelled.sum()} labelled and {np.sum(~is_labelled)} unlabelled videos")
        classifier = RelevanceTopicModel(
            settings.topics or default_topics(len(blocks.widths)),
            modality_prior=rows.trust if len(set(rows.trust)) > 1 else None,
            preset=settings.preset,
            other_class=classes.index(name) if (name := other_of(classes)) else None,
            random_state=settings.seed,
            **blocks.layout,
        )
        labels = (
            np.where(is_labelled[:, None], members, UNLABELLED) if has_tags(train) else class_numbers(train, classes)
        )
        hint = name_hint(workspace, rows.features, classes)
        with one_thread():
            classifier.fit(blocks.matrix, labels, groups=groups, hint=hint)
        seconds = rows.usual_seconds([clip for clip in train if clip.label])
        content = model_bytes(classifier, classes, rows.features, rows.encoders(), seconds)
        write_arrays(file, {"model": np.frombuffer(content, np.uint8)})
    return file


def default_topics(n_blocks: int) -> int:
    """180 for each block, but 540 in all: a fit's time grows with the cube of the total, and more add nothing."""
    return max(2, 540 // max(n_blocks, 3))


def read_fitted(file: Path) -> Model:
    return Model(file, read_arrays(file)["model"].tobytes())
