"""Which labels are probably wrong, by the probabilities of a model that has not seen their recordings' labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.labels import memberships

CLEAR_DOUBT = 0.9


class Doubt(NamedTuple):
    clip: Clip
    rival: str  # the likeliest of the other classes
    doubt: float  # from 0 to 1; above ½ the label is less likely than another answer


def doubt_of(probabilities: np.ndarray, members: np.ndarray, threshold: float | None) -> np.ndarray:
    """For each row, the best other answer's share of its probability and the label's. It is ½ for a row of NaN.

    Each tag is a question of yes or no, which are equally likely at the `threshold`. The most doubtful one counts.
    """
    if threshold is not None:
        odds = probabilities * (1 - threshold)
        given = odds / (odds + (1 - probabilities) * threshold)  # ½ at the threshold
        return np.nan_to_num(np.where(members, 1 - given, given).max(axis=1, initial=0), nan=0.5)
    rival = np.where(members, 0, probabilities).max(axis=1, initial=0)
    return np.nan_to_num(rival / (rival + np.where(members, probabilities, 0).sum(axis=1)), nan=0.5)


def rank_doubts(
    clips: Sequence[Clip], classes: Sequence[str], probabilities: np.ndarray, threshold: float | None
) -> list[Doubt]:
    """The strongest first. Nothing speaks for or against a class that the model lacks."""
    members = memberships(clips, classes)
    doubts = np.where(members.any(axis=1), doubt_of(probabilities, members, threshold), 0.5)
    rivals = np.where(members, -1, np.nan_to_num(probabilities)).argmax(axis=1)
    return [Doubt(clips[row], classes[rivals[row]], float(doubts[row])) for row in np.argsort(-doubts, kind="stable")]
