"""What held-out clips tell of each class: the threshold that reaches a recall, and what else it lets through."""

from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.formats.predictions import usually_given

_RECALLS = np.append(np.arange(5, 1000, 5), [996, 997, 998, 999]) / 1000
_EVEN_ODDS = 0.5  # from here up, a class is the likeliest


class RecallCurves(NamedTuple):
    """Their size does not grow with the number of labels. The first three are (classes, recalls)."""

    thresholds: np.ndarray  # NaN for a class that is labelled in fewer than two recordings
    found: np.ndarray  # the held-out clips of the class that are then given it
    false: np.ndarray  # those of other classes that are
    members: np.ndarray  # (classes,): the held-out clips of the class
    others: np.ndarray  # (classes,): the rest
    recordings: np.ndarray  # (classes,): those that its clips are from
    recalls: np.ndarray

    @classmethod
    def of(cls, held_out: np.ndarray, members: np.ndarray, groups: np.ndarray, tag_threshold: float | None) -> Self:
        """`held_out` and `members` are (clips, classes). A row of NaN could not be held out, or has no label."""
        rows = ~np.isnan(held_out[:, 0])
        held_out, members, groups = held_out[rows], members[rows], groups[rows]
        # A threshold only adds to the usual answers, so those pass any.
        scores = np.where(usually_given(held_out, tag_threshold), tag_threshold or _EVEN_ODDS, held_out.astype(float))
        recordings = np.array([len(np.unique(groups[is_member])) for is_member in members.T])
        thresholds = np.full((len(recordings), len(_RECALLS)), np.nan)
        found, false = np.zeros((2, *thresholds.shape), np.int32)
        for column in np.flatnonzero(recordings > 1):
            inside, outside = (np.sort(scores[members[:, column] == side, column]) for side in (True, False))
            # A new clip falls below the k-th lowest of n with a chance of k / (n + 1). Few labels may have no such k,
            # so the line goes on down to 0.
            ranks = (1 - _RECALLS) * (len(inside) + 1)
            thresholds[column] = np.interp(ranks, np.arange(len(inside) + 1), np.append(0, inside))
            found[column], false[column] = (len(s) - np.searchsorted(s, thresholds[column]) for s in (inside, outside))
        return cls(thresholds, found, false, members.sum(axis=0), (~members).sum(axis=0), recordings, _RECALLS)

    def save(self, group: Any) -> None:
        group.update(self._asdict())

    @classmethod
    def load(cls, group: Any) -> Self:
        return cls(*(group[name][()] for name in cls._fields))
