"""Where a model goes wrong: its confusion matrix and its most confident mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.prediction import NO_EVIDENCE
from pipeline.report.answers import Answer

_MOST_CLASSES = 30
_MOST_MISTAKES = 12


@dataclass(frozen=True)
class Confusion:
    labels: Sequence[str]
    columns: Sequence[str]  # the labels, and then a column for the classes left out and one for no answer, if needed
    cells: list[list[int]]  # a row sums to its class's test videos


def confusion_of(metrics: dict[str, Any]) -> Confusion:
    """With too many classes to read, of those that take part in the most mistakes."""
    classes, matrix = metrics["classes"], np.array(metrics["confusion"])
    tested = np.array([metrics["per_class"][name]["n_test"] for name in classes])
    mistakes = tested + matrix.sum(axis=0) - 2 * matrix.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    labels, cells, answered = [classes[c] for c in shown], matrix[np.ix_(shown, shown)], matrix[shown].sum(axis=1)
    rest = {"another class": answered - cells.sum(axis=1), NO_EVIDENCE: tested[shown] - answered}
    rest = {name: column for name, column in rest.items() if column.any()}
    return Confusion(labels, [*labels, *rest], np.column_stack([cells, *rest.values()]).tolist())


def confident_mistakes(answers: Sequence[Answer]) -> list[Answer]:
    wrong = [answer for answer in answers if answer.contradicts_label]
    return sorted(wrong, key=lambda answer: -answer.confidence)[:_MOST_MISTAKES]
