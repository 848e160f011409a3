"""One cell on one split: the work of a worker process."""

from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from pipeline.comparison.methods import METHODS
from pipeline.comparison.sides import read_sides
from pipeline.stages.fit import UNLABELLED
from pipeline.storage.archive import write_arrays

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
    preset: str


def run_trial(trial: Trial, sides_file: Path, result_file: Path) -> None:
    """Store the class given to each test video in each draw. A video without evidence gets no answer."""
    from rtm.comparison.tuning import fit_with

    method = METHODS[trial.method]
    train, test = read_sides(sides_file, trial.modality)
    train = train.rows(train.counts.has_evidence())
    answers = np.full((trial.draws, test.matrix.shape[0]), NO_ANSWER)
    if len(set(train.labels) - {UNLABELLED}) > 1:
        model = build_model(trial, train.counts.sizes)
        for draw in range(trial.draws):
            given = replace(train, labels=draw_labels(train.labels, trial.labels_per_class, trial.draw_seed, draw))
            if not method.uses_unlabelled:
                given = given.rows(given.labels != UNLABELLED)
            if draw and method.ignores_labels_for_topics:
                model.fit_classifier(given.counts.matrix, given.labels, given.groups)
            else:
                fit_with(model, given.counts.matrix, given.labels, groups=given.groups, attributes=given.attributes)
            answers[draw] = np.where(test.has_evidence(), model.predict(test.matrix), NO_ANSWER)
    write_arrays(result_file, {"answers": answers})


def draw_labels(labels: np.ndarray, per_class: int | None, seed: int, draw: int) -> np.ndarray:
    """The labels with all but `per_class` of each class hidden. A smaller draw is part of the larger one."""
    order = np.random.default_rng([seed, draw]).permutation(len(labels))
    drawn = np.full_like(labels, UNLABELLED)
    for label in np.unique(labels):
        drawn[order[labels[order] == label][:per_class]] = label
    return drawn


def build_model(trial: Trial, modality_sizes: tuple[int, ...]) -> Any:
    from rtm.comparison import Tuned

    method = METHODS[trial.method]
    model = resolve_name(method.estimator)()
    offered = {
        "n_components": trial.topics,
        "modality_sizes": modality_sizes,
        "random_state": trial.model_seed,
        "preset": trial.preset,
        **method.fixed,
    }
    model.set_params(**{name: offered[name] for name in model.get_params() if name in offered})
    return Tuned(model, method.grid) if method.grid else model
