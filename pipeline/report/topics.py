"""What each class rests on: its weight on every topic (the paper's Figure 3), and videos that show the main ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline.collection.splitting import ties_of
from pipeline.collection.video import Video
from pipeline.counts import Counts
from pipeline.storage.model_file import ModelFile
from pipeline.suggestions import centre

_TOPICS_PER_CLASS = 3
_VIDEOS_PER_TOPIC = 3
_MOST_STEMS = 200  # per modality; the smallest weights of a wider model are left undrawn
_VIDEOS_AT_ONCE = 512


@dataclass(frozen=True)
class Topic:
    modality: int
    number: int  # within its modality, from 1
    place: int  # among all topics, from 0
    weight: float  # as a share of the class's largest
    videos: list[Video]  # those that express it most


@dataclass(frozen=True)
class ClassTopics:
    name: str
    stems: list[list[tuple[int, float]]]  # for each modality, the place and weight of its topics
    topics: list[Topic]  # those that speak most for the class


def class_topics(
    model: ModelFile, videos: Sequence[Video], counts: Counts, classes: Sequence[str]
) -> list[ClassTopics]:
    """`videos` are those that the model was trained on, with a row of `counts` each."""
    modality_of = model.classifier.topic_modality_
    expressed = _topics_of(model, counts)
    unusual, labels = centre(expressed), np.array([video.label for video in videos])

    def topic(place: int, weight: float) -> Topic:
        number = np.count_nonzero(modality_of[: place + 1] == modality_of[place])
        return Topic(modality_of[place], int(number), place, weight, _exemplars(videos, expressed[:, place]))

    def describe(name: str) -> ClassTopics:
        weights = model.classifier.coef_[model.classes.index(name)]
        weights = weights / (np.abs(weights).max() or 1)
        # A large weight on a topic that the class's videos do not express decides nothing.
        support = np.maximum(weights, 0) * unusual[labels == name].mean(axis=0)
        main = [place for place in np.argsort(-support)[:_TOPICS_PER_CLASS] if support[place] > 0]
        stems = [_stems(weights, np.flatnonzero(modality_of == modality)) for modality in range(len(counts.widths))]
        return ClassTopics(name, stems, [topic(place, weights[place]) for place in main])

    return list(map(describe, classes))


def _topics_of(model: ModelFile, counts: Counts) -> np.ndarray:
    starts = range(0, counts.matrix.shape[0], _VIDEOS_AT_ONCE)
    with threadpool_limits(1):
        return np.vstack([model.classifier.transform(counts.matrix[at : at + _VIDEOS_AT_ONCE]) for at in starts])


def _stems(weights: np.ndarray, places: np.ndarray) -> list[tuple[int, float]]:
    largest = places[np.argsort(-np.abs(weights[places]))[:_MOST_STEMS]]
    return list(zip(largest.tolist(), weights[largest].tolist(), strict=True))


def _exemplars(videos: Sequence[Video], expression: np.ndarray) -> list[Video]:
    """One from each group, since clips of one recording would all look the same."""
    by_group: dict[str, Video] = {}
    for row in np.argsort(-expression):
        if len(by_group) == _VIDEOS_PER_TOPIC or expression[row] <= 0:
            break
        by_group.setdefault(ties_of(videos[row])[0], videos[row])
    return list(by_group.values())
