"""Scoring models on their test clips, beside the baselines if they were fitted in this run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from pipeline.analysis.doubts import CLEAR_DOUBT, Doubt
from pipeline.analysis.folds import BASELINES, Fold, FoldResults
from pipeline.analysis.scores import accuracy_interval, presence_predicts_class, score_classes
from pipeline.collection.clips import ClipSet, distinct
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.long_ranges import undivided
from pipeline.collection.near_copies import Copy, list_copies
from pipeline.collection.sites import group_column_of
from pipeline.collection.splitting import (
    group_numbers,
    leaked_classes,
    recordings_by_class,
    shared_sites,
    site_cautions,
)
from pipeline.collection.times import clock
from pipeline.errors import name_some
from pipeline.formats.predictions import NO_EVIDENCE, Predictions
from pipeline.settings import PredictionSettings, title_of

_VERY_UNEQUAL = 0.2  # by which the commonest class exceeds an equal share
_MOST_CLASSES_PRINTED = 12
_SAMPLED = (
    "To bound their time, the SVMs were trained on {baselines_n_train:,} of {n_train:,} labelled videos, and tested on "
    "{baselines_n_test:,} of {n_test:,}. On more, they may do better."
)


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    predictions: Predictions  # of the test clips of all folds
    first: FoldResults
    copies: list[Copy]
    doubts: list[Doubt]


def assess(clip_set: ClipSet, folds: Sequence[Fold], rules: PredictionSettings) -> Assessment:
    answer = partial(FoldResults, with_baselines=all(fold.baselines.exists() for fold in folds))
    first = answer(folds[0])
    split, clips, classes = first.split, first.split.clips, classes_of(first.split.clips)
    hits, tested, svms = defaultdict[Any, list[bool]](list), [], []
    for fold in chain([first], map(answer, folds[1:])):
        tested.append(fold.predictions)
        svms.append(fold.baselines)
        for method, correct in fold.hits():
            hits[method] += correct
    predictions = Predictions.joined(tested, classes)
    doubts = first.doubts()
    copies, figures = list_copies(clips, clip_set.links), figures_of(predictions, rules)
    for name, count in recordings_by_class(clips).items():
        figures["per_class"].get(name, {})["n_recordings"] = count
    metrics = {
        **figures,
        "grouped_by": group_column_of(clips) or None,
        "shared_sites": shared_sites([fold.split for fold in folds]),
        "n_train": sum(bool(clip.label) for clip in split.train),
        "n_unlabelled": sum(not clip.label for clip in split.train),
        "n_copies": len(copies),
        "n_left_out": sum(not clip.split for clip in distinct(undivided(clips)) if clip.label or not clip.stretch),
        "n_doubtful": sum(doubt.doubt > CLEAR_DOUBT for doubt in doubts),
        "leaked_classes": leaked_classes(split),
        "too_alike": clip_set.too_alike,
        "one_video": any(clip.stretch for clip in clips),
        "folds": len(folds),
        "baselines": {name: _share(hits[name]) for name in BASELINES},
        "baselines_n_train": int(svms[0].get("n_train", 0)),
        "baselines_n_test": sum(len(svm.get("asked", ())) for svm in svms),
        "modalities": {
            name: _block_figures(present, class_numbers(clips, classes), hits["svm", name], hits["rtm", name])
            for name, present in zip(first.blocks, first.present.T, strict=True)
        },
    }
    return Assessment(metrics, predictions, first, copies, doubts)


def figures_of(predictions: Predictions, rules: PredictionSettings) -> dict[str, Any]:
    """Those that need nothing but the predictions of labelled clips."""
    by_class, cautious = score_classes(predictions), replace(predictions, min_familiarity=rules.min_familiarity)
    scored = [(clip, name) for clip, name in zip(predictions.clips, predictions.likeliest, strict=True) if clip.classes]
    correct = np.array([name in clip.classes for clip, name in scored])
    commonest = max(figures["n_test"] for figures in by_class["per_class"].values()) / len(scored)
    headline = "balanced_accuracy" if round(commonest - balanced_chance(by_class), 9) >= _VERY_UNEQUAL else "accuracy"
    return {
        "headline": "mean_average_precision" if "micro_f1" in by_class else headline,
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, group_numbers([clip for clip, _ in scored])),
        "commonest_class_accuracy": commonest,
        "n_test": len(predictions),
        "n_no_evidence": predictions.likeliest.count(""),
        "n_declined": sum(one != other for one, other in zip(cautious.predicted, predictions.predicted, strict=True)),
        **by_class,
    }


def describe(metrics: dict[str, Any]) -> list[str]:
    how = (
        f"{metrics['folds']}-fold cross-validation"
        if metrics["folds"] > 1
        else f"{metrics['n_train']} labelled for training"
    )
    return _summary(metrics, how) + cautions(metrics)


def describe_scoring(metrics: dict[str, Any]) -> list[str]:
    """Of a model that was given."""
    return _summary(metrics, f"by {metrics['model']}") + scoring_cautions(metrics)


def _summary(metrics: dict[str, Any], how: str) -> list[str]:
    low, high = metrics["accuracy_interval"]
    tested = f"{metrics['n_test']} test {'clips' if 'events' in metrics else 'videos'} of {len(metrics['classes'])}"
    lines = [f"Accuracy on {tested} classes ({how}):"]
    if "micro_f1" in metrics:
        lines = [
            f"On {tested} tags ({how}), the mean average precision is {metrics['mean_average_precision']:.1%} "
            f"and F1 is {metrics['micro_f1']:.1%}.",
            "How often the likeliest tag is one of the video's:",
        ]
    elif metrics["headline"] == "balanced_accuracy":
        lines = [
            f"Balanced accuracy on {tested} classes ({how}): {metrics['balanced_accuracy']:.1%}, "
            f"where the commonest class alone gets {balanced_chance(metrics):.1%}.",
            f"Plain accuracy, of which that class alone gets {metrics['commonest_class_accuracy']:.1%}:",
        ]
    lines += [
        f"  {'RTM':16}{metrics['accuracy']:7.1%}  (95% interval {low:.1%} to {high:.1%})",
        *(f"  {title:16}{accuracy:7.1%}" for title, accuracy in baselines_of(metrics).items()),
    ]
    notes = {
        "n_declined": "Predict would have declined {} of them, as unlike every class.",
        "n_copies": "{} video(s) repeat another or come from the same take; copies.csv names them.",
    }
    lines += [text.format(metrics[key]) for key, text in notes.items() if metrics.get(key)]
    if events := metrics.get("events"):
        lines += [describe_events(events), *_events_by_class(events["per_class"])]
    return lines


def describe_events(events: dict[str, Any]) -> str:
    return f"In {clock(round(3600 * events['hours']))} of labelled test time, Predict finds {_found(events)}."


def _events_by_class(classes: dict[str, Any]) -> list[str]:
    if len(classes) > _MOST_CLASSES_PRINTED:
        return ["  The report gives them by class."]
    return [f"  {name}: {_found(figures)}" for name, figures in classes.items() if len(classes) > 1]


def _found(figures: dict[str, Any]) -> str:
    recall = "" if figures["recall"] is None else f" ({figures['recall']:.0%})"
    precision = "" if figures["precision"] is None else f"a precision of {figures['precision']:.0%} and "
    return (
        f"{figures['n_found']} of {figures['n_events']} events{recall}, with {precision}"
        f"{figures['n_false']} false alarm(s), or {figures['false_per_hour']:,.1f} an hour"
    )


def balanced_chance(metrics: dict[str, Any]) -> float:
    """The balanced accuracy of always giving one answer."""
    return 1 / sum(figures["n_test"] > 0 for figures in metrics["per_class"].values())


def baselines_of(metrics: dict[str, Any]) -> dict[str, float]:
    """By title, the accuracy of those that did not fail."""
    baselines = metrics.get("baselines", {})
    return {BASELINES[name]: accuracy for name, accuracy in baselines.items() if accuracy is not None}


def cautions(metrics: dict[str, Any]) -> list[str]:
    is_sampled = any(0 < metrics[f"baselines_{size}"] < metrics[size] for size in ("n_train", "n_test"))
    untested = [name for name in _untested(metrics) if metrics["per_class"][name]["n_recordings"] == 1]
    cases = {
        "The manifest gives no group, so its column {0} is used: videos of one {0} stay on one side of the "
        "split.": metrics["grouped_by"],
        "Caution: nearly every class seems to come from one recording, so the test videos are near-copies of the "
        "training videos. This accuracy says nothing about other recordings.": metrics["too_alike"],
        "Caution: {} could only be trained on near-copies of test videos, so the accuracy is too high.": name_some(
            metrics["leaked_classes"]
        ),
        "Not tested, as all their videos come from one recording: {}.": name_some(untested),
        "{} training video(s) were left out, as near-copies of test videos.": metrics["n_left_out"]
        * (not metrics["one_video"]),
        "Caution: all labels are on one video. It is split in time, with a gap around each test range, "
        "but other recordings may be harder.": metrics["one_video"],
        f"{{}} test video(s) had {NO_EVIDENCE}, and count as wrong for every method.": metrics["n_no_evidence"],
        _SAMPLED.format_map(metrics): is_sampled,
    }
    return [
        *(text.format(value) for text, value in cases.items() if value),
        *(f"Caution: {text}." for text in site_cautions(metrics["shared_sites"])),
        *(
            f"Caution: whether a video has {title_of(name)} predicts its class ({figures['n_lacking']} videos lack "
            "it), so the SVMs' accuracy may not carry over to other videos."
            for name, figures in metrics["modalities"].items()
            # A modality's further blocks are lacking where its first one is, and before a fixed camera it is evidence.
            if figures["presence_predicts_class"] and name.rpartition(".")[0] not in metrics["modalities"]
            if "activity" not in metrics["modalities"]
        ),
    ]


def scoring_cautions(metrics: dict[str, Any]) -> list[str]:
    unknown = name_some([f"{name} ({count})" for name, count in metrics["unknown_labels"].items()])
    cases = {
        "Only the rows that the collection marks test were scored.": metrics["test_split"],
        "Every labelled video was scored, as none is marked test. If the model was trained on any of them, "
        "the accuracy is too high.": not metrics["test_split"],
        "Caution: the model does not know the tags {}, so they were ignored."
        if "micro_f1" in metrics
        else "Caution: the model does not know the labels {}, so the accuracy leaves them out.": unknown,
        "Not tested, as no video has them: {}.": name_some(_untested(metrics)),
        f"{{}} test video(s) had {NO_EVIDENCE}, and count as wrong.": metrics["n_no_evidence"],
    }
    return [text.format(value) for text, value in cases.items() if value]


def _untested(metrics: dict[str, Any]) -> list[str]:
    return [name for name, figures in metrics["per_class"].items() if not figures["n_test"]]


def _share(hits: list[bool]) -> float | None:
    return float(np.mean(hits)) if hits else None


def _block_figures(present: np.ndarray, labels: np.ndarray, svm_hits: list[bool], hits: list[bool]) -> dict[str, Any]:
    labelled = labels != UNLABELLED
    return {
        "accuracy": _share(svm_hits),
        "rtm_accuracy": _share(hits),
        "n_test": len(hits),
        "n_lacking": int(np.sum(~present)),
        "presence_predicts_class": presence_predicts_class(present[labelled], labels[labelled]),
    }
