"""Scoring fitted models on their test clips, beside the baselines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.analysis.scores import accuracy_interval, presence_predicts_class, score_classes
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.splitting import Split, group_numbers
from pipeline.encoders.blocks import Blocks
from pipeline.execution.process import one_thread
from pipeline.formats.model import Model
from pipeline.formats.predictions import NO_EVIDENCE, Predictions, joined
from pipeline.settings import title_of
from pipeline.stages.baselines import Fitted
from pipeline.stages.fit import Rows, read_fitted
from pipeline.storage.archive import read_arrays

BASELINES = {"hellinger_svm": "Hellinger SVM", "chi2_svm": "chi-squared SVM"}


@dataclass(frozen=True)
class Assessment:
    metrics: dict[str, Any]
    predictions: Predictions  # of the test clips of all folds
    split: Split  # the first, with its model and its blocks of every clip
    model: Model
    blocks: Blocks


def assess(
    splits: Sequence[Split], rows: Sequence[Rows], fitted: Sequence[Fitted], min_familiarity: float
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
    metrics = {
        "accuracy": float(correct.mean()),
        "accuracy_interval": accuracy_interval(correct, group_numbers(predictions.clips)),
        "n_train": sum(bool(clip.label) for clip in splits[0].train),
        "n_unlabelled": sum(not clip.label for clip in splits[0].train),
        "n_test": len(labels),
        "n_no_evidence": predicted.count(""),
        "n_declined": int(
            np.sum(np.array(replace(predictions, min_familiarity=min_familiarity).predicted) != predicted)
        ),
        "folds": len(splits),
        "baselines": {name: float(np.mean(hits[name])) for name in BASELINES},
        **score_classes(labels, predicted, classes),
        "modalities": {
            name: _block_figures(
                first_blocks.block(name), class_numbers(clips, classes), hits["svm", name], hits["rtm", name]
            )
            for name in first_blocks.widths
        },
    }
    return Assessment(metrics, predictions, splits[0], first_model, first_blocks)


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
    if metrics["n_declined"]:
        lines.append(f"Predict would have declined {metrics['n_declined']} of them, as unlike every class.")
    return lines + cautions(metrics)


def cautions(metrics: dict[str, Any]) -> list[str]:
    lines = []
    if metrics["n_no_evidence"]:
        lines.append(
            f"{metrics['n_no_evidence']} test video(s) had {NO_EVIDENCE}, and count as wrong for every method."
        )
    return lines + [
        f"Caution: whether a video has {title_of(name)} predicts its class ({figures['n_lacking']} videos lack it), "
        "so the accuracy may not carry over to other videos."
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
