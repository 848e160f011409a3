"""Which clips each of the page's lists has, and in what order."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.labels import plain
from pipeline.pages.labelling.labelled import MOSTLY
from pipeline.pages.labelling.results import Proposal
from pipeline.pages.labelling.session import BATCH, Session, State

type View = Literal[
    "suggested", "checks", "finds", "rest", "like", "search", "labelled", "doubts", "skipped", "results", "topic"
]
_LEAST_FIT, _GOOD_FIT = 2.0, 4.0  # of words to a clip, in standard deviations above everyday things
_OF_A_FILE_NAME = re.compile(r"\d{3}|\w[._/\\]\w")  # the network would find something for any text


@dataclass(frozen=True)
class Query:
    view: View
    name: str | None = None  # a class, or "" for none of them
    like: Clip | None = None
    text: str = ""
    folder: str = ""
    since: date | None = None
    until: date | None = None
    topic: int = 1


class Item(NamedTuple):
    clip: Clip
    row: int | None = None  # among the pile's clips, if the model's guess for that is to be shown
    guess: Sequence[str] | None = None
    role: Literal["", "suggestion", "check"] = ""
    classes: Sequence[str] = ()  # among which the model guessed
    fits_poorly: bool = False  # the words of a search
    said: str = ""  # those words, among the others that are said around them


class Views:
    def __init__(self, session: Session, proposals: Sequence[Proposal] = ()) -> None:
        self._session, self._pile, self._proposals = session, session.pile, proposals
        self._match, self._rng = lru_cache(200)(session.pile.match), np.random.default_rng()

    def items(self, query: Query, state: State, shown: Collection[str]) -> list[Item]:
        """The best first, without the clips whose keys are `shown` already."""
        if query.view in ("suggested", "checks"):
            return self._suggestions(state, state.is_free & ~self._pile.among(shown), query.view == "checks")
        lists: dict[str, Callable[[Query, State], Iterator[Item]]] = {
            "finds": self._finds,
            "rest": self._rest,
            "like": self._like,
            "search": self._search,
            "labelled": self._labelled,
            "doubts": self._doubts,
            "skipped": self._skipped,
            "results": self._results,
            "topic": self._topic,
        }
        return [item for item in lists[query.view](query, state) if item.clip.key not in shown]

    def _suggestions(self, state: State, is_free: np.ndarray, only_checks: bool) -> list[Item]:
        """Those most worth labelling, and then some of the finds and of the rest that are drawn at random."""
        drawn, is_find = list[int](), state.fitted.found.any(axis=1)
        if state.labels.classes and (only_checks or len(state.clips) >= BATCH):
            pools = [self._rng.permutation(np.flatnonzero(kind & is_free)) for kind in (is_find, ~is_find)]
            in_turn = sorted((turn, row) for pool in pools for turn, row in enumerate(pool[:BATCH].tolist()))
            drawn = self._rng.permutation([row for _, row in in_turn[: BATCH if only_checks else 2]]).tolist()
        is_free[drawn], count = False, 0 if only_checks else BATCH - len(drawn)
        chosen = [row for row in state.suggested if is_free[row]][:count]
        if len(chosen) < min(count, is_free.sum()):  # earlier pages have used them up
            chosen = self._session.worth_labelling(state.fitted, is_free, state.labelled, count)
        clips = self._pile.clips
        return [Item(clips[r], r, role="suggestion") for r in chosen] + [Item(clips[r], r, role="check") for r in drawn]

    def _finds(self, query: Query, state: State) -> Iterator[Item]:
        if query.name in state.labels.classes:
            predictions, found = state.fitted.predictions, state.fitted.found[:, state.labels.classes.index(query.name)]
            yield from self._best(
                predictions.probabilities[:, predictions.classes.index(query.name)], state.is_open & found
            )

    def _rest(self, _: Query, state: State) -> Iterator[Item]:
        predictions = state.fitted.predictions
        nearest = predictions.probabilities[:, np.isin(predictions.classes, state.labels.classes)].max(
            axis=1, initial=0
        )
        return self._best(nearest, state.is_open & ~state.fitted.found.any(axis=1))

    def _like(self, query: Query, state: State) -> Iterator[Item]:
        example, vectors, others = query.like or self._pile.clips[0], self._pile.vectors, state.is_open.copy()
        others[self._pile.overlapping(example, MOSTLY)] = False
        return self._best(vectors @ vectors[self._pile.around(example)].mean(axis=0), others)

    def _search(self, query: Query, state: State) -> Iterator[Item]:
        """The videos whose names have each word, the clips that say the words, and unlabelled ones that show them."""
        pile, words, named, heard = self._pile, plain(query.text).split(), set(), set()
        videos = pile.catalogue.select(query.folder, query.since, query.until)
        if query.name is not None:
            labelled = self._with_label(query.name, state)
            having = {item.clip.video for item in (*labelled, *self._finds(query, state))}
            videos = [video for video in videos if video.video in having]
        for video in videos:
            if video.video not in named and all(word in pile.catalogue.plain_name(video) for word in words):
                named.add(video.video)
                yield Item(video, pile.row_of.get(video.key))
        for content in dict.fromkeys(video.video for video in videos if words):
            for row, said in pile.saying(query.text, content).items():
                if content not in named or pile.clips[row].span:  # or else it is listed already
                    heard.add(row)
                    yield Item(pile.clips[row], row, said=said.in_context)
        if words and pile.knows_words and not _OF_A_FILE_NAME.search(query.text):
            scores, allowed = self._match(query.text), {video.video for video in videos} - named
            for item in self._best(scores, state.is_open & (scores >= _LEAST_FIT)):
                if item.clip.video in allowed and item.row not in heard:
                    yield item._replace(fits_poorly=bool(scores[item.row] < _GOOD_FIT))

    def _labelled(self, query: Query, state: State) -> Iterator[Item]:
        return self._with_label(query.name, state)

    def _doubts(self, _: Query, state: State) -> Iterator[Item]:
        return (Item(state.clips[key], guess=names) for key, names in self._session.doubts(state))

    def _skipped(self, _: Query, state: State) -> Iterator[Item]:
        return self._best(np.zeros(len(self._pile.clips)), state.is_open & ~state.is_free)

    def _results(self, query: Query, state: State) -> Iterator[Item]:
        """Those that have no label yet. Where a result names no class that there is, the page's model guesses."""
        labelled, classes = self._session.labelled(), {plain(name): name for name in state.labels.classes}
        for clip, names in self._proposals:
            guess = None if names is None else [classes.get(plain(name), "") for name in names]
            if labelled.names_over(clip) is not None:
                continue
            if guess is None or "" in guess:
                if query.name is None:
                    yield Item(clip, int(self._pile.around(clip)[0]))
            elif query.name is None or query.name in (guess or [""]):
                yield Item(clip, guess=guess)

    def _topic(self, query: Query, state: State) -> Iterator[Item]:
        """The least typical first, since those are the ones to correct."""
        rows = topic.rows[::-1].tolist() if (topic := self._pile.topic(query.topic)) else []
        return (Item(self._pile.clips[row], row) for row in rows if state.is_free[row])

    def _with_label(self, name: str | None, state: State) -> Iterator[Item]:
        """The latest first: of one class, of none with "", or of all with None."""
        for key, clip in reversed(state.clips.items()):
            if name is None or name in (state.labels.names_in(state.labels.marks[key].label) or [""]):
                yield Item(clip)

    def _best(self, scores: np.ndarray, allowed: np.ndarray) -> Iterator[Item]:
        ranked = np.flatnonzero(allowed)[np.argsort(-scores[allowed], kind="stable")]
        return (Item(self._pile.clips[row], row) for row in ranked.tolist())
