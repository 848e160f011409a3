"""Results arranged as the paper's tables, with RTM's lead over each other method."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pipeline.comparison.grid import Block
from pipeline.comparison.methods import RTM
from pipeline.comparison.results import Result
from pipeline.report.page import counted


class Lead(NamedTuple):
    """A difference in accuracy, and half the width of its 95% interval if there is one."""

    mean: float
    margin: float | None

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin

    def __str__(self) -> str:
        return f"{100 * self.mean:+z.1f}" + ("" if self.margin is None else f" ± {100 * self.margin:.1f}")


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
    block: Block
    rows: list[Row]

    @property
    def title(self) -> str:
        block = self.block
        labels = f"{counted(block.labels_per_class, 'label')} per class" if block.labels_per_class else "all labels"
        return f"Table {block.table}: {block.modality or 'all modalities'}, {labels}"

    @property
    def topics(self) -> list[int]:
        return sorted({result.cell.topics for row in self.rows for result in row.results if result.cell.topics})


def tabulate(results: Sequence[Result], test_groups: np.ndarray) -> list[Table]:
    """A table for each block. `results` are in the order of `list_cells`."""
    tables = []
    for block, own in groupby(results, lambda result: result.cell.block):
        methods = {name: list(cells) for name, cells in groupby(own, lambda result: result.cell.method)}
        leads = {
            name: paired_lead(_mean_hits(methods[RTM]) - _mean_hits(cells), test_groups)
            for name, cells in methods.items()
            if RTM in methods and name != RTM
        }
        tables.append(Table(block, [Row(name, cells, leads.get(name)) for name, cells in methods.items()]))
    return tables


def paired_lead(differences: np.ndarray, groups: np.ndarray) -> Lead:
    """Student's interval for the mean of per-video differences, in which each group counts as one observation."""
    from scipy.special import stdtrit

    mean, n_groups = float(differences.mean()), len(np.unique(groups))
    if n_groups < 2:
        return Lead(mean, None)
    variance = np.square(np.bincount(groups, differences - mean)).sum() * n_groups / (n_groups - 1)
    return Lead(mean, float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance) / len(differences)))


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
