"""Names for a pile's topics: what their clips have, and the others lack."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import batched

import numpy as np

from pipeline.encoders.vocabulary import Vocabulary
from pipeline.stages.names import NameModel
from pipeline.stages.topics import Topics
from pipeline.stages.transcripts import SPEECH
from pipeline.stages.workspace import Workspace

# In standard deviations above everyday things: how well a name fits its topic, how much better than it fits the other
# clips, and how far a second name may trail the first.
_LEAST_FIT, _LEAST_LEAD, _CLOSE = 3.0, 1.75, 0.3
# A word names a topic if so many and such a share of its recordings say it, and so many times more of them than others.
_LEAST_SAYERS, _LEAST_SHARE, _LEAST_RATIO = 3, 0.3, 4
_SHORTEST_WORD = 4  # bytes; "you" names nothing
_MOST_THINGS, _MOST_WORDS, _ROWS_AT_ONCE = 2, 3, 512
type _Counts = tuple[np.ndarray, int, int]  # of a topic's recordings: those that say each word, any word, and all


def things_shown(workspace: Workspace, embeddings: np.ndarray, members: Sequence[np.ndarray]) -> list[list[str]]:
    """For each topic's rows of X-CLIP's `embeddings`, the best first. Most of its clips must have a picture."""
    things = _things()
    fits, is_seen = NameModel.of(workspace, things, things).match(embeddings), embeddings.any(axis=1)
    totals = fits.sum(axis=0)

    def shown_in(rows: np.ndarray) -> list[str]:
        inside = np.median(fits[rows], axis=0)
        outside = (totals - fits[rows].sum(axis=0)) / max(1, is_seen.sum() - is_seen[rows].sum())
        scores = np.where(inside - outside >= _LEAST_LEAD, inside, 0)
        least = max(_LEAST_FIT, scores.max() - _CLOSE)
        return [things[index] for index in np.argsort(-scores)[:_MOST_THINGS] if scores[index] >= least]

    return list(map(shown_in, members))


def words_said(pile: Topics, groups: np.ndarray, members: Sequence[np.ndarray]) -> list[list[str]]:
    """For each topic's rows, the most telling first."""
    if SPEECH not in pile.descriptors.features.modalities:
        return [[] for _ in members]
    rows = replace(pile.rows, recipes={SPEECH: pile.rows.recipes[SPEECH]})
    words = Vocabulary.words(rows.encoders()[SPEECH])

    def count(topic: np.ndarray) -> _Counts:
        says = defaultdict[int, np.ndarray](lambda: np.zeros(len(words), bool))
        for some in batched(np.sort(topic).tolist(), _ROWS_AT_ONCE, strict=False):
            for row, counts in zip(some, rows.read([pile.clips[row] for row in some]).matrix, strict=True):
                says[groups[row]] |= counts[: len(words)] > 0
        return np.sum([*says.values()], axis=0), sum(bool(said.any()) for said in says.values()), len(says)

    return telling_words(words, list(map(count, members)))


def telling_words(words: Sequence[str], counted: Sequence[_Counts]) -> list[list[str]]:
    """Those that many of a topic's recordings say, and few others that speak do."""
    totals, all_speaking = sum(each[0] for each in counted), sum(each[1] for each in counted)

    def said_in(sayers: np.ndarray, speaking: int, recordings: int) -> list[str]:
        # The added one keeps "the" from setting apart the only topic in which anybody speaks.
        inside, outside = sayers / max(1, speaking), (totals - sayers + 1) / (all_speaking - speaking + 1)
        is_telling = (sayers >= max(_LEAST_SAYERS, _LEAST_SHARE * recordings)) & (inside >= _LEAST_RATIO * outside)
        best = np.argsort(outside - inside, kind="stable")
        telling = [words[index] for index in best[is_telling[best]]]
        return [word for word in telling if len(word.encode()) >= _SHORTEST_WORD][:_MOST_WORDS]

    return [said_in(*each) for each in counted]


def name_of(things: Sequence[str], words: Sequence[str]) -> str:
    return ", ".join([*things, *(f"“{word}”" for word in words)])


def _things() -> list[str]:
    folder = files("pipeline.modalities.pretrained")
    return [line for name in ("everyday.txt", "things.txt") for line in (folder / name).read_text("utf-8").splitlines()]
