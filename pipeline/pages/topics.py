"""What each class rests on: its weight on every topic (the paper's Figure 3), and clips that show the main ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.analysis.suggestions import centre
from pipeline.collection.clips import Clip
from pipeline.collection.splitting import group_keys_of
from pipeline.formats.model import Model

_TOPICS_PER_CLASS = 3
_VIDEOS_PER_TOPIC = 3
_MOST_STEMS = 200  # per modality; the smallest weights of a wider model are left undrawn


@dataclass(frozen=True)
class Topic:
    modality: int
    number: int  # within its modality, from 1
    index: int  # among all topics, from 0
    weight: float  # as a share of the class's largest
    clips: list[Clip]  # those that express it most


@dataclass(frozen=True)
class ClassTopics:
    name: str
    stems: list[list[tuple[int, float]]]  # for each modality, the index and weight of its topics
    topics: list[Topic]  # those that speak most for the class


def class_topics(
    model: Model, clips: Sequence[Clip], expressed: np.ndarray, classes: Sequence[str]
) -> list[ClassTopics]:
    """`clips` are those that the model was trained on, with a row of `expressed` topics each."""
    modality_of = model.classifier.topic_modality_
    unusual = centre(expressed)

    def topic(index: int, weight: float) -> Topic:
        number = np.count_nonzero(modality_of[: index + 1] == modality_of[index])
        return Topic(modality_of[index], int(number), index, weight, _exemplars(clips, expressed[:, index]))

    def describe(name: str) -> ClassTopics:
        weights = model.classifier.coef_[model.classes.index(name)]
        weights = weights / (np.abs(weights).max() or 1)
        # A large weight on a topic that the class's clips do not express decides nothing.
        support = np.maximum(weights, 0) * unusual[[name in clip.classes for clip in clips]].mean(axis=0)
        main = [index for index in np.argsort(-support)[:_TOPICS_PER_CLASS] if support[index] > 0]
        stems = [_stems(weights, np.flatnonzero(modality_of == modality)) for modality in np.unique(modality_of)]
        return ClassTopics(name, stems, [topic(index, weights[index]) for index in main])

    return list(map(describe, classes))


def _stems(weights: np.ndarray, indices: np.ndarray) -> list[tuple[int, float]]:
    largest = indices[np.argsort(-np.abs(weights[indices]))[:_MOST_STEMS]]
    return list(zip(largest.tolist(), weights[largest].tolist(), strict=True))


def _exemplars(clips: Sequence[Clip], expression: np.ndarray) -> list[Clip]:
    """One from each group, since clips of one recording would all look the same."""
    by_group: dict[str, Clip] = {}
    for row in np.argsort(-expression):
        if len(by_group) == _VIDEOS_PER_TOPIC or expression[row] <= 0:
            break
        by_group.setdefault(group_keys_of(clips[row])[0], clips[row])
    return list(by_group.values())
