"""The pile's classifier after one version of the labels. Its answers are those that `Predict` would give."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pipeline.activity.events import NO_DECLINES, Declines
from pipeline.analysis.doubts import CLEAR_DOUBT, doubt_of
from pipeline.collection.clips import Clip
from pipeline.collection.labels import UNLABELLED, memberships, other_of
from pipeline.collection.long_ranges import event_seconds, parts_of
from pipeline.collection.overlaps import gives_way
from pipeline.execution.process import one_thread
from pipeline.formats.label_file import Key
from pipeline.formats.model import describe, model_bytes
from pipeline.formats.predictions import Predictions
from pipeline.pages.labelling.labels import Snapshot
from pipeline.pages.labelling.pile import Pile
from pipeline.stages.names import name_hint
from pipeline.stages.workspace import Workspace
from rtm import Encoded

if TYPE_CHECKING:
    from rtm import RelevanceTopicModel

_BATCH_ROWS = 20_000
_MOST_PARTS = 200  # of long ranges; the user waits while they are encoded


class Doubted(NamedTuple):
    key: Key
    names: list[str]  # what the other labels give it


@dataclass(frozen=True)
class Fitted:
    classifier: RelevanceTopicModel | None  # once there is a class
    predictions: Predictions  # for the pile's clips; of the model's classes, which are sorted and can include "other"
    found: np.ndarray  # (clips, the page's classes): whether the clip is given the class
    doubts: list[Doubted]  # the clearest first
    seconds: float = 0.0  # the usual length of its labelled clips
    labels: tuple[np.ndarray, np.ndarray] | None = None  # the classes and the group of each row that it was given
    declines: Declines = NO_DECLINES


class Fitter:
    def __init__(self, workspace: Workspace, pile: Pile) -> None:
        self._pile = pile
        self._encode_range = lru_cache(None)(pile.topics.encode_range)
        self._hint = lru_cache(1)(lambda classes: name_hint(workspace, pile.descriptors.features, classes))

    def fit(self, now: Snapshot, labelled: Mapping[Key, Clip]) -> Fitted:
        """`labelled` has the rows of the labels file that are about the pile, each with its clip."""
        pile, classes = self._pile, sorted(now.classes if now.has_tags else [*now.classes, now.label_of([])])
        if not now.classes:
            nothing = Predictions(pile.clips, [], np.zeros((len(pile.clips), 0)), np.zeros(len(pile.clips)))
            return Fitted(None, nothing, nothing.probabilities.astype(bool), [])
        said = [(clip, now.marks[key].label) for key, clip in labelled.items()]
        clips = [replace(clip, label=label, tags=tuple(now.names_in(label))) for clip, label in said]
        encoded, groups, rows, sources = self._with_ranges(
            clips, seconds := event_seconds(clips, pile.descriptors.lengths)
        )
        labels, inverse = np.unique([now.marks[key].label for key in labelled], return_inverse=True)
        members = np.array([np.isin(classes, _classes_in(now, label)) for label in labels], bool)
        members = members.reshape(len(labels), len(classes))[inverse]
        targets = np.full((len(groups), len(classes)) if now.has_tags else len(groups), UNLABELLED)
        targets[rows] = (members if now.has_tags else members.argmax(axis=1))[sources]

        classifier, hint = copy.copy(pile.topics.classifier), self._hint(tuple(classes))
        classifier.other_class = classes.index(other) if (other := other_of(classes)) else None
        with one_thread():
            classifier.fit_weights(encoded, targets, groups, hint, classes=range(len(classes)), is_sample=False)
        batches = [slice(start, start + _BATCH_ROWS) for start in range(0, len(pile.clips), _BATCH_ROWS)]
        parts = [describe(classifier, classes, pile.clips[some], pile.topics.encoded.take(some))[0] for some in batches]
        declines = pile.descriptors.declines(clips)
        predictions = Predictions.joined(parts, classes).declining_only(declines.among(pile.states))
        keys, doubts = list(labelled), dict[Key, Doubted]()
        for doubt in _doubts(now, [keys[source] for source in sources], classes, members[sources], classifier, rows):
            doubts.setdefault(doubt.key, doubt)  # a long range is doubted once, for its most doubtful part
        given = np.zeros((len(groups), len(classes)), bool)
        given[rows] = members[sources]
        found = memberships(list(predictions), now.classes)
        return Fitted(classifier, predictions, found, list(doubts.values()), seconds, (given, groups), declines)

    def model_file(self, fitted: Fitted) -> bytes:
        """The content of a `model.h5`."""
        assert fitted.classifier
        rows, classes, pile = self._pile.topics.rows, fitted.predictions.classes, self._pile
        seconds = fitted.seconds or median(end - start for start, end in map(pile.descriptors.span, pile.clips))
        about = classes, rows.features, rows.encoders(), seconds, fitted.labels
        return model_bytes(fitted.classifier, *about, declines=fitted.declines)

    def _with_ranges(self, clips: list[Clip], usual: float) -> tuple[Encoded, np.ndarray, np.ndarray, np.ndarray]:
        """The pile's rows and groups, then those of labelled clips that are not the pile's.

        Last come the rows that have a label, and for each the index of its clip. A long range has several.
        """
        pile = self._pile
        length = 2 ** (round(2 * math.log2(usual or 1)) / 2)  # rounded, or each label could move all the parts
        drawn = [clip for clip in clips if clip.key not in pile.row_of]
        parts = dict(zip(drawn, parts_of(drawn, length, _MOST_PARTS), strict=True))
        sourced = [
            (source, part)
            for source, clip in enumerate(clips)
            for part in parts.get(clip, [clip])
            if part is clip
            or not (pile.descriptors.span(part).start >= pile.descriptors.lengths[part.video] or gives_way(part, clips))
        ]
        sources, judged = np.array([source for source, _ in sourced], int), [part for _, part in sourced]
        ranges = [replace(clip, label="", tags=None) for clip in judged if clip.key not in pile.row_of]
        row_of = pile.row_of | {clip.key: len(pile.clips) + index for index, clip in enumerate(ranges)}
        rows = np.array([row_of[clip.key] for clip in judged], int)
        if not ranges:
            return pile.topics.encoded, pile.groups, rows, sources
        encoded = Encoded.joined([pile.topics.encoded, *map(self._encode_range, ranges)])
        groups = np.append(pile.groups, [pile.groups[pile.around(clip)[0]] for clip in ranges])
        return encoded, groups, rows, sources


def _classes_in(now: Snapshot, label: str) -> list[str]:
    return now.names_in(label) or ([] if now.has_tags else [now.label_of([])])


def _doubts(
    now: Snapshot,
    keys: list[Key],
    classes: list[str],
    members: np.ndarray,
    classifier: RelevanceTopicModel,
    rows: np.ndarray,
) -> list[Doubted]:
    held_out, threshold = classifier.held_out_proba_[rows], classifier.threshold_ if now.has_tags else None
    doubts = doubt_of(held_out, members, threshold)
    given = held_out >= (threshold or held_out.max(axis=1, keepdims=True))
    return [
        Doubted(keys[row], [classes[c] for c in np.flatnonzero(given[row]) if classes[c] in now.classes])
        for row in np.argsort(-doubts, kind="stable")[: np.sum(doubts > CLEAR_DOUBT)]
    ]
