"""What each class rests on: its weight on every topic (the paper's Figure 3), and clips that show the main ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.analysis.suggestions import centre
from pipeline.collection.clips import Clip
from pipeline.collection.splitting import ties_of
from pipeline.formats.model import Model

_TOPICS_PER_CLASS = 3
_VIDEOS_PER_TOPIC = 3
_MOST_STEMS = 200  # per modality; the smallest weights of a wider model are left undrawn


@dataclass(frozen=True)
class Topic:
    modality: int
    number: int  # within its modality, from 1
    place: int  # among all topics, from 0
    weight: float  # as a share of the class's largest
    clips: list[Clip]  # those that express it most


@dataclass(frozen=True)
class ClassTopics:
    name: str
    stems: list[list[tuple[int, float]]]  # for each modality, the place and weight of its topics
    topics: list[Topic]  # those that speak most for the class


def class_topics(
    model: Model, clips: Sequence[Clip], expressed: np.ndarray, classes: Sequence[str]
) -> list[ClassTopics]:
    """`clips` are those that the model was trained on, with a row of `expressed` topics each."""
    modality_of = model.classifier.topic_modality_
    unusual = centre(expressed)

    def topic(place: int, weight: float) -> Topic:
        number = np.count_nonzero(modality_of[: place + 1] == modality_of[place])
        return Topic(modality_of[place], int(number), place, weight, _exemplars(clips, expressed[:, place]))

    def describe(name: str) -> ClassTopics:
        weights = model.classifier.coef_[model.classes.index(name)]
        weights = weights / (np.abs(weights).max() or 1)
        # A large weight on a topic that the class's clips do not express decides nothing.
        support = np.maximum(weights, 0) * unusual[[name in clip.classes for clip in clips]].mean(axis=0)
        main = [place for place in np.argsort(-support)[:_TOPICS_PER_CLASS] if support[place] > 0]
        stems = [_stems(weights, np.flatnonzero(modality_of == modality)) for modality in np.unique(modality_of)]
        return ClassTopics(name, stems, [topic(place, weights[place]) for place in main])

    return list(map(describe, classes))


def _stems(weights: np.ndarray, places: np.ndarray) -> list[tuple[int, float]]:
    largest = places[np.argsort(-np.abs(weights[places]))[:_MOST_STEMS]]
    return list(zip(largest.tolist(), weights[largest].tolist(), strict=True))


def _exemplars(clips: Sequence[Clip], expression: np.ndarray) -> list[Clip]:
    """One from each group, since clips of one recording would all look the same."""
    by_group: dict[str, Clip] = {}
    for row in np.argsort(-expression):
        if len(by_group) == _VIDEOS_PER_TOPIC or expression[row] <= 0:
            break
        by_group.setdefault(ties_of(clips[row])[0], clips[row])
    return list(by_group.values())
