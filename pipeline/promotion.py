"""Whether a candidate model should replace the current one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.prediction import Predictions
from pipeline.scoring import chance_p_value
from pipeline.settings import Retraining

PROMOTED, REJECTED, UNDECIDED = "promoted", "rejected", "undecided"


@dataclass(frozen=True)
class Verdict:
    outcome: str
    reason: str
    metrics: dict[str, Any]


def judge(candidate: Predictions, current: Predictions | None, rules: Retraining) -> Verdict:
    """Both hold the same labelled videos, which neither model has seen."""
    labels = [video.label for video in candidate.videos]
    metrics: dict[str, Any] = {"n_held_out": len(labels)}
    if labels:
        metrics["accuracy"] = _accuracy(candidate, set(labels))
    # With very few videos, or nearly all of one class, even a perfect score could be luck.
    if len(labels) < rules.min_held_out or chance_p_value(labels, labels) > rules.significance:
        too_few = f"{len(labels)} held-out videos of {len(set(labels))} class(es) are too few to judge by"
        if current is None:
            return Verdict(PROMOTED, f"it is the first model, but untested: {too_few}", metrics)
        return Verdict(UNDECIDED, f"{too_few}; label more, or promote it with Rollback --version", metrics)

    metrics["chance_p_value"] = p_value = chance_p_value(labels, candidate.predicted)
    score = f"{metrics['accuracy']:.1%} on {len(labels)} held-out videos"
    if p_value > rules.significance:
        return Verdict(REJECTED, f"{score} does not clearly beat chance (p = {p_value:.2g}); check the labels", metrics)
    if current is None:
        return Verdict(PROMOTED, f"it is the first model, and {score} beats chance", metrics)

    shared = set(candidate.classes) & set(current.classes)
    if not shared & set(labels):
        return Verdict(PROMOTED, f"{score} beats chance, and the current model knows none of their classes", metrics)
    new, old = (_accuracy(predictions, shared) for predictions in (candidate, current))
    metrics |= {"shared_classes": sorted(shared), "shared_accuracy": new, "current_shared_accuracy": old}
    comparison = f"{new:.1%} against the current model's {old:.1%} on the classes that both know"
    if round(old - new, 9) > rules.margin:
        return Verdict(REJECTED, f"{comparison} is worse by more than {100 * rules.margin:g} points", metrics)
    return Verdict(PROMOTED, f"{score} beats chance, with {comparison}", metrics)


def _accuracy(predictions: Predictions, classes: set[str]) -> float:
    """On the videos of `classes`. Naming another class is a mistake, as it would be in use."""
    pairs = zip(predictions.videos, predictions.predicted, strict=True)
    return float(np.mean([video.label == name for video, name in pairs if video.label in classes]))
