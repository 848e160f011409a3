"""`Evaluate`'s report.html."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from pipeline.analysis.advice import next_steps
from pipeline.analysis.evaluation import (
    Assessment,
    balanced_chance,
    baselines_of,
    cautions,
    describe_events,
    scoring_cautions,
)
from pipeline.analysis.mistakes import Calibration, calibration_of, confident_mistakes, confusion_of
from pipeline.collection.clips import Clip
from pipeline.formats.predictions import Predictions
from pipeline.pages.charts import Axis, Series, line_chart, round_ticks
from pipeline.pages.page import Pictures, write_page
from pipeline.pages.topics import class_topics

_MOST_CLASSES_WITH_TOPICS = 40
_MOST_DOUBTS = 12
_GREY = 9
_SCORING_SECTIONS = "result", "classes", "mistakes", "calibration", "run"
_SECTIONS = "next", "result", "classes", "mistakes", "doubts", "copies", "calibration", "modalities", "topics", "run"


def write_evaluation_page(
    path: Path, title: str, assessment: Assessment, notices: list[str], pictures: Pictures
) -> None:
    metrics, first = assessment.metrics, assessment.first
    model, clips, train = first.model, first.split.clips, first.split.train
    by_size = sorted(model.classes, key=lambda name: -metrics["per_class"][name]["n_test"])
    write_page(
        path,
        "evaluation.html",
        **_about_predictions(title, metrics, assessment.predictions, pictures),
        sections=_with_events(_SECTIONS, metrics),
        cautions=notices + cautions(metrics),
        next_steps=next_steps(metrics),
        doubts=[doubt for doubt in assessment.doubts[:_MOST_DOUBTS] if doubt.doubt > 0.5],
        copies=assessment.copies,
        lacking={name: _lacking(clips, present) for name, present in zip(first.blocks, first.present.T, strict=True)},
        class_topics=class_topics(model, train, first.topics(train), sorted(by_size[:_MOST_CLASSES_WITH_TOPICS])),
        model=model.classifier,
        bound_chart=_bound_chart(model.classifier.bound_history_),
    )


def write_scoring_page(
    path: Path, title: str, metrics: dict[str, Any], predictions: Predictions, notices: list[str], pictures: Pictures
) -> None:
    """Of a model that was given, and so without the sections on its training."""
    write_page(
        path,
        "evaluation.html",
        **_about_predictions(title, metrics, predictions, pictures),
        sections=_with_events(_SCORING_SECTIONS, metrics),
        cautions=notices + scoring_cautions(metrics),
        model_name=Path(metrics["model"]).name,
    )


def _with_events(sections: Sequence[str], metrics: dict[str, Any]) -> list[str]:
    after = sections.index("result") + 1
    return [*sections[:after], *["events"] * bool(metrics.get("events")), *sections[after:]]


def _about_predictions(
    title: str, metrics: dict[str, Any], predictions: Predictions, pictures: Pictures
) -> dict[str, Any]:
    calibration = calibration_of(predictions)
    return {
        "title": title,
        "metrics": metrics,
        "balanced_chance": balanced_chance(metrics),
        "baselines": baselines_of(metrics),
        "events_found": metrics.get("events") and describe_events(metrics["events"]),
        "unit": "clip" if "events" in metrics else "video",
        "confusion": confusion_of(metrics) if "confusion" in metrics else None,
        "weakest_first": sorted(metrics["per_class"].items(), key=lambda item: (item[1]["f1"] is None, item[1]["f1"])),
        "mistakes": confident_mistakes(predictions),
        "calibration": calibration,
        "calibration_chart": calibration and _calibration_chart(calibration),
        "settings": _flattened(metrics["settings"]),
        "pictures": pictures,
    }


def _lacking(clips: Sequence[Clip], present: np.ndarray) -> dict[str, Any]:
    lacking = list(compress(clips, ~present))
    return {"videos": lacking, "by_label": Counter(clip.label for clip in lacking).most_common()}


def _calibration_chart(calibration: Calibration) -> Markup:
    return line_chart(
        [
            Series("Test videos, in equal groups", calibration.confidences, calibration.accuracies),
            Series("Perfect calibration", (0, 1), (0, 1), dashed=True, colour=_GREY),
        ],
        x=Axis("Confidence", round_ticks(0, 1), "{:.0%}"),
        y=Axis("Accuracy", round_ticks(0, 1), "{:.0%}"),
    )


def _bound_chart(history: np.ndarray) -> Markup:
    updates = range(1, len(history) + 1)
    whole_ticks = [tick for tick in round_ticks(1, len(history)) if float(tick).is_integer()]
    return line_chart([Series("Bound", updates, history.tolist())], x=Axis("Update", whole_ticks), y=Axis("Bound"))


def _flattened(settings: dict[str, Any]) -> dict[str, str]:
    """Each table of the settings on one line."""

    def spell(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} = {spell(inner)}" for name, inner in value.items())
        return "default" if value is None else json.dumps(value, ensure_ascii=False)

    return {name: spell(value) for name, value in settings.items()}
