"""Which videos to label next: those that stand for many others of which the model is unsure."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, distinct
from pipeline.collection.columns import SUGGESTION_COLUMNS
from pipeline.encoders.base import unit
from pipeline.formats.predictions import Prediction, Predictions, write_with_times

SUGGESTIONS = 30
_MOST_COMPARED = 1500  # each is compared with every other
_LEAST_WEIGHT = 1e-6  # so that videos of which the model is certain are still chosen for their variety


def suggest(
    predictions: Predictions, embed: Callable[[Sequence[Clip]], np.ndarray], count: int = SUGGESTIONS
) -> Predictions:
    """The rows most worth labelling, best first. Each has evidence, and no label on itself or on a copy."""
    clips = predictions.clips
    evident = {clip: row for row, clip in enumerate(clips) if not np.isnan(predictions.probabilities[row, 0])}
    rows = np.array([evident[clip] for clip in distinct(evident)], int)
    is_labelled = np.array([bool(clips[row].label) for row in rows], bool)
    chosen = worth_labelling(
        predictions, lambda some: embed([clips[row] for row in some]), rows[~is_labelled], rows[is_labelled], count
    )
    return replace(predictions.rows(chosen), min_familiarity=0, thresholds=None)


def worth_labelling(
    predictions: Predictions,
    embed: Callable[[np.ndarray], np.ndarray],
    candidates: np.ndarray,
    labelled: np.ndarray,
    count: int,
) -> list[int]:
    """Of the rows that are `candidates`, those that stand for many uncertain ones that are unlike the `labelled`."""
    if len(candidates) < 2:
        return candidates.tolist()
    rows, weights = _sample(candidates, _uncertainty(predictions)[candidates])
    return rows[_cover(embed(np.append(rows, labelled[-_MOST_COMPARED:])), weights, count)].tolist()


def with_runners_up(suggested: Predictions) -> list[tuple[Prediction, str]]:
    """Each row with its second likeliest class."""
    seconds = (suggested.classes[order[-2:][0]] for order in suggested.probabilities.argsort(axis=1))
    return list(zip(suggested, seconds, strict=True))


def write_suggestions(path: Path, suggested: Sequence[tuple[Prediction, str]]) -> None:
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


def _uncertainty(predictions: Predictions) -> np.ndarray:
    """One minus the lead of the likeliest class over the next, or of the closest tag's yes or no."""
    if predictions.thresholds is not None:
        return 1 - np.abs(2 * predictions.probabilities - 1).min(axis=1)
    second, first = np.partition(np.pad(predictions.probabilities, ((0, 0), (2, 0))), -2, axis=1)[:, -2:].T
    return 1 - (first - second)


def _sample(rows: np.ndarray, uncertainty: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Few enough rows to compare, and how much each matters. A light one also stands for its like that were not drawn.

    Half the weight goes by uncertainty. The rest is spread evenly, since a model of few labels is often sure and wrong.
    """
    weights = np.maximum(uncertainty + uncertainty.mean(), _LEAST_WEIGHT)
    if len(rows) <= _MOST_COMPARED:
        return rows, weights
    drawn = np.random.default_rng(0).choice(len(rows), _MOST_COMPARED, replace=False, p=weights / weights.sum())
    return rows[drawn], np.maximum(weights[drawn], weights.sum() / _MOST_COMPARED)


def _cover(vectors: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Greedily maximise Σ weight × similarity to the nearest labelled or chosen video (facility location).

    `vectors` has a row for each candidate, and then one for each labelled video.
    """
    n_candidates, centred = len(weights), unit(centre(vectors)).astype(np.float32)
    similarity = centred[:n_candidates] @ centred[:n_candidates].T
    np.fill_diagonal(similarity, 1)
    covered = (centred[n_candidates:] @ centred[:n_candidates].T).max(axis=0, initial=0)
    totals, chosen = np.maximum(similarity, covered) @ weights.astype(np.float32), list[int]()
    for _ in range(min(count, n_candidates)):
        chosen.append(best := int(totals.argmax()))
        nearer = np.flatnonzero(similarity[best] > covered)  # only these terms change
        before, after, to_nearer = covered[nearer, None], similarity[best, nearer, None], similarity[nearer]
        totals += weights[nearer] @ (np.maximum(to_nearer, after) - np.maximum(to_nearer, before))
        covered[nearer], totals[best] = after[:, 0], -np.inf
    return chosen
