"""One cell on one split: the work of a worker process."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.splitting import Split, group_numbers
from pipeline.comparison.methods import METHODS, estimators
from pipeline.encoders.blocks import Blocks
from pipeline.settings import Model as ModelSettings
from pipeline.stages.fit import Rows, new_classifier
from pipeline.stages.names import name_hint
from pipeline.stages.workspace import Workspace
from pipeline.storage.archive import read_arrays, write_arrays

NO_ANSWER = -1


@dataclass(frozen=True)
class Trial:
    """All that decides a cell's answers, apart from the videos."""

    method: str
    modality: str | None
    topics: int | None
    labels_per_class: int | None
    draws: int
    draw_seed: int
    model_seed: int
    preset: Literal["default", "paper"]


@dataclass(frozen=True)
class Training:
    blocks: Blocks
    labels: np.ndarray
    groups: np.ndarray
    attributes: np.ndarray
    classes: list[str]
    hint: tuple[int, np.ndarray] | None  # from the classes' names, for RTM

    def rows(self, mask: np.ndarray) -> Training:
        columns = {name: getattr(self, name)[mask] for name in ("labels", "groups", "attributes")}
        return replace(self, blocks=self.blocks.rows(np.flatnonzero(mask)), **columns)


def run_trial(trial: Trial, sides_file: Path, result_file: Path) -> None:
    """Store the class given to each test video in each draw. A video without evidence gets no answer."""
    from rtm.comparison.tuning import fit_with

    method = METHODS[trial.method]
    train, test = read_sides(sides_file, trial.modality)
    train = train.rows(train.blocks.has_evidence())
    answers = np.full((trial.draws, test.matrix.shape[0]), NO_ANSWER)
    if len(set(train.labels) - {UNLABELLED}) > 1:
        model = build_model(trial, train)
        for draw in range(trial.draws):
            given = replace(train, labels=draw_labels(train.labels, trial.labels_per_class, trial.draw_seed, draw))
            if not method.uses_unlabelled:
                given = given.rows(given.labels != UNLABELLED)
            if draw and method.ignores_labels_for_topics:
                model.fit_classifier(given.blocks.matrix, given.labels, given.groups)
            else:
                extras = {
                    "groups": given.groups,
                    "attributes": given.attributes,
                    "hint": None if getattr(model, "preset", "") == "paper" else _of_labelled(given),
                }
                fit_with(model, given.blocks.matrix, given.labels, **extras)
            answers[draw] = np.where(test.has_evidence(), model.predict(test.matrix), NO_ANSWER)
    write_arrays(result_file, {"answers": answers})


def draw_labels(labels: np.ndarray, per_class: int | None, seed: int, draw: int) -> np.ndarray:
    """The labels with all but `per_class` of each class hidden. A smaller draw is part of the larger one."""
    order = np.random.default_rng([seed, draw]).permutation(len(labels))
    drawn = np.full_like(labels, UNLABELLED)
    for label in np.unique(labels):
        drawn[order[labels[order] == label][:per_class]] = label
    return drawn


def _of_labelled(train: Training) -> tuple[int, np.ndarray] | None:
    """The hint, for the classes that have a label."""
    return train.hint and (train.hint[0], train.hint[1][np.setdiff1d(train.labels, UNLABELLED)])


def build_model(trial: Trial, train: Training) -> Any:
    from rtm.comparison import Tuned

    method = METHODS[trial.method]
    if (model := estimators().get(trial.method)) is None:
        settings = {"topics": trial.topics, "preset": trial.preset, "seed": trial.model_seed, **method.fixed}
        return new_classifier(ModelSettings(**settings), train.blocks, train.classes)
    offered: dict[str, Any] = {"n_components": trial.topics, **train.blocks.layout, "random_state": trial.model_seed}
    model.set_params(**{name: offered[name] for name in model.get_params() if name in offered})
    return Tuned(model, method.grid) if method.grid else model


def write_sides(workspace: Workspace, path: Path, split: Split, rows: Rows) -> None:
    """The test videos' labels and attributes are left out, so no method can see them."""
    train, classes = split.train, classes_of(split.clips)
    hinted, hint = name_hint(workspace, rows.features, classes) or (-1, np.zeros(0))
    blocks = rows.read([*train, *split.test])
    write_arrays(
        path,
        {
            "matrix": blocks.matrix,
            "dense": np.array(sorted(blocks.dense), str),
            "modalities": np.array(list(blocks.widths)),
            "widths": np.array(list(blocks.widths.values())),
            "labels": class_numbers(train, classes),
            "classes": np.array(classes),
            "hinted": np.array(hinted),
            "hint": hint,
            "groups": group_numbers(train),
            "attributes": np.array([clip.attributes for clip in train], np.uint8),
        },
    )


def read_sides(path: Path, modality: str | None) -> tuple[Training, Blocks]:
    """The training side and the test videos' blocks, in one modality or in all."""
    arrays = read_arrays(path)
    matrix, n_train = arrays["matrix"], len(arrays["labels"])
    widths = dict(zip(arrays["modalities"].tolist(), arrays["widths"].tolist(), strict=True))
    blocks = Blocks(matrix, widths, frozenset(arrays["dense"].tolist()))
    hinted = [*widths, None][int(arrays["hinted"])]
    if modality is not None:
        blocks = blocks.block(modality)
    hint = (list(blocks.widths).index(hinted), arrays["hint"]) if hinted in blocks.widths else None
    columns = arrays["labels"], arrays["groups"], arrays["attributes"]
    train = Training(blocks.rows(range(n_train)), *columns, arrays["classes"].tolist(), hint)
    return train, blocks.rows(range(n_train, len(matrix)))
