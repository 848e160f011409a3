"""The figures of filled cells, and `comparison.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.comparison.grid import Cell
from pipeline.storage.text import write_csv

_COLUMNS = ("table", "method", "modality", "topics", "labels_per_class", "accuracy", "std", "used_unlabelled")
_ALL = "all"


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


def write_results(path: Path, results: Sequence[Result], published: Mapping[Cell, float]) -> None:
    rows = [
        [
            result.cell.block.table,
            result.cell.method,
            result.cell.block.modality or _ALL,
            result.cell.topics,
            result.cell.block.labels_per_class or _ALL,
            round(result.accuracy, 4),
            round(result.std, 4),
            int(result.cell.uses_unlabelled),
            *([published.get(result.cell)] if published else []),
        ]
        for result in results
    ]
    write_csv(path, [*_COLUMNS, *(["published"] if published else [])], rows)
