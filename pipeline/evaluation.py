"""Scoring fitted models on their test videos, beside the baselines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split
from pipeline.collection.video import Video
from pipeline.counts import Counts
from pipeline.prediction import NO_EVIDENCE, Predictions, probabilities_of
from pipeline.scoring import accuracy_interval, presence_predicts_class, score_classes
from pipeline.stages.fit import UNLABELLED, Fit, class_numbers, group_numbers
from rtm.baselines import Chi2SVM, HellingerSVM

BASELINES = {"hellinger_svm": ("Hellinger SVM", HellingerSVM), "chi2_svm": ("chi-squared SVM", Chi2SVM)}


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    predictions: Predictions  # of the test videos of all folds
    counts: Counts  # of all videos, by the first fold's codebooks


def assess(splits: Sequence[Split], fits: Sequence[Fit]) -> Assessment:
    everything = splits[0].videos
    classes = classes_of(everything)
    row_of = {video.digest: row for row, video in enumerate(everything)}
    first_counts = fits[0].counter.read(everything)
    probabilities = []
    hits: dict[str | tuple[str, str], list[bool]] = defaultdict(list)
    for split, fit in zip(splits, fits, strict=True):
        counts = first_counts if fit is fits[0] else fit.counter.read(everything)
        sides = [video for video in split.train if video.label], split.test
        train, test = ((counts.rows([row_of[v.digest] for v in side]), class_numbers(side, classes)) for side in sides)
        probabilities.append(_widen(probabilities_of(fit.model, test[0]), fit.model.classes, classes))
        for name, (_, baseline) in BASELINES.items():
            hits[name] += _hits(baseline, *train, *test).tolist()
        right_alone = _right_by_modality(fit, train[0], test[0], split.test)
        for index, name in enumerate(counts.widths):
            own = test[0].modality(name)
            hits["rtm", name] += right_alone[own.has_evidence(), index].tolist()
            hits["modality", name] += _hits(Chi2SVM, train[0].modality(name), train[1], own, test[1])[
                own.has_evidence()
            ].tolist()

    predictions = Predictions([video for split in splits for video in split.test], classes, np.vstack(probabilities))
    labels, predicted = [video.label for video in predictions.videos], predictions.predicted
    correct = np.array(labels) == np.array(predicted)
    metrics = {
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, group_numbers(predictions.videos)),
        "n_train": sum(bool(video.label) for video in splits[0].train),
        "n_unlabelled": sum(not video.label for video in splits[0].train),
        "n_test": len(labels),
        "n_no_evidence": predicted.count(""),
        "folds": len(splits),
        "baselines": {name: float(np.mean(hits[name])) for name in BASELINES},
        **score_classes(labels, predicted, classes),
        "modalities": {
            name: _modality_figures(
                first_counts.modality(name),
                class_numbers(everything, classes),
                hits["modality", name],
                hits["rtm", name],
            )
            for name in first_counts.widths
        },
    }
    return Assessment(metrics, predictions, first_counts)


def describe(metrics: dict[str, Any]) -> list[str]:
    low, high = metrics["accuracy_interval"]
    how = (
        f"{metrics['folds']}-fold cross-validation"
        if metrics["folds"] > 1
        else f"{metrics['n_train']} labelled for training"
    )
    lines = [
        f"Accuracy on {metrics['n_test']} test videos of {len(metrics['classes'])} classes ({how}):",
        f"  {'RTM':16}{metrics['accuracy']:7.1%}  (95% interval {low:.1%} to {high:.1%})",
        *(f"  {title:16}{metrics['baselines'][name]:7.1%}" for name, (title, _) in BASELINES.items()),
    ]
    return lines + cautions(metrics)


def cautions(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if metrics["n_no_evidence"]:
        lines.append(
            f"{metrics['n_no_evidence']} test video(s) had {NO_EVIDENCE}, and count as wrong for every method."
        )
    return lines + [
        f"Caution: the mere presence of {name} predicts the class ({figures['n_lacking']} videos lack it), "
        "so the accuracy may not carry over to other videos."
        for name, figures in metrics["modalities"].items()
        if figures["presence_predicts_class"]
    ]


def _hits(baseline: Any, train: Counts, train_labels: np.ndarray, test: Counts, test_labels: np.ndarray) -> np.ndarray:
    """Which test videos the baseline gets right. As for RTM, one without evidence is a miss."""
    usable = np.flatnonzero(train.has_evidence())
    if len(set(train_labels[usable])) < 2:
        return test.has_evidence() & np.isin(test_labels, train_labels[usable])
    with threadpool_limits(1):
        fitted = baseline(modality_sizes=train.sizes).fit(train.rows(usable).matrix, train_labels[usable])
        return test.has_evidence() & (fitted.predict(test.matrix) == test_labels)


def _right_by_modality(fit: Fit, train: Counts, test: Counts, videos: Sequence[Video]) -> np.ndarray:
    """(test videos, modalities): whether that modality's part of the scores is highest for the true class.

    The parts carry offsets that cancel only in their sum, so each is taken from its mean in training.
    """
    with threadpool_limits(1):
        train_scores, test_scores = (fit.model.classifier.modality_scores(side.matrix) for side in (train, test))
    offsets = train_scores.sum(axis=0) / np.maximum(train_scores.any(axis=2).sum(axis=0), 1)[:, None]
    return (test_scores - offsets).argmax(axis=2) == class_numbers(videos, fit.model.classes)[:, None]


def _widen(probabilities: np.ndarray, known: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """A fold's model may lack a rare class."""
    widened = np.zeros((len(probabilities), len(classes))) * probabilities[:, :1]  # keeps rows of NaN
    widened[:, [classes.index(name) for name in known]] = probabilities
    return widened


def _modality_figures(counts: Counts, labels: np.ndarray, hits: list[bool], rtm_hits: list[bool]) -> dict[str, Any]:
    present, labelled = counts.has_evidence(), labels != UNLABELLED
    return {
        "accuracy": float(np.mean(hits)) if hits else None,
        "rtm_accuracy": float(np.mean(rtm_hits)) if rtm_hits else None,
        "n_test": len(hits),
        "n_lacking": int(np.sum(~present)),
        "presence_predicts_class": presence_predicts_class(present[labelled], labels[labelled]),
    }
