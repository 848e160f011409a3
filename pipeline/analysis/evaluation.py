"""Scoring fitted models on their test clips, beside the baselines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from pipeline.analysis.labels import Doubt, review_labels
from pipeline.analysis.scores import accuracy_interval, presence_predicts_class, score_classes
from pipeline.collection.clips import Clip, ClipSet, distinct
from pipeline.collection.labels import UNLABELLED, class_numbers, classes_of
from pipeline.collection.near_copies import Copy, list_copies
from pipeline.collection.splitting import Split, group_numbers, leaked_classes, recordings_by_class
from pipeline.encoders.blocks import Blocks
from pipeline.errors import name_some
from pipeline.execution.process import one_thread
from pipeline.formats.model import Model
from pipeline.formats.predictions import NO_EVIDENCE, Predictions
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
    folds = (_Fold(split, own.read(clips), files) for split, own, files in zip(splits, rows, fitted, strict=True))
    hits, tested = defaultdict[Any, list[bool]](list), []
    for fold in chain([first := next(folds)], folds):
        tested.append(fold.predictions)
        for method, own in fold.hits():
            hits[method] += own
    predictions = Predictions.joined(tested, classes)
    cautious = replace(predictions, min_familiarity=rules.min_familiarity)
    labelled = [clip for clip in distinct(clips) if clip.classes]
    with one_thread():
        topics = first.model.topics(first.rows(labelled))
        review = review_labels(labelled, topics, first.model.classifier.modality_weights_)
    copies, by_class = list_copies(clips, clip_set.links), score_classes(predictions)
    for name, count in recordings_by_class(clips).items():
        by_class["per_class"].get(name, {})["n_recordings"] = count
    scored = [clip for clip in predictions.clips if clip.classes]
    metrics = {
        "accuracy": float(np.mean(hits["rtm"])),
        "accuracy_interval": accuracy_interval(np.array(hits["rtm"]), group_numbers(scored)),
        "n_train": sum(bool(clip.label) for clip in splits[0].train),
        "n_unlabelled": sum(not clip.label for clip in splits[0].train),
        "n_test": len(predictions),
        "n_no_evidence": predictions.likeliest.count(""),
        "n_declined": sum(one != other for one, other in zip(cautious.predicted, predictions.predicted, strict=True)),
        "n_copies": len(copies),
        "n_left_out": sum(not clip.split for clip in distinct(clips) if clip.label or not clip.stretch),
        "n_doubtful": sum(doubt.doubt > _CLEAR_DOUBT for doubt in review.doubts),
        "leaked_classes": leaked_classes(splits[0]),
        "too_alike": clip_set.too_alike,
        "one_video": any(clip.stretch for clip in clips),
        "folds": len(splits),
        "baselines": {name: float(np.mean(hits[name])) for name in BASELINES},
        **by_class,
        "learning_curve": [{"labels": size, "accuracy": accuracy} for size, accuracy in review.curve],
        "modalities": {
            name: _block_figures(
                first.blocks.block(name), class_numbers(clips, classes), hits["svm", name], hits["rtm", name]
            )
            for name in first.blocks.widths
        },
    }
    return Assessment(metrics, predictions, splits[0], first.model, first.blocks, copies, review.doubts)


class _Fold:
    def __init__(self, split: Split, blocks: Blocks, files: Fitted) -> None:
        self.split, self.blocks, self.model = split, blocks, read_fitted(files.model)
        self._baselines = read_arrays(files.baselines)
        self._row_of = {clip.key: row for row, clip in enumerate(split.clips)}
        self._test = self.rows(split.test)
        self.predictions = self.model.classify(split.test, self._test)

    def rows(self, clips: Sequence[Clip]) -> Blocks:
        return self.blocks.rows([self._row_of[clip.key] for clip in clips])

    def hits(self) -> Iterator[tuple[Any, list[bool]]]:
        """For each method, and each on one block: whether its likeliest class is right, for the clips that have one."""

        def among(answers: Sequence[str], present: Any = True) -> list[bool]:
            rows = zip(answers, self.split.test, np.broadcast_to(present, len(answers)), strict=True)
            return [name in clip.classes for name, clip, is_present in rows if clip.classes and is_present]

        yield "rtm", among(self.predictions.likeliest)
        yield from ((name, among(self._baselines[name].tolist())) for name in BASELINES)
        train = self.rows([clip for clip in self.split.train if clip.label])
        alone = np.array(self.model.classes)[_answers_by_block(self.model, train, self._test)]
        for index, name in enumerate(self.blocks.widths):
            present = self._test.block(name).has_evidence()
            yield ("rtm", name), among(alone[:, index].tolist(), present)
            yield ("svm", name), among(self._baselines["alone"][index].tolist(), present)


def describe(metrics: dict[str, Any]) -> list[str]:
    low, high = metrics["accuracy_interval"]
    how = (
        f"{metrics['folds']}-fold cross-validation"
        if metrics["folds"] > 1
        else f"{metrics['n_train']} labelled for training"
    )
    tested = f"{metrics['n_test']} test videos of {len(metrics['classes'])}"
    lines = [f"Accuracy on {tested} classes ({how}):"]
    if "micro_f1" in metrics:
        lines = [
            f"On {tested} tags ({how}), the mean average precision is {metrics['mean_average_precision']:.1%} "
            f"and F1 is {metrics['micro_f1']:.1%}.",
            "How often the likeliest tag is one of the video's:",
        ]
    lines += [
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
        "{} training video(s) were left out, as near-copies of test videos.": metrics["n_left_out"]
        * (not metrics["one_video"]),
        "Caution: all labels are on one video. It is split in time, with a gap around each test range, "
        "but other recordings may be harder.": metrics["one_video"],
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
