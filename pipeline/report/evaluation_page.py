"""`Evaluate`'s report.html."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from pipeline import demo
from pipeline.collection.video import Video
from pipeline.counts import Counts
from pipeline.evaluation import BASELINES, Assessment, cautions
from pipeline.report.answers import answers_of
from pipeline.report.calibration import Calibration, calibration_of
from pipeline.report.charts import Axis, Series, line_chart, round_ticks
from pipeline.report.mistakes import confident_mistakes, confusion_of
from pipeline.report.page import write_page
from pipeline.report.pictures import Pictures, Thumbnails
from pipeline.report.topics import class_topics
from pipeline.stages.fit import Fit

_MOST_CLASSES_WITH_TOPICS = 40
_GREY = 9


def write_evaluation_page(
    path: Path,
    *,
    title: str,
    metrics: dict[str, Any],
    assessment: Assessment,
    videos: Sequence[Video],
    fit: Fit,
    thumbnails: Thumbnails,
) -> None:
    """`metrics` is all of metrics.json, `videos` are the rows of the assessment's counts, and `fit` is the first."""
    answers = answers_of(assessment.predictions)
    calibration = calibration_of(answers)
    row_of = {video.digest: row for row, video in enumerate(videos)}
    train_counts = assessment.counts.rows([row_of[video.digest] for video in fit.train])
    per_class = metrics["per_class"]
    largest_classes = sorted(fit.model.classes, key=lambda name: -per_class[name]["n_test"])[:_MOST_CLASSES_WITH_TOPICS]
    write_page(
        path,
        "evaluation.html",
        title=title,
        metrics=metrics,
        cautions=[demo.NOTICE] * metrics["synthetic"] + cautions(metrics),
        baselines={name: metrics["baselines"][key] for key, (name, _) in BASELINES.items()},
        confusion=confusion_of(metrics),
        weakest_first=sorted(per_class.items(), key=lambda item: (item[1]["f1"] is None, item[1]["f1"])),
        mistakes=confident_mistakes(answers),
        calibration=calibration,
        calibration_chart=calibration and _calibration_chart(calibration),
        lacking={name: _lacking(videos, assessment.counts.modality(name)) for name in assessment.counts.widths},
        class_topics=class_topics(fit.model, fit.train, train_counts, sorted(largest_classes)),
        model=fit.model.classifier,
        bound_chart=_bound_chart(fit.model.classifier.bound_history_),
        settings=_flattened(metrics["settings"]),
        pictures=Pictures(thumbnails),
    )


def _lacking(videos: Sequence[Video], counts: Counts) -> dict[str, Any]:
    lacking = list(compress(videos, ~counts.has_evidence()))
    return {"videos": lacking, "by_label": Counter(video.label for video in lacking).most_common()}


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
