"""Scoring fitted models on their test clips, beside the baselines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.analysis.labels import Doubt, review_labels
from pipeline.analysis.scores import accuracy_interval, presence_predicts_class, score_classes
from pipeline.collection.clips import ClipSet, distinct
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.near_copies import Copy, list_copies
from pipeline.collection.splitting import Split, group_numbers, leaked_classes, recordings_by_class
from pipeline.encoders.blocks import Blocks
from pipeline.errors import name_some
from pipeline.execution.process import one_thread
from pipeline.formats.model import Model
from pipeline.formats.predictions import NO_EVIDENCE, Predictions, joined
from pipeline.settings import Prediction, title_of
from pipeline.stages.baselines import Fitted
from pipeline.stages.fit import Rows, read_fitted
from pipeline.storage.archive import read_arrays

BASELINES = {"hellinger_svm": "Hellinger SVM", "chi2_svm": "chi-squared SVM"}
_CLEAR_DOUBT = 0.75


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    predictions: Predictions  # of the test clips of all folds
    split: Split  # the first, with its model and its blocks of every clip
    model: Model
    blocks: Blocks
    copies: list[Copy]
    doubts: list[Doubt]


def assess(
    clip_set: ClipSet, splits: Sequence[Split], rows: Sequence[Rows], fitted: Sequence[Fitted], rules: Prediction
) -> Assessment:
    clips, classes = splits[0].clips, classes_of(splits[0].clips)
    row_of = {clip.key: row for row, clip in enumerate(clips)}
    hits: dict[str | tuple[str, str], list[bool]] = defaultdict(list)
    tested = []
    for split, own_rows, files in zip(splits, rows, fitted, strict=True):
        blocks, model, answers = own_rows.read(clips), read_fitted(files.model), read_arrays(files.baselines)
        if split is splits[0]:
            first_model, first_blocks = model, blocks
        train, test = (
            blocks.rows([row_of[clip.key] for clip in side])
            for side in ([clip for clip in split.train if clip.label], split.test)
        )
        tested.append(model.classify(split.test, test))
        truth = np.array([clip.label for clip in split.test])
        for name in BASELINES:
            hits[name] += (answers[name] == truth).tolist()
        right_alone = _answers_by_block(model, train, test) == class_numbers(split.test, model.classes)[:, None]
        for index, name in enumerate(blocks.widths):
            present = test.block(name).has_evidence()
            hits["rtm", name] += right_alone[present, index].tolist()
            hits["svm", name] += (answers["alone"][index] == truth)[present].tolist()

    predictions = joined(tested, classes)
    labels, predicted = [clip.label for clip in predictions.clips], predictions.predicted
    correct = np.array(labels) == np.array(predicted)
    cautious = replace(predictions, min_familiarity=rules.min_familiarity)
    labelled = [clip for clip in distinct(clips) if clip.label]
    topics = first_model.topics(first_blocks.rows([row_of[clip.key] for clip in labelled]))
    with one_thread():
        review = review_labels(labelled, topics, first_model.classifier.modality_weights_)
    copies, by_class = list_copies(clips, clip_set.links), score_classes(labels, predicted, classes)
    for name, count in recordings_by_class(clips).items():
        by_class["per_class"][name]["n_recordings"] = count
    metrics = {
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, group_numbers(predictions.clips)),
        "n_train": sum(bool(clip.label) for clip in splits[0].train),
        "n_unlabelled": sum(not clip.label for clip in splits[0].train),
        "n_test": len(labels),
        "n_no_evidence": predicted.count(""),
        "n_declined": sum(one != other for one, other in zip(cautious.predicted, predicted, strict=True)),
        "n_copies": len(copies),
        "n_left_out": sum(not clip.split for clip in distinct(clips)),
        "n_doubtful": sum(doubt.doubt > _CLEAR_DOUBT for doubt in review.doubts),
        "leaked_classes": leaked_classes(splits[0]),
        "too_alike": clip_set.too_alike,
        "folds": len(splits),
        "baselines": {name: float(np.mean(hits[name])) for name in BASELINES},
        **by_class,
        "learning_curve": [{"labels": size, "accuracy": accuracy} for size, accuracy in review.curve],
        "modalities": {
            name: _block_figures(
                first_blocks.block(name), class_numbers(clips, classes), hits["svm", name], hits["rtm", name]
            )
            for name in first_blocks.widths
        },
    }
    return Assessment(metrics, predictions, splits[0], first_model, first_blocks, copies, review.doubts)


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
        *(f"  {title:16}{metrics['baselines'][name]:7.1%}" for name, title in BASELINES.items()),
    ]
    notes = {
        "n_declined": "Predict would have declined {} of them, as unlike every class.",
        "n_copies": "{} video(s) repeat another or come from the same take; copies.csv names them.",
    }
    return lines + [text.format(metrics[key]) for key, text in notes.items() if metrics[key]] + cautions(metrics)


def cautions(metrics: dict[str, Any]) -> list[str]:
    untested = [name for name, own in metrics["per_class"].items() if own["n_recordings"] == 1 and not own["n_test"]]
    cases = {
        "Caution: nearly every class seems to come from one recording, so the test videos are near-copies of the "
        "training videos. This accuracy says nothing about other recordings.": metrics["too_alike"],
        "Caution: {} could only be trained on near-copies of test videos, so the accuracy is too high.": name_some(
            metrics["leaked_classes"]
        ),
        "Not tested, as all their videos come from one recording: {}.": name_some(untested),
        "{} training video(s) were left out, as near-copies of test videos.": metrics["n_left_out"],
        f"{{}} test video(s) had {NO_EVIDENCE}, and count as wrong for every method.": metrics["n_no_evidence"],
    }
    return [text.format(value) for text, value in cases.items() if value] + [
        f"Caution: whether a video has {title_of(name)} predicts its class ({figures['n_lacking']} videos lack it), "
        "so the SVMs' accuracy may not carry over to other videos."
        for name, figures in metrics["modalities"].items()
        # A modality's further blocks are lacking where its first one is.
        if figures["presence_predicts_class"] and name.rpartition(".")[0] not in metrics["modalities"]
    ]


def _answers_by_block(model: Model, train: Blocks, test: Blocks) -> np.ndarray:
    """(test clips, blocks): the class for which that block's part of the scores is highest.

    The parts carry offsets that cancel only in their sum, so each is taken from its mean in training.
    """
    with one_thread():
        train_scores, test_scores = (model.classifier.modality_scores(side.matrix) for side in (train, test))
    offsets = train_scores.sum(axis=0) / np.maximum(train_scores.any(axis=2).sum(axis=0), 1)[:, None]
    return (test_scores - offsets).argmax(axis=2)


def _block_figures(block: Blocks, labels: np.ndarray, svm_hits: list[bool], rtm_hits: list[bool]) -> dict[str, Any]:
    present, labelled = block.has_evidence(), labels != UNLABELLED
    return {
        "accuracy": float(np.mean(svm_hits)) if svm_hits else None,
        "rtm_accuracy": float(np.mean(rtm_hits)) if rtm_hits else None,
        "n_test": len(svm_hits),
        "n_lacking": int(np.sum(~present)),
        "presence_predicts_class": presence_predicts_class(present[labelled], labels[labelled]),
    }
