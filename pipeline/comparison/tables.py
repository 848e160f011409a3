"""Results arranged as the paper's tables, with RTM's lead over each other method, and `comparison.csv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np

from pipeline.analysis.scores import Lead, paired_lead
from pipeline.comparison.experiment import Cell, Panel, Result
from pipeline.comparison.methods import RTM
from pipeline.settings import title_of
from pipeline.storage.text import write_csv

_COLUMNS = ("table", "method", "modality", "topics", "labels_per_class", "accuracy", "std", "used_unlabelled")
_ALL = "all"


@dataclass(frozen=True)
class Row:
    method: str
    results: list[Result]  # one for each number of topics
    rtm_lead: Lead | None

    @property
    def accuracy(self) -> float:
        return float(_mean_hits(self.results).mean())

    @property
    def uses_unlabelled(self) -> bool:
        return self.results[0].cell.uses_unlabelled


@dataclass(frozen=True)
class Table:
    panel: Panel
    rows: list[Row]

    @property
    def title(self) -> str:
        panel = self.panel
        count = panel.labels_per_class
        labels = f"{count:,} label{'s' * (count > 1)} per class" if count else "all labels"
        return f"Table {panel.table}: {title_of(panel.modality or 'all modalities')}, {labels}"

    @property
    def topics(self) -> list[int]:
        return sorted({result.cell.topics for row in self.rows for result in row.results if result.cell.topics})


def tabulate(results: Sequence[Result], test_groups: np.ndarray) -> list[Table]:
    """A table for each panel. `results` are in the order of `list_cells`."""
    tables = []
    for panel, panel_results in groupby(results, lambda result: result.cell.panel):
        methods = {name: list(cells) for name, cells in groupby(panel_results, lambda result: result.cell.method)}
        leads = {
            name: paired_lead(_mean_hits(methods[RTM]) - _mean_hits(cells), test_groups)
            for name, cells in methods.items()
            if RTM in methods and name != RTM
        }
        tables.append(Table(panel, [Row(name, cells, leads.get(name)) for name, cells in methods.items()]))
    return tables


def describe(tables: Sequence[Table]) -> list[str]:
    lines = ["Accuracy, as a mean over the numbers of topics, and RTM's lead in points with its 95% interval"]
    for table in tables:
        lines.append(table.title)
        for row in table.rows:
            mark = " *" if row.uses_unlabelled else ""
            lines.append(f"  {row.method + mark:22}{row.accuracy:7.1%}  {row.rtm_lead or ''}".rstrip())
    return lines + ["* also used unlabelled videos"] * any(row.uses_unlabelled for t in tables for row in t.rows)


def _mean_hits(results: Sequence[Result]) -> np.ndarray:
    """For each test video, over draws and topics. The best number of topics would be a choice made on test videos."""
    return np.mean([result.hits.mean(axis=0) for result in results], axis=0)


def write_results(path: Path, results: Sequence[Result], published: Mapping[Cell, float]) -> None:
    rows = [
        [
            result.cell.panel.table,
            result.cell.method,
            result.cell.panel.modality or _ALL,
            result.cell.topics,
            result.cell.panel.labels_per_class or _ALL,
            round(result.accuracy, 4),
            round(result.std, 4),
            int(result.cell.uses_unlabelled),
            *([published.get(result.cell)] if published else []),
        ]
        for result in results
    ]
    write_csv(path, [*_COLUMNS, *(["published"] if published else [])], rows)
