"""Figures that say how far predictions can be trusted."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.collection.labels import memberships
from pipeline.formats.predictions import Predictions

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


def score_classes(predictions: Predictions) -> dict[str, Any]:
    """Figures for each class or tag, and over all. One with no videos behind it is None."""
    from sklearn.metrics import average_precision_score, f1_score, precision_recall_fscore_support

    classes, ranks = predictions.classes, np.nan_to_num(predictions.probabilities)
    truth, given = memberships(predictions.clips, classes), memberships(list(predictions), classes)
    precision, recall, f1, tested = precision_recall_fscore_support(truth, given, average=None, zero_division=np.nan)
    figures = {"recall": recall, "precision": precision, "f1": f1}
    if predictions.thresholds is None:
        overall = {"confusion": (truth.T.astype(float) @ given).astype(int).tolist()}
    else:
        figures["average_precision"] = np.array(
            [
                average_precision_score(column, p) if column.any() else np.nan
                for column, p in zip(truth.T, ranks.T, strict=True)
            ]
        )
        overall = {
            "mean_average_precision": _mean(figures["average_precision"]),
            "macro_f1": _mean(f1[tested > 0]),
            "micro_f1": float(f1_score(truth, given, average="micro", zero_division=0)),
        }
    per_class = {
        name: {"n_test": int(tested[c])}
        | {key: None if np.isnan(of[c]) else float(of[c]) for key, of in figures.items()}
        for c, name in enumerate(classes)
    }
    return {"balanced_accuracy": _mean(recall), "classes": list(classes), "per_class": per_class, **overall}


def _mean(figures: np.ndarray) -> Any:
    return float(np.nanmean(figures)) if np.isfinite(figures).any() else None


def paired_lead(differences: np.ndarray, groups: np.ndarray) -> Lead:
    """Student's interval for the mean of per-clip differences, in which each group counts as one observation."""
    from scipy.special import stdtrit

    mean, n_groups = float(differences.mean()), len(np.unique(groups))
    if n_groups < 2:
        return Lead(mean, None)
    variance = np.square(np.bincount(groups, differences - mean)).sum() * n_groups / (n_groups - 1)
    return Lead(mean, float(stdtrit(n_groups - 1, 0.975) * np.sqrt(variance) / len(differences)))


def chance_p_value(right: Sequence[Collection[str]], predicted: Sequence[str]) -> float:
    """How often these predictions, dealt out at random, are as often among the `right` answers for their rows.

    Always naming the largest class gets 1.
    """
    names, guesses = np.unique(predicted, return_inverse=True)
    is_right, rows = np.array([[name in accepted for name in names] for accepted in right]), np.arange(len(right))
    rng, score = np.random.default_rng(0), is_right[rows, guesses].sum()
    as_good = sum(is_right[rows, rng.permutation(guesses)].sum() >= score for _ in range(_PERMUTATIONS))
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
