"""Fit: train the Relevance Topic Model on counts."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import units_of
from pipeline.collection.video import Video
from pipeline.errors import PipelineError
from pipeline.progress import say
from pipeline.stages.base import Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of

if TYPE_CHECKING:
    from pipeline.stages.sources import Counter
    from pipeline.storage.model_file import ModelFile

MODEL_VERSION = 1  # raise it when the same counts and settings would give another model
UNLABELLED = -1


class Fit:
    def __init__(self, workspace: Workspace, counter: "Counter", train: Sequence[Video]) -> None:
        self.counter = counter
        self.train = train
        self._workspace = workspace

    @cached_property
    def file(self) -> Path:
        rows = [(video.digest, video.label) for video in self.train]
        settings = self._workspace.settings.model.model_dump()
        key = key_of(MODEL_VERSION, self.counter.key, settings, rows, group_numbers(self.train).tolist())
        return self._workspace.cache.file("models", key)

    def is_done(self) -> bool:
        return self.file.exists()

    def run(self) -> None:
        from threadpoolctl import threadpool_limits

        from pipeline.storage.model_file import model_bytes
        from rtm import RelevanceTopicModel

        classes = classes_of(self.train)
        counts, labels = self.counter.read(self.train), class_numbers(self.train, classes)
        if len(set(labels[counts.has_evidence()]) - {UNLABELLED}) < 2:
            raise PipelineError(
                f"{self.train[0].path} and the other training videos hold evidence for fewer than two classes; "
                "add some that are neither blank nor silent"
            )
        say(f"Fit: {np.sum(labels != UNLABELLED)} labelled and {np.sum(labels == UNLABELLED)} unlabelled videos")
        settings = self._workspace.settings.model
        classifier = RelevanceTopicModel(
            modality_sizes=counts.sizes, preset=settings.preset, random_state=settings.seed
        )
        if settings.topics:
            classifier.set_params(n_components=settings.topics)
        with threadpool_limits(1):  # threads would change the rounding, and the model with it
            classifier.fit(counts.matrix, labels, groups=group_numbers(self.train))
        content = model_bytes(classifier, classes, self.counter.features, self.counter.encoders())
        write_arrays(self.file, {"model": np.frombuffer(content, np.uint8)})

    @cached_property
    def model(self) -> "ModelFile":
        from pipeline.storage.model_file import ModelFile

        return ModelFile(self.file, read_arrays(self.file)["model"].tobytes())


def class_numbers(videos: Sequence[Video], classes: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers.get(video.label, UNLABELLED) for video in videos], int)


def group_numbers(videos: Sequence[Video]) -> np.ndarray:
    numbers = {video.digest: number for number, unit in enumerate(units_of(videos)) for video in unit}
    return np.array([numbers[video.digest] for video in videos], int)
