"""Which labels are probably wrong, and whether more would help.

Both need many fits, so a ridge regression on the model's topics stands in for its classifier.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.analysis.suggestions import centre
from pipeline.collection.clips import Clip
from pipeline.collection.labels import classes_of, memberships
from pipeline.collection.splitting import group_numbers

_FOLDS = 5
_SHARES = (0.125, 0.25, 0.5, 1.0)
_RIDGE = 0.4


class Doubt(NamedTuple):
    clip: Clip
    rival: str  # the likeliest of the other classes
    doubt: float  # from 0 to 1; above ½ the rival is likelier than the label


@dataclass(frozen=True)
class LabelReview:
    doubts: list[Doubt]  # the strongest first
    curve: list[tuple[float, float]]  # the labels trained on, and the accuracy on other groups


def review_labels(clips: Sequence[Clip], topics: np.ndarray, block_weights: np.ndarray) -> LabelReview:
    """Of clips that have a class, with a row of `topics` each. Each is judged by fits that saw none of its group."""
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import normalize

    classes = classes_of(clips)
    members, groups = memberships(clips, classes), group_numbers(clips)
    labels = np.where(members, members.sum(axis=0), np.inf).argmin(axis=1)  # of several tags, the rarest
    blocks = map(centre, np.hsplit(topics, len(block_weights)))
    features = np.hstack(
        [normalize(block) * float(weight) ** 0.5 for block, weight in zip(blocks, block_weights, strict=True)]
    )
    first_labels = labels[np.unique(groups, return_index=True)[1]]
    places = _places_in_class(first_labels)[groups]
    folds = (places + first_labels[groups]) % _FOLDS
    scores = np.zeros(members.shape, np.float32)
    sizes, hits = np.zeros((2, len(_SHARES), len(clips)))
    for fold in np.unique(folds):
        held_out = np.flatnonzero(folds == fold)
        for step, share in enumerate(_SHARES):
            if len(train := _first_of_each_class(np.flatnonzero(folds != fold), labels, places, share)):
                weights = len(train) / len(classes) / np.bincount(labels[train])[labels[train]]
                ridge = Ridge(_RIDGE, copy_X=False).fit(features[train], members[train], weights)
                scores[held_out], sizes[step, held_out] = ridge.predict(features[held_out]), len(train)
            hits[step, held_out] = members[held_out, scores[held_out].argmax(axis=1)]

    curve = sorted(dict(zip(sizes.mean(axis=1).round(1).tolist(), hits.mean(axis=1).tolist(), strict=True)).items())
    others = np.where(members, -1, scores)
    margins = others.max(axis=1) - np.where(members, scores, np.inf).min(axis=1)
    # Nothing speaks for or against the label of a class's only recording, or of a video with no evidence.
    judged = features.any(axis=1) & np.isin(labels, [c for c in np.unique(labels) if np.ptp(folds[labels == c])])
    doubts = np.clip(0.5 + 0.5 * margins * judged, 0, 1)
    ranked = np.argsort(-margins * judged, kind="stable")
    return LabelReview([Doubt(clips[r], classes[others[r].argmax()], float(doubts[r])) for r in ranked], curve)


def _places_in_class(first_labels: np.ndarray) -> np.ndarray:
    """Each group's place among those that begin with the same class."""
    places = np.zeros_like(first_labels)
    for label in np.unique(first_labels):
        places[first_labels == label] = np.arange(np.sum(first_labels == label))
    return places


def _first_of_each_class(rows: np.ndarray, labels: np.ndarray, places: np.ndarray, share: float) -> np.ndarray:
    rows = rows[np.argsort(places[rows], kind="stable")]
    by_class = (rows[labels[rows] == label] for label in np.unique(labels[rows]))
    return np.concatenate([rows[:0], *(own[: max(1, round(share * len(own)))] for own in by_class)])
