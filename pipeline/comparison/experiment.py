"""Filling the cells: each is cached on its own, so a stopped run or a wider grid repeats nothing."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split
from pipeline.comparison.grid import Cell
from pipeline.comparison.methods import METHODS
from pipeline.comparison.results import Result
from pipeline.comparison.sides import write_sides
from pipeline.comparison.trial import NO_ANSWER, Trial, run_trial
from pipeline.errors import PipelineError, WorkerLostError
from pipeline.execution.workers import Call
from pipeline.progress import say
from pipeline.stages.base import Workspace
from pipeline.stages.fit import MODEL_VERSION, class_numbers, group_numbers
from pipeline.stages.sources import Counter
from pipeline.storage.archive import read_arrays
from pipeline.storage.files import key_of

COMPARISON_VERSION = 1  # raise it when the same counts and settings would give a comparison model other answers
_TUNING_COST = 10  # fits, roughly


class Experiment:
    """`files` holds each cell's cached answers: a file for each split."""

    def __init__(
        self, workspace: Workspace, cells: Sequence[Cell], splits: Sequence[Split], counters: Sequence[Counter]
    ) -> None:
        self._workspace = workspace
        self._splits = splits
        self._counters = counters
        self._sides_files = list(map(self._sides_file, splits, counters))
        self.files = {cell: [self._answers_file(cell, sides) for sides in self._sides_files] for cell in cells}

    def run(self) -> None:
        """Fit whatever is not cached yet."""
        calls = {
            (cell, file): Call((self._trial(cell), sides, file), (self._workspace.cache.root,), cost=self._cost(cell))
            for cell, files in self.files.items()
            for sides, file in zip(self._sides_files, files, strict=True)
            if not file.exists()
        }
        say(f"Compare: {len({cell for cell, _ in calls})} of {len(self.files)} cells to fill")
        for file, split, counter in zip(self._sides_files, self._splits, self._counters, strict=True):
            if calls and not file.exists():
                write_sides(file, split, counter)
        for (cell, _), future in self._workspace.workers.map("Compare", run_trial, calls):
            try:
                future.result()
            except WorkerLostError as error:
                raise PipelineError(
                    f"{cell.method} in Table {cell.block.table}: {error}; lower --jobs and run again"
                ) from None

    def results(self) -> list[Result]:
        """Over the test videos of all splits. Cells without any answer are left out."""
        classes = classes_of(self._splits[0].videos)
        truth = np.concatenate([class_numbers(split.test, classes) for split in self._splits])
        answers = {cell: np.hstack([read_arrays(f)["answers"] for f in files]) for cell, files in self.files.items()}
        return [Result(cell, given == truth) for cell, given in answers.items() if (given != NO_ANSWER).any()]

    def _sides_file(self, split: Split, counter: Counter) -> Path:
        train = [(video.digest, video.label, video.attributes) for video in split.train]
        groups, test = group_numbers(split.train).tolist(), [video.digest for video in split.test]
        key = key_of(COMPARISON_VERSION, counter.key, classes_of(split.videos), train, groups, test)
        return self._workspace.cache.file("sides", key)

    def _answers_file(self, cell: Cell, sides_file: Path) -> Path:
        key = key_of(MODEL_VERSION, sides_file.name, astuple(self._trial(cell)), METHODS[cell.method].grid)
        return self._workspace.cache.file("cells", key)

    def _trial(self, cell: Cell) -> Trial:
        settings, block = self._workspace.settings, cell.block
        return Trial(
            method=cell.method,
            modality=block.modality,
            topics=cell.topics,
            labels_per_class=block.labels_per_class,
            draws=settings.comparison.draws if block.labels_per_class else 1,
            draw_seed=settings.seed,
            model_seed=settings.model.seed,
            preset=settings.model.preset,
        )

    def _cost(self, cell: Cell) -> float:
        return self._trial(cell).draws * (_TUNING_COST if METHODS[cell.method].grid else 1) * (cell.topics or 10) / 100
