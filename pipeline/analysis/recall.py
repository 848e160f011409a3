"""Thresholds for users who would rather review than miss, and what they cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.collection.labels import other_of
from pipeline.errors import PipelineError, name_some
from pipeline.formats.model import Model

_MOST_LINES = 20


class Cost(NamedTuple):
    """Of one class, among the held-out clips."""

    name: str
    threshold: float
    precision: float | None  # None, like the next, if no clip of another class could be held out
    flagged: float | None  # the share of the other clips that are given it
    clips: int
    recordings: int

    def __str__(self) -> str:
        cost = "its cost is unknown, since no other class is labelled in two recordings"
        if self.precision is not None:
            cost = (
                f"held out, {self.precision:.0%} of its finds were right, and it flagged {self.flagged:.1%} of the rest"
            )
        basis = f"{self.clips:,} labels in {self.recordings:,} recordings"
        return f"{self.name}, from a probability of {self.threshold:.2g} ({basis}): {cost}"


@dataclass(frozen=True)
class RecallPlan:
    recall: float
    thresholds: np.ndarray  # (classes,); infinite for `other`, and where there is nothing to set one by
    costs: list[Cost]  # the dearest first
    unset: Sequence[str]

    @property
    def lines(self) -> list[str]:
        rest = len(self.costs) - _MOST_LINES
        return [
            f"To find {100 * self.recall:g}% of each class, among clips like the labelled ones and in their mix:",
            *(f"  {cost}" for cost in self.costs[:_MOST_LINES]),
            *[f"  and {rest:,} more in report.html"] * (rest > 0),
        ]

    @property
    def warnings(self) -> list[str]:
        needed = math.ceil(round(self.recall / (1 - self.recall), 6))  # of n clips, the lowest vouches for n / (n + 1)
        warnings = []
        if few := [f"{cost.name} ({cost.clips})" for cost in self.costs if cost.clips < needed]:
            warnings.append(
                f"--recall {self.recall:g} is a guess for {name_some(few)}; label {needed} clips of each to measure it"
            )
        if self.unset:
            warnings.append(
                f"--recall sets no threshold for {name_some(self.unset)}; label each in two recordings, and train again"
            )
        return warnings


def plan_recall(model: Model, recall: float) -> RecallPlan:
    named = [column for column, name in enumerate(model.classes) if not other_of([name])]
    if (curves := model.recall_curves) is None:
        raise PipelineError(
            f"{model.path} has no held-out scores, which --recall needs, since an earlier release made it; "
            "train it again, or leave out --recall"
        )
    if np.isnan(curves.thresholds[named]).all():
        fix = "label each class in at least two recordings"
        fix = 'leave out model.preset = "paper"' if model.classifier.preset == "paper" else fix
        raise PipelineError(f"{model.path} has no held-out scores, which --recall needs; {fix}, and train again")
    level, costs, unset = np.searchsorted(curves.recalls, recall), [], []
    thresholds = np.full(len(model.classes), np.inf)
    for column in named:
        if np.isnan(threshold := float(curves.thresholds[column, level])):
            unset.append(model.classes[column])
            continue
        thresholds[column] = threshold
        found, false, others = int(curves.found[column, level]), int(curves.false[column, level]), curves.others[column]
        precision, flagged = (found / (found + false), false / int(others)) if others else (None, None)
        basis = int(curves.members[column]), int(curves.recordings[column])
        costs.append(Cost(model.classes[column], threshold, precision, flagged, *basis))
    return RecallPlan(recall, thresholds, sorted(costs, key=lambda cost: cost.precision or 0), unset)
