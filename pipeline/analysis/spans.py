"""From windows to spans: what a long video shows from when to when."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise, repeat
from typing import NamedTuple

import numpy as np

from pipeline.collection.dividing import divide, shots_of
from pipeline.collection.entries import ALL_TIME, TAG_SEPARATOR, Span
from pipeline.collection.labels import other_of
from pipeline.formats.predictions import DECLINED, NO_EVIDENCE, NOTHING_HAPPENS, Prediction, Predictions

_CELLS_PER_WINDOW = 3
# What a change of answer costs, in nats for a whole window's evidence.
_CHANGE, _CHANGE_AT_A_CUT = 2.0, 0.1
_LEAST_PROBABILITY = 1e-3
_CONFIDENT = 0.9  # the probability from which a window's class is never smoothed away


class Cell(NamedTuple):
    """A short piece of a video, which is judged by the window around it."""

    span: Span
    window: Span
    follows_a_cut: bool


def cells_of(span: Span, cuts: Sequence[float], window: float) -> list[Cell]:
    """No window reaches across a cut."""
    cells = []
    for shot in shots_of(span, cuts, window):
        parts, size = divide(shot, window, steps=_CELLS_PER_WINDOW), _CELLS_PER_WINDOW
        if len(parts) <= size + 1:  # a window could hardly move in it
            parts, size = [shot], 1
        for index, part in enumerate(parts):
            first = min(max(index - size // 2, 0), len(parts) - size)
            cells.append(Cell(part, Span(parts[first].start, parts[first + size - 1].end), index == 0))
    return cells


def join_cells(cells: Sequence[Cell], windows: Predictions, reported: Predictions | None = None) -> list[Prediction]:
    """The spans of one video, given the answers for its cells' windows. They cover it, with no class or with one.

    `reported` are the answers for the windows that the user sees, which the spans must not contradict.
    """
    lengths = np.array([cell.span.end - cell.span.start for cell in cells])
    window = max(cell.window.end - cell.window.start for cell in cells)
    changes = np.where([cell.follows_a_cut for cell in cells], _CHANGE_AT_A_CUT, _CHANGE)
    beliefs = _beliefs(windows)
    paths = _best_paths(-np.log(beliefs + _LEAST_PROBABILITY) * (lengths / window)[:, None, None], changes)
    around = [replace(clip, span=cell.window) for clip, cell in zip(windows.clips, cells, strict=True)]
    for answers in filter(None, (replace(windows, clips=around), reported)):
        _keep_confident(paths, cells, beliefs, answers)
    given = paths == (np.arange(len(windows.classes)) if windows.thresholds is None else 0)
    if windows.recall_thresholds is not None:
        given = _with_flagged(given, cells, windows, reported)
    spans = []
    for chosen, run in groupby(range(len(cells)), key=lambda row: np.flatnonzero(given[row]).tolist()):
        rows = list(run)
        span = Span(cells[rows[0]].span.start, cells[rows[-1]].span.end)
        spans.append(_answer(windows.rows(rows), span, chosen, lengths[rows]))
    return spans


def spans_by_class(answers: Sequence[Prediction]) -> list[Prediction]:
    """An answer for each class of each. A tag goes on for as long as neighbouring spans have it."""
    joined: list[Prediction] = []
    open_spans: dict[tuple[str, str, float], int] = {}
    for answer in answers:
        for name, confidence in zip(answer.classes, answer.confidences or repeat(answer.confidence), strict=False):
            clip, index = answer.clip, len(joined)
            if clip.span and answer.tags and (clip.name, name, clip.span.start) in open_spans:
                index = open_spans.pop((clip.name, name, clip.span.start))
                start = (joined[index].clip.span or clip.span).start
                lengths = clip.span.start - start, clip.span.end - clip.span.start
                mean = float(np.average([joined[index].confidence, confidence], weights=lengths))
                joined[index] = joined[index]._replace(
                    clip=replace(clip, span=Span(start, clip.span.end)), confidence=mean
                )
            else:
                joined.append(answer._replace(predicted=name, confidence=confidence, tags=None, confidences=()))
            if clip.span:
                open_spans[clip.name, name, clip.span.end] = index
    return joined


def _beliefs(windows: Predictions) -> np.ndarray:
    """(cells, chains, states). Classes are one chain whose last state is none; each tag is a chain of yes and no."""
    least, probabilities = windows.min_familiarity, np.nan_to_num(windows.probabilities)
    known = np.nan_to_num(1 - least**2 / (least**2 + windows.familiarity**2 + 1e-12), nan=1)[:, None]
    known[windows.is_empty] = 0
    if windows.thresholds is not None:
        odds = probabilities * (1 - windows.thresholds[:, None])
        given = known * odds / (odds + (1 - probabilities) * windows.thresholds[:, None])
        return np.stack([given, 1 - given], axis=2)
    beliefs = known * probabilities
    if other := other_of(windows.classes):
        beliefs[:, windows.classes.index(other)] += (1 - known[:, 0]) * probabilities.any(axis=1)
    return np.column_stack([beliefs, np.maximum(1 - beliefs.sum(axis=1), 0)])[:, None]


def _best_paths(costs: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """Viterbi's algorithm, where any change of state before a cell has one price. It gives (cells, chains)."""
    totals = costs.copy()
    for row in range(1, len(costs)):
        totals[row] += np.minimum(totals[row - 1], totals[row - 1].min(axis=1, keepdims=True) + changes[row])
    paths, chains = totals.argmin(axis=2), np.arange(costs.shape[1])
    for row in range(len(costs) - 1, 0, -1):
        stays = totals[row - 1, chains, paths[row]] <= totals[row - 1].min(axis=1) + changes[row]
        paths[row - 1] = np.where(stays, paths[row], paths[row - 1])
    return paths


