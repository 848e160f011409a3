"""Fit: train the Relevance Topic Model on blocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of, other_of
from pipeline.collection.splitting import group_numbers
from pipeline.errors import PipelineError
from pipeline.execution.process import one_thread
from pipeline.formats.model import VERSION, Model, model_bytes
from pipeline.stages.quantise import Quantised
from pipeline.stages.ready_counts import ReadyCounts
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.text import say

MODEL_VERSION = 3  # raise it when the same blocks and settings would give another model
Rows = Quantised | ReadyCounts


def fit(workspace: Workspace, rows: Rows, train: Sequence[Clip]) -> Path:
    """The cached file of the model, for `read_fitted`."""
    settings, groups = workspace.settings.model, group_numbers(train)
    labelled = [(clip.key, clip.label) for clip in train]
    key = key_of(MODEL_VERSION, VERSION, rows.key, settings.model_dump(), labelled, groups.tolist())
    file = workspace.cache.file("models", key)
    if file.exists():
        return file
    with workspace.working(Stage.Fit):
        from rtm import RelevanceTopicModel

        classes = classes_of(train)
        blocks, labels = rows.read(train), class_numbers(train, classes)
        if len(set(labels[blocks.has_evidence()]) - {UNLABELLED}) < 2:
            raise PipelineError(
                f"{train[0].path} and the other training videos hold evidence for fewer than two classes; "
                "add some that are neither blank nor silent"
            )
        say(f"Fit: {np.sum(labels != UNLABELLED)} labelled and {np.sum(labels == UNLABELLED)} unlabelled videos")
        topics = settings.topics or default_topics(len(blocks.widths))
        other = classes.index(name) if (name := other_of(classes)) else None
        classifier = RelevanceTopicModel(
            topics, preset=settings.preset, other_class=other, random_state=settings.seed, **blocks.layout
        )
        with one_thread():
            classifier.fit(blocks.matrix, labels, groups=groups)
        content = model_bytes(classifier, classes, rows.features, rows.encoders())
        write_arrays(file, {"model": np.frombuffer(content, np.uint8)})
    return file


def default_topics(n_blocks: int) -> int:
    """180 for each block, but 540 in all: a fit's time grows with the cube of the total, and more add nothing."""
    return max(2, 540 // max(n_blocks, 3))


def read_fitted(file: Path) -> Model:
    return Model(file, read_arrays(file)["model"].tobytes())
