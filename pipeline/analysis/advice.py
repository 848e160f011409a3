"""What to do next, in plain words, from the figures of an evaluation."""

from statistics import median
from typing import Any

from pipeline.errors import name_some

_FEW_RECORDINGS = 5
_WEAK_F1 = 0.75
_GOOD_ACCURACY = 0.95


def next_steps(metrics: dict[str, Any]) -> list[str]:
    return list(filter(None, (_on_classes(metrics), _on_doubts(metrics), _on_pretrained(metrics))))


def _has_few_labels(metrics: dict[str, Any]) -> bool:
    """The doubts are then mostly noise."""
    return median(figures["n_recordings"] for figures in metrics["per_class"].values()) < _FEW_RECORDINGS


def _on_classes(metrics: dict[str, Any]) -> str:
    classes = metrics["per_class"]
    few = [name for name in classes if classes[name]["n_recordings"] < _FEW_RECORDINGS]
    weak = [name for name in classes if classes[name]["n_test"] and (classes[name]["f1"] or 0) < _WEAK_F1]
    weak.sort(key=lambda name: classes[name]["f1"] or 0)
    reasons = {f"which come from fewer than {_FEW_RECORDINGS} recordings": few, "which are confused most": weak}
    wanted = [f"{name_some(names)}, {reason}" for reason, names in reasons.items() if names]
    return f"Label more videos of {'; and of '.join(wanted)}." if wanted else "No class stands out as needing labels."


def _on_doubts(metrics: dict[str, Any]) -> str:
    count = 0 if _has_few_labels(metrics) else metrics["n_doubtful"]
    return f"Check the top of doubts.csv: the other videos speak clearly against {count} of the labels." * bool(count)


def _on_pretrained(metrics: dict[str, Any]) -> str:
    blocks = metrics["modalities"]
    if blocks.get("sift", {}).get("accuracy") is None or blocks.keys() & {"pretrained", "xclip"}:
        return ""
    if metrics[metrics["headline"]] >= _GOOD_ACCURACY:
        return "The pretrained preset has little left to add."
    return "Try --config pretrained. It is likely to help wherever classes differ in look, action or sound."