def _keep_confident(paths: np.ndarray, cells: Sequence[Cell], beliefs: np.ndarray, windows: Predictions) -> None:
    """Put a confident window's class into `paths` if need be: one window's evidence cannot pay for two changes."""
    starts, ends = np.transpose([cell.span for cell in cells])
    shots = np.cumsum([cell.follows_a_cut for cell in cells])
    for answer, probabilities in zip(windows, windows.probabilities, strict=True):
        start, end = answer.clip.span or ALL_TIME
        rows = np.arange(np.searchsorted(ends, start, "right"), np.searchsorted(starts, end))
        for column in np.flatnonzero(probabilities >= _CONFIDENT).tolist():
            name, (chain, state) = windows.classes[column], (0, column) if windows.thresholds is None else (column, 0)
            if len(rows) and name in answer.classes and not other_of([name]) and state not in paths[rows, chain]:
                best = rows[beliefs[rows, chain, state].argmax()]
                middles = (starts[rows] + ends[rows]) / 2
                # The window may reach across a cut.
                inside = rows[(start <= middles) & (middles < end) & (shots[rows] == shots[best])]
                paths[[best, *inside], chain] = state


def _with_flagged(
    given: np.ndarray, cells: Sequence[Cell], windows: Predictions, reported: Predictions | None
) -> np.ndarray:
    """(cells, classes), with all that reaches a threshold for recall. Smoothing would lose the faint and the brief."""
    given = given | windows.flagged
    starts, ends = np.transpose([cell.span for cell in cells])
    for clip, flags in zip(reported.clips, reported.flagged, strict=True) if reported else ():
        start, end = clip.span or ALL_TIME
        rows = slice(np.searchsorted(starts + ends, 2 * start), np.searchsorted(starts + ends, 2 * end))
        given[rows] |= flags & ~given[rows].any(axis=0)
    # A score that wavers about its threshold is one event.
    shots = np.cumsum([cell.follows_a_cut for cell in cells])
    is_other = np.array([windows.thresholds is None and bool(other_of([name])) for name in windows.classes])
    for column in np.flatnonzero(~is_other):
        for before, after in pairwise(np.flatnonzero(given[:, column])):
            if after - before <= _CELLS_PER_WINDOW and shots[before] == shots[after]:
                given[before:after, column] = True
    given[np.ix_(given[:, ~is_other].any(axis=1), is_other)] = False
    return given


def _answer(windows: Predictions, span: Span, chosen: list[int], lengths: np.ndarray) -> Prediction:
    clip, evident = replace(windows.clips[0], span=span), ~np.isnan(windows.probabilities[:, 0])
    if not evident.any():
        return Prediction(clip, "", np.nan, note=NO_EVIDENCE)
    shares = lengths[evident] / lengths[evident].sum()
    familiarity = float(shares @ windows.familiarity[evident])
    if not chosen:
        return Prediction(clip, "", np.nan, familiarity, NOTHING_HAPPENS if windows.is_empty.all() else DECLINED)
    names, means = tuple(windows.classes[c] for c in chosen), (shares @ windows.probabilities[evident])[chosen]
    if windows.recall_thresholds is not None:
        blank = Prediction(clip, "", np.nan, familiarity)
        return blank.given(dict(zip(names, means, strict=True)), as_tags=windows.thresholds is not None)
    tags = None if windows.thresholds is None else names
    return Prediction(clip, TAG_SEPARATOR.join(names), float(means.max()), familiarity, tags=tags)
