"""The quick model behind the labelling page: a ridge regression on each clip's index vector and its neighbourhood's.

It treats each class on its own, against everything else, since most of a pile is of no class.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.analysis.suggestions import MOST_COMPARED, cover, sample_by_doubt
from pipeline.encoders.base import unit

FOUND = 0.42  # the score from which a clip is a find. Ridge regression shrinks, so it is below ½.
_RESTING = 0.1  # the score of a clip that is like no labelled one
_RIDGE = 0.2
_NAME_WEIGHT, _NAME_MATCHES = 0.6, (2.0, 7.0)  # what a class's name adds to the score, from none to all
_NAME_SLACK = 0.5  # the misfit that a name may add before it is ignored
_DOUBT_WIDTH = 0.15
_CLEAR_DOUBT = 0.2


class Example(NamedTuple):
    """A labelled clip, as a mean of the indexed clips that it overlaps."""

    rows: np.ndarray
    shares: np.ndarray
    members: np.ndarray  # (classes,): whether it has each


@dataclass(frozen=True)
class Beliefs:
    scores: np.ndarray  # (clips, classes)
    found: np.ndarray  # likewise: whether the clip is taken to have the class
    doubts: list[tuple[int, np.ndarray]]  # an example, and the classes that the others give it; the clearest first

    @property
    def uncertainty(self) -> np.ndarray:
        """From 0 to 1, by how near a clip's two best answers are. One of the answers is none of the classes."""
        options = np.pad(self.scores, ((0, 0), (0, 2)), constant_values=((0, 0), (0, FOUND)))
        options[:, -1] = -np.inf
        second, first = np.partition(options, -2, axis=1)[:, -2:].T
        return np.exp((second - first) / _DOUBT_WIDTH)


class Learner:
    def __init__(self, vectors: np.ndarray, smoothed: np.ndarray) -> None:
        self.has_evidence: np.ndarray = np.asarray(vectors.any(axis=1))
        self.features = np.hstack([vectors, smoothed * self.has_evidence[:, None]]) * np.float32(0.5**0.5)

    def fit(self, examples: Sequence[Example], name_matches: np.ndarray, *, exclusive: bool) -> Beliefs:
        """`name_matches` tells how well each class's name fits each clip, (clips, classes). Zeros tell nothing."""
        chosen = _latest_of_each_class(examples, MOST_COMPARED)  # the time grows with the cube of their number
        used, hints = [examples[index] for index in chosen], np.interp(name_matches, _NAME_MATCHES, (0, _NAME_WEIGHT))
        rows, hinted = unit(self._means(self.features, used)), self._means(hints, used)
        members = np.array([example.members for example in used], float).reshape(hinted.shape)
        inverse = np.linalg.inv(rows @ rows.T + _RIDGE * np.eye(len(rows)))

        def misfit(residuals: np.ndarray) -> np.ndarray:
            return np.einsum("mc,mc->c", residuals, inverse @ residuals)

        is_named = misfit(members - _RESTING - hinted) < misfit(members - _RESTING) + _NAME_SLACK
        duals = inverse @ (members - _RESTING - is_named * hinted)
        scores = _RESTING + is_named * hints + self.features @ (rows.T @ duals).astype(np.float32)
        held_out = members - duals / inverse.diagonal()[:, None]
        doubts = [(chosen[row], own) for row, own in _doubts(held_out, members > 0, exclusive=exclusive)]
        return Beliefs(scores, _found(scores, exclusive=exclusive) & self.has_evidence[:, None], doubts)

    def worth_labelling(self, beliefs: Beliefs, open_rows: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
        """Of `open_rows`, those that stand for many doubtful clips that are unlike the `labelled` ones."""
        if len(open_rows) < 2:
            return open_rows.tolist()
        rows, weights = sample_by_doubt(open_rows, beliefs.uncertainty[open_rows])
        compared = np.append(rows, labelled[-MOST_COMPARED:])
        return rows[cover(self.features[compared], np.arange(len(compared)), weights, count)].tolist()

    def likeness(self, example: Example) -> np.ndarray:
        return self.features @ self._means(self.features, [example])[0]

    @staticmethod
    def _means(values: np.ndarray, examples: Sequence[Example]) -> np.ndarray:
        means = [example.shares @ values[example.rows] for example in examples]
        return np.array(means, np.float32).reshape(len(examples), values.shape[1])


def _found(scores: np.ndarray, *, exclusive: bool) -> np.ndarray:
    best = scores.max(axis=1, keepdims=True, initial=FOUND) if exclusive else FOUND
    return scores >= best


def _latest_of_each_class(examples: Sequence[Example], count: int) -> list[int]:
    seen, ages = Counter[bytes](), {}
    for index in reversed(range(len(examples))):
        ages[index] = seen[classes := examples[index].members.tobytes()]
        seen[classes] += 1
    return sorted(sorted(ages, key=ages.__getitem__)[:count])


def _doubts(held_out: np.ndarray, members: np.ndarray, *, exclusive: bool) -> list[tuple[int, np.ndarray]]:
    """A label is doubtful if the other labels clearly give its clip another class. Being unusual is no fault."""
    rival = np.where(members, -np.inf, held_out).max(axis=1, initial=-np.inf)
    own = np.where(members, held_out, -np.inf).max(axis=1, initial=FOUND) if exclusive else FOUND
    margins, given = rival - own, _found(held_out, exclusive=exclusive)
    return [(row, given[row]) for row in np.argsort(-margins).tolist() if margins[row] > _CLEAR_DOUBT]
