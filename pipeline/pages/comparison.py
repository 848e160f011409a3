"""`comparison.html`: the tables, each with a plot of accuracy against topics."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from markupsafe import Markup

from pipeline.comparison.experiment import Cell
from pipeline.comparison.methods import METHODS
from pipeline.comparison.tables import Row, Table
from pipeline.pages.charts import Axis, Series, line_chart
from pipeline.pages.page import write_page


def write_comparison_page(
    path: Path, tables: Sequence[Table], published: Mapping[Cell, float], about: Mapping[str, object]
) -> None:
    """`about` has the title, the classes, n_test and the warnings."""
    shown = {row.method for table in tables for row in table.rows}
    methods = {name: method.summary for name, method in METHODS.items() if name in shown}
    write_page(path, "comparison.html", tables=tables, chart=_chart, published=published, methods=methods, **about)


def _chart(table: Table) -> Markup:
    series = [_series(row, table.topics) for row in table.rows]
    return line_chart(series, x=Axis("Topics per modality", table.topics), y=Axis("Accuracy", format="{:.0%}"))


def _series(row: Row, topics: list[int]) -> Series:
    """A method keeps its colour in every plot. One without topics is a level line."""
    colour = list(METHODS).index(row.method)
    if not METHODS[row.method].has_topics:
        return Series(row.method, topics, [row.accuracy] * len(topics), dashed=True, colour=colour)
    accuracies, spreads = [result.accuracy for result in row.results], [result.std for result in row.results]
    return Series(row.method, topics, accuracies, spreads, colour=colour)
