"""How good the model is, and whether more labels still help."""

from typing import Any

import numpy as np

from pipeline.analysis.scores import accuracy_interval
from pipeline.pages.labelling.labels import Snapshot

_CHECKS_KEPT = 20  # of each kind; older ones judged a poorer model
_LABELS_PER_TREND = 10


def score_checks(now: Snapshot) -> dict[str, Any]:
    """Labels that were chosen for their difficulty are no fair test, so only clips drawn at random count.

    Each was guessed before its label was known.
    """
    right: dict[str, list[bool]] = {"finds": [], "rest": []}
    for mark in sorted((mark for mark in now.marks.values() if mark.spot_check), key=lambda mark: mark.check_number):
        guessed, given = set(now.names_in(mark.spot_check)), set(now.names_in(mark.label))
        if not guessed:
            right["rest"].append(not given)
        elif guessed.issubset(now.classes):  # or else it was renamed meanwhile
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


class Trend:
    """Only suggested labels count as steps, since confirming finds would flatter it."""

    def __init__(self) -> None:
        self._history: list[tuple[int, np.ndarray]] = []

    def follow(self, step: int, found: np.ndarray, is_open: np.ndarray) -> dict[str, float] | None:
        """Note the finds after `step` labels, and give the share of them that the latest labels have changed."""
        earlier = [(then, finds) for then, finds in self._history if then < step and finds.shape == found.shape]
        self._history = [*earlier[-_LABELS_PER_TREND:], (step, found)]
        far_enough = [(then, finds) for then, finds in earlier if then <= step - _LABELS_PER_TREND]
        if not far_enough or not found[is_open].any():
            return None
        then, before = far_enough[-1]
        changed, either = (before != found)[is_open].any(axis=1), (before | found)[is_open].any(axis=1)
        return {"labels": step - then, "share": float(changed.sum() / either.sum())}
