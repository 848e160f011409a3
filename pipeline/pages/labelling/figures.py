"""How good the model is, and whether to go on labelling."""

from typing import Any, Literal, NamedTuple

import numpy as np

from pipeline.analysis.scores import accuracy_interval
from pipeline.pages.labelling.labelled import Labelled
from pipeline.pages.labelling.labels import Snapshot
from pipeline.pages.page import counted, percent

ANSWERS_PER_TREND = 10
_CHECKS_KEPT, _FEWEST_CHECKS = 20, 5  # of each kind; older ones judged a poorer model
_SETTLED = 0.05  # the share of the results that the latest answers may still change
_MOST_MISSED = 0.1  # of all that belong to a class


class Trend(NamedTuple):
    answers: int  # the latest, to suggestions. Confirming finds would flatter it.
    share: float | None = None  # of the results, which those have changed; None until there are enough


class Advice(NamedTuple):
    verdict: Literal["go on", "look", "stop"]
    headline: str
    reason: str


def score_checks(now: Snapshot) -> dict[str, Any]:
    """Labels that were chosen for their difficulty are no fair test, so only clips drawn at random count.

    Each was guessed before its label was known, and among the classes that there are now.
    """
    right: dict[str, list[bool]] = {"finds": [], "rest": []}
    checks = (mark for mark in now.marks.values() if mark.spot_check and mark.check_number >= now.first_check)
    for mark in sorted(checks, key=lambda mark: mark.check_number):
        guessed, given = set(now.names_in(mark.spot_check)), set(now.names_in(mark.label))
        if not guessed:
            right["rest"].append(not given)
        elif guessed.issubset(now.classes):  # or else an editor renamed it
            right["finds"].append(guessed <= given)
    latest = {kind: np.array(hits[-_CHECKS_KEPT:]) for kind, hits in right.items() if hits}
    return {
        kind: {
            "checked": len(hits),
            "right": int(hits.sum()),
            "interval": accuracy_interval(hits, np.arange(len(hits))),
        }
        for kind, hits in latest.items()
    }


def describe_checks(checks: dict[str, Any], finds: int, rest: int) -> list[tuple[str, str]]:
    """A headline and its meaning for the unlabelled clips that are finds, and for the rest, if there are any."""
    figures, lacking = [], []
    for kind, size, noun in (("finds", finds, "find"), ("rest", rest, "other clip")):
        score = checks.get(kind, {"checked": 0})
        if (checked := score["checked"]) >= _FEWEST_CHECKS:
            right, (low, high) = score["right"], score["interval"]
            if kind == "finds":
                meaning = f"That suggests {percent(low, 0)} to {percent(high, 0)} of all finds."
                figures.append((f"{right} of {checked} checked finds were right.", meaning))
            else:
                meaning = f"That suggests {percent(1 - high, 0)} to {percent(1 - low, 0)} of the {size:,} left."
                figures.append((f"{checked - right} of {checked} other clips were missed.", meaning * bool(size)))
        elif size:
            lacking.append(counted(_FEWEST_CHECKS - checked, f"more {noun}"))
    if lacking:
        figures.append(("", f"For a fair figure, spot-check {' and '.join(lacking)}."))
    return figures


def share_changed(before: np.ndarray, after: np.ndarray) -> float:
    """Of the clips that have a class in either of two (clips, classes) results."""
    return float((before != after).any(axis=1).sum() / max(1, (before | after).any(axis=1).sum()))


def advise(labelled: Labelled, trend: Trend, checks: dict[str, Any], finds: int, rest: int, free: int) -> Advice:
    """Of the unlabelled clips, `finds` have a class, the `rest` have none, and `free` are not skipped."""
    if not (classes := labelled.now.classes):
        return Advice("go on", "Add a class", "for each kind of video that you want to find.")
    if not free:
        return Advice("stop", "You can stop.", f"Every clip is labelled{' or skipped' * bool(finds + rest)}.")
    if lacking := [name for name in classes if not labelled.sizes[name]]:
        return Advice("go on", "Go on.", f"There is no example of {lacking[0]} yet.")
    if trend.share is None:
        needed = counted(max(1, ANSWERS_PER_TREND - trend.answers), "more suggestion")
        return Advice("go on", "Go on.", f"Answer {needed}, to see whether labels still help.")
    changed = f"Your last {trend.answers} answers to suggestions changed {percent(trend.share, 0)} of the results."
    if trend.share > _SETTLED:
        return Advice("go on", "More labels still help.", changed)
    missed = rest * (1 - checks["rest"]["right"] / checks["rest"]["checked"]) if "rest" in checks else 0
    if missed > _MOST_MISSED * (missed + finds + len(labelled.clips) - labelled.sizes[""]):
        reason = f"Suggestions add little now, but by the spot checks about {missed:,.0f} clips were not found."
        return Advice("look", "Look for what is missed.", reason)
    return Advice("stop", "You can stop.", changed)
