"""Figures that say how far predictions can be trusted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_Z = 1.959964  # for 95%
_PERMUTATIONS = 4999
_PRESENCE_SIGNIFICANCE = 0.01
_PRESENCE_STRENGTH = 0.4  # Cramér's V


class Lead(NamedTuple):
    """A difference in accuracy, and half the width of its 95% interval if there is one."""

    mean: float
    margin: float | None

    @property
    def is_clear(self) -> bool:
        return self.margin is not None and abs(self.mean) > self.margin

    def __str__(self) -> str:
        return f"{100 * self.mean:+z.1f}" + ("" if self.margin is None else f" ± {100 * self.margin:.1f}")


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
    from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

    precision, recall, f1, tested = precision_recall_fscore_support(
        labels, predicted, labels=classes, zero_division=np.nan
    )
    figures = {"recall": recall, "precision": precision, "f1": f1}
    per_class = {
        name: {"n_test": int(tested[c])}
        | {key: None if np.isnan(of[c]) else float(of[c]) for key, of in figures.items()}
        for c, name in enumerate(classes)
    }
    return {
        "balanced_accuracy": float(np.nanmean(recall)),
        "classes": list(classes),
        "per_class": per_class,
        "confusion": confusion_matrix(labels, predicted, labels=classes).tolist(),
    }


def paired_lead(differences: np.ndarray, groups: np.ndarray) -> Lead:
    """Student's interval for the mean of per-clip differences, in which each group counts as one observation."""
    from scipy.special import stdtrit

    mean, n_groups = float(differences.mean()), len(np.unique(groups))
    if n_groups < 2:
        return Lead(mean, None)
    variance = np.square(np.bincount(groups, differences - mean)).sum() * n_groups / (n_groups - 1)
    return Lead(mean, float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance) / len(differences)))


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
