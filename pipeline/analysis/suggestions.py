"""Which videos to label next: those that stand for many others of which the model is unsure."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, distinct
from pipeline.collection.columns import SUGGESTION_COLUMNS
from pipeline.collection.splitting import group_numbers
from pipeline.formats.predictions import Answer, Predictions, write_with_times

SUGGESTIONS = 30
MOST_COMPARED = 2000  # each is compared with every other
_LEAST_DOUBT = 1e-6  # so that videos of which the model is certain are still chosen for their variety


def suggest(
    predictions: Predictions, topics_of: Callable[[Sequence[Clip]], np.ndarray], count: int = SUGGESTIONS
) -> Predictions:
    """The rows most worth labelling, best first. Each has evidence, and no label on itself or on a copy."""
    clips = predictions.clips
    evident = {clip: row for row, clip in enumerate(clips) if not np.isnan(predictions.probabilities[row, 0])}
    originals = distinct(evident)
    labelled = [clip for clip in originals if clip.label][:MOST_COMPARED]
    rows = np.array([evident[clip] for clip in originals if not clip.label], int)
    if len(rows) > 1:
        rows, weights = sample_by_doubt(rows, _doubt(predictions.rows(rows)))
        compared = [clips[row] for row in rows] + labelled
        rows = rows[cover(topics_of(compared), group_numbers(compared), weights, count)]
    return replace(predictions.rows(rows), min_familiarity=0, thresholds=None)


def with_runners_up(suggested: Predictions) -> list[tuple[Answer, str]]:
    """Each row with its second likeliest class."""
    seconds = (suggested.classes[order[-2:][0]] for order in suggested.probabilities.argsort(axis=1))
    return list(zip(suggested, seconds, strict=True))


def write_suggestions(path: Path, suggested: Sequence[tuple[Answer, str]]) -> None:
    """A manifest with empty labels. Its paths are absolute, so that its rows mean the same wherever they are put."""
    rows = [
        (answer.clip, (str(answer.clip.path.absolute()), "", answer.predicted, round(answer.confidence, 6), second))
        for answer, second in suggested
    ]
    write_with_times(path, SUGGESTION_COLUMNS, rows)


def centre(topics: np.ndarray) -> np.ndarray:
    """Each topic less its mean. Those of a modality that a video lacks stay 0, or the lack would outweigh all else."""
    present = topics != 0
    return present * (topics - topics.sum(axis=0) / np.maximum(present.sum(axis=0, dtype=topics.dtype), 1))


def _doubt(predictions: Predictions) -> np.ndarray:
    """One minus the lead of the likeliest class over the next, or of the closest tag's yes or no."""
    if predictions.thresholds is not None:
        return 1 - np.abs(2 * predictions.probabilities - 1).min(axis=1)
    second, first = np.partition(np.pad(predictions.probabilities, ((0, 0), (1, 0))), -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def sample_by_doubt(rows: np.ndarray, doubt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few enough rows to compare, and how much each matters. A light one also stands for its like that were not drawn.

    Half the weight goes by doubt. The rest is spread evenly, because a model of few labels is often sure and wrong.
    """
    weights = np.maximum(doubt + doubt.mean(), _LEAST_DOUBT)
    if len(rows) <= MOST_COMPARED:
        return rows, weights
    drawn = np.random.default_rng(0).choice(len(rows), MOST_COMPARED, replace=False, p=weights / weights.sum())
    return rows[drawn], np.maximum(weights[drawn], weights.sum() / MOST_COMPARED)


def cover(topics: np.ndarray, groups: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedily maximise Σ weight × likeness to the nearest labelled or chosen video (facility location).

    `topics` has a row for each candidate, and then one for each labelled video. A recording that has a label, or a
    chosen video, gets another only when no other recording is left.
    """
    from sklearn.metrics.pairwise import cosine_similarity

    candidates = len(weights)
    centred = centre(topics)
    likeness = cosine_similarity(centred, centred[:candidates])
    covered = likeness[candidates:].max(axis=0, initial=0)
    chosen: list[int] = []
    for _ in range(min(count, candidates)):
        gains = np.maximum(likeness[:candidates] - covered, 0) @ weights
        gains[np.isin(groups[:candidates], [*groups[candidates:], *groups[chosen]])] -= gains.max() + 1
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
