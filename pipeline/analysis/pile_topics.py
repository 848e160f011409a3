"""A pile's main topics: the directions among the classifier's topics around which its clips gather."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.analysis.topic_names import name_of, things_shown, words_said
from pipeline.collection.splitting import group_numbers
from pipeline.encoders.base import unit
from pipeline.execution.process import one_thread
from pipeline.stages.topics import Topics

_MOST_BY_DEFAULT = 40
_SAMPLE, _STARTS, _CHUNK_ROWS = 3000, 10, 2000
_TYPICAL, _ODDEST, _CLIPS_PER_ODD_ONE = 6, 12, 10


@dataclass(frozen=True, eq=False)
class PileTopic:
    number: int  # from 1, for the largest
    name: str  # empty where none fits
    rows: np.ndarray  # of the pile's clips, the most typical first
    typical: list[int]  # a few of those, from different recordings as far as it has them


class PileTopics(NamedTuple):
    topics: list[PileTopic]  # a blank clip is in none
    shares: np.ndarray  # (clips,): how much of each belongs to its topic, and not to the others
    oddest: list[int]  # rows


def find_topics(pile: Topics, count: int | None, embeddings: np.ndarray | None) -> PileTopics:
    """They are named by X-CLIP's `embeddings`, if there are any, and by what is said."""
    clips, shares = pile.clips, np.zeros(len(pile.clips))
    # In order of content, so that names have no part in the result.
    evident = np.flatnonzero(pile.encoded.topics.any(axis=1)).tolist()
    rows = np.array(sorted(evident, key=lambda row: clips[row].key), int)
    if not len(rows):
        return PileTopics([], shares, [])
    count = count or min(_MOST_BY_DEFAULT, round(len(rows) ** 0.5))
    groups, seed = group_numbers(clips), pile.workspace.settings.seed
    sample = np.sort(np.random.default_rng(seed).permutation(len(rows))[:_SAMPLE])
    vectors = pile.classifier.embed(pile.encoded)[rows]
    cosines, company = _compare(vectors, groups[rows], sample, count, seed)
    main, best = cosines.argmax(axis=1), cosines.max(axis=1)
    shares[rows] = best**2 / np.maximum(np.square(cosines.clip(0)).sum(axis=1), 1e-12)
    ranked = np.argsort(-best, kind="stable")
    members = sorted((rows[ranked[main[ranked] == topic]] for topic in np.unique(main)), key=len, reverse=True)
    things = [[] for _ in members] if embeddings is None else things_shown(pile.workspace, embeddings, members)
    names = map(name_of, things, words_said(pile, groups, members), strict=True)
    topics = [
        PileTopic(number, name, some, _varied(some, groups, _TYPICAL))
        for number, (name, some) in enumerate(zip(names, members, strict=True), 1)
    ]
    oddest = _varied(rows[np.argsort(company, kind="stable")], groups, min(_ODDEST, len(rows) // _CLIPS_PER_ODD_ONE))
    return PileTopics(topics, shares, oddest)


def _compare(
    vectors: np.ndarray, groups: np.ndarray, sample: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cosine with each of `count` centres, and with the nearest row of the `sample` in another group."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    drawn, company = vectors[sample], np.zeros(len(vectors))
    # It warns of fewer distinct rows than centres, which only leaves fewer topics.
    with one_thread(), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        centres = KMeans(min(count, len(drawn)), n_init=_STARTS, random_state=seed).fit(drawn).cluster_centers_
        for chunk in (slice(start, start + _CHUNK_ROWS) for start in range(0, len(vectors), _CHUNK_ROWS)):
            cosines = vectors[chunk] @ drawn.T
            # The moments of a pile's only recording are compared with each other.
            own, others = (groups, groups[sample]) if np.ptp(groups) else (np.arange(len(groups)), sample)
            company[chunk] = cosines.max(axis=1, initial=-1, where=own[chunk, None] != others)
        return vectors @ unit(centres).T, company


def _varied(rows: np.ndarray, groups: np.ndarray, count: int) -> list[int]:
    """The first of each group, and only then the others. Clips of one recording would all look the same."""
    firsts = np.sort(np.unique(groups[rows], return_index=True)[1])
    return list(dict.fromkeys([*rows[firsts[:count]].tolist(), *rows[:count].tolist()]))[:count]
