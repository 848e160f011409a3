"""Figures that say how far predictions can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_Z = 1.959964  # for 95%
_PERMUTATIONS = 4999
_PRESENCE_SIGNIFICANCE = 0.01
_PRESENCE_STRENGTH = 0.4  # Cramér's V


def accuracy_interval(correct: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval. Videos of one group tend to be right or wrong together, and count for less."""
    n, accuracy = float(len(correct)), float(correct.mean())
    if 0 < accuracy < 1:
        n /= max(1, np.square(np.bincount(groups, correct - accuracy)).sum() / (n * accuracy * (1 - accuracy)))
    else:
        n = len(np.unique(groups))
    centre = (accuracy + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * np.sqrt(accuracy * (1 - accuracy) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    return float(np.clip(centre - half, 0, accuracy)), float(np.clip(centre + half, accuracy, 1))


def score_classes(labels: Sequence[str], predicted: Sequence[str], classes: Sequence[str]) -> dict[str, Any]:
    """Balanced accuracy, figures per class and the confusion matrix. A figure with no videos behind it is None."""
    number = {name: index for index, name in enumerate([*classes, ""])}
    confusion = np.zeros((len(classes), len(number)), int)
    np.add.at(confusion, ([number[name] for name in labels], [number[name] for name in predicted]), 1)
    right, tested, named = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    per_class = {
        name: {
            "n_test": int(tested[c]),
            "recall": _ratio(right[c], tested[c]),
            "precision": _ratio(right[c], named[c]),
            "f1": _ratio(2 * right[c], tested[c] + named[c]),
        }
        for c, name in enumerate(classes)
    }
    return {
        "balanced_accuracy": float(np.mean(right[tested > 0] / tested[tested > 0])),
        "classes": list(classes),
        "per_class": per_class,
        "confusion": confusion[:, :-1].tolist(),
    }


def chance_p_value(labels: Sequence[str], predicted: Sequence[str]) -> float:
    """How often these predictions, dealt out at random, do as well. Always naming the largest class gets 1."""
    truth, guesses = np.unique([*labels, *predicted], return_inverse=True)[1].reshape(2, -1)
    rng = np.random.default_rng(0)
    right = np.sum(truth == guesses)
    as_good = sum(np.sum(truth == rng.permutation(guesses)) >= right for _ in range(_PERMUTATIONS))
    return (as_good + 1) / (_PERMUTATIONS + 1)


def presence_predicts_class(present: np.ndarray, labels: np.ndarray) -> bool:
    """Whether having a modality at all is both strongly and surely tied to the class."""
    from scipy.stats import contingency

    table = contingency.crosstab(present, labels).count
    return bool(
        min(table.shape) > 1
        and contingency.chi2_contingency(table, correction=False).pvalue < _PRESENCE_SIGNIFICANCE
        and contingency.association(table) > _PRESENCE_STRENGTH
    )


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None
