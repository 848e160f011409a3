"""The cells of the two tables. Each is cached on its own, so a stopped run or a wider grid repeats nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.collection.labels import class_numbers, classes_of
from pipeline.collection.splitting import Split, group_numbers
from pipeline.comparison.methods import METHODS, RTM, RTM_LABELLED_ONLY
from pipeline.comparison.trial import NO_ANSWER, Trial, run_trial, write_sides
from pipeline.execution.sandbox import Call
from pipeline.settings import Comparison
from pipeline.stages.fit import MODEL_VERSION, Rows
from pipeline.stages.workspace import Workspace
from pipeline.storage.archive import read_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases
from pipeline.storage.text import say

COMPARISON_VERSION = 4  # raise it when the same counts and settings would give a comparison model other answers
_TUNING_COST = 10  # fits, roughly


class Panel(NamedTuple):
    """The part of a table in which all methods have the same counts and labels."""

    table: int
    modality: str | None  # None: all of them
    labels_per_class: int | None  # None: all of them
    has_unlabelled: bool


class Cell(NamedTuple):
    panel: Panel
    method: str
    topics: int | None  # per modality; None for a method without that setting

    @property
    def uses_unlabelled(self) -> bool:
        return self.panel.has_unlabelled and METHODS[self.method].uses_unlabelled


@dataclass(frozen=True)
class Result:
    cell: Cell
    hits: np.ndarray  # (draws, test videos)

    @property
    def accuracy(self) -> float:
        return float(self.hits.mean())

    @property
    def std(self) -> float:
        """Between draws of labels."""
        return float(self.hits.mean(axis=1).std(ddof=1)) if len(self.hits) > 1 else 0.0


def list_cells(settings: Comparison, modalities: Sequence[str], splits: Sequence[Split]) -> list[Cell]:
    """In the order in which they are shown."""
    class_sizes = [Counter(clip.label for clip in split.train) for split in splits]
    has_unlabelled = any("" in sizes for sizes in class_sizes)
    largest = max(size for sizes in class_sizes for label, size in sizes.items() if label)
    first = [Panel(1, modality, None, has_unlabelled) for modality in modalities]
    second = [
        Panel(2, None, labels, True) if labels < largest else Panel(2, None, None, has_unlabelled)
        for labels in settings.labels_per_class
    ]
    has_attributes = bool(splits[0].clips[0].attributes)
    cells = [
        Cell(panel, method, topics)
        for blocks, methods, topic_counts in (
            (first, settings.table1_methods, settings.table1_topics),
            (second, settings.table2_methods, settings.table2_topics),
        )
        for panel in blocks
        for method in methods
        if has_attributes or not METHODS[method].needs_attributes
        if panel.has_unlabelled or method != RTM_LABELLED_ONLY or RTM not in methods  # or it would repeat RTM's row
        for topics in (sorted(topic_counts) if METHODS[method].has_topics else [None])
    ]
    return list(dict.fromkeys(cells))


class _Fitting(NamedTuple):
    cell: Cell
    file: Path

    def __str__(self) -> str:
        return f"{self.cell.method} in Table {self.cell.panel.table}"


class Experiment:
    """`files` holds each cell's cached answers: a file for each split."""

    def __init__(
        self, workspace: Workspace, cells: Sequence[Cell], splits: Sequence[Split], rows: Sequence[Rows]
    ) -> None:
        self._workspace = workspace
        self._splits = splits
        self._rows = rows
        self._sides_files = list(map(self._sides_file, splits, rows, strict=True))
        self.files = {cell: [self._answers_file(cell, sides) for sides in self._sides_files] for cell in cells}

    def run(self) -> list[Result]:
        """Fit whatever is not cached yet. Results are over the test clips of all splits, and need some answer."""
        calls = {
            _Fitting(cell, file): Call((self._trial(cell), sides, file), cost=self._cost(cell))
            for cell, files in self.files.items()
            for sides, file in zip(self._sides_files, files, strict=True)
            if not file.exists()
        }
        say(f"Compare: {len({cell for cell, _ in calls})} of {len(self.files)} cells to fill")
        for file, split, rows in zip(self._sides_files, self._splits, self._rows, strict=True):
            if calls and not file.exists():
                write_sides(self._workspace, file, split, rows)
        self._workspace.workers.run_all("Compare", run_trial, calls)
        classes = classes_of(self._splits[0].clips)
        truth = np.concatenate([class_numbers(split.test, classes) for split in self._splits])
        answers = {cell: np.hstack([read_arrays(f)["answers"] for f in files]) for cell, files in self.files.items()}
        return [Result(cell, given == truth) for cell, given in answers.items() if (given != NO_ANSWER).any()]

    def _sides_file(self, split: Split, rows: Rows) -> Path:
        train = [(clip.key, clip.label, clip.attributes) for clip in split.train]
        groups, test = group_numbers(split.train).tolist(), [clip.key for clip in split.test]
        names = self._workspace.settings.classes.model_dump()
        key = key_of(COMPARISON_VERSION, rows.key, classes_of(split.clips), names, train, groups, test)
        return self._workspace.cache.file("sides", key)

    def _answers_file(self, cell: Cell, sides_file: Path) -> Path:
        key = key_of(
            MODEL_VERSION, releases(*FITTING), sides_file.name, astuple(self._trial(cell)), METHODS[cell.method].grid
        )
        return self._workspace.cache.file("cells", key)

    def _trial(self, cell: Cell) -> Trial:
        settings, panel = self._workspace.settings, cell.panel
        return Trial(
            method=cell.method,
            modality=panel.modality,
            topics=cell.topics,
            labels_per_class=panel.labels_per_class,
            draws=settings.comparison.draws if panel.labels_per_class else 1,
            draw_seed=settings.seed,
            model_seed=settings.model.seed,
            preset=settings.model.preset,
        )

    def _cost(self, cell: Cell) -> float:
        return self._trial(cell).draws * (_TUNING_COST if METHODS[cell.method].grid else 1) * (cell.topics or 10) / 100
