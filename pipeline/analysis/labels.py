"""Which labels are probably wrong.

That needs many fits, so a ridge regression on the model's topics stands in for its classifier.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.analysis.suggestions import centre
from pipeline.collection.clips import Clip
from pipeline.collection.labels import classes_of, memberships
from pipeline.collection.splitting import group_numbers

_FOLDS = 5
_RIDGE = 0.4


class Doubt(NamedTuple):
    clip: Clip
    rival: str  # the likeliest of the other classes
    doubt: float  # from 0 to 1; above ½ the rival is likelier than the label


def review_labels(clips: Sequence[Clip], topics: np.ndarray, block_weights: np.ndarray) -> list[Doubt]:
    """The strongest first, of clips with a class and a row of `topics`. Each is judged by a fit without its group."""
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
    for fold in np.unique(folds):
        if len(train := np.flatnonzero(folds != fold)):
            weights = len(train) / len(classes) / np.bincount(labels[train])[labels[train]]
            ridge = Ridge(_RIDGE, copy_X=False).fit(features[train], members[train], weights)
            scores[folds == fold] = ridge.predict(features[folds == fold])

    others = np.where(members, -1, scores)
    margins = others.max(axis=1) - np.where(members, scores, np.inf).min(axis=1)
    # Nothing speaks for or against the label of a class's only recording, or of a video with no evidence.
    judged = features.any(axis=1) & np.isin(labels, [c for c in np.unique(labels) if np.ptp(folds[labels == c])])
    doubts = np.clip(0.5 + 0.5 * margins * judged, 0, 1)
    ranked = np.argsort(-margins * judged, kind="stable")
    return [Doubt(clips[r], classes[others[r].argmax()], float(doubts[r])) for r in ranked]


def _places_in_class(first_labels: np.ndarray) -> np.ndarray:
    """Each group's place among those that begin with the same class."""
    places = np.zeros_like(first_labels)
    for label in np.unique(first_labels):
        places[first_labels == label] = np.arange(np.sum(first_labels == label))
    return places
