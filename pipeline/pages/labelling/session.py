"""What the page offers: it follows the labels with the classifier, and says how far that can be trusted."""

import threading
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.suggestions import worth_labelling
from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.errors import SHORTEST_WINDOW, PipelineError
from pipeline.formats.label_file import Key
from pipeline.formats.label_history import Mark
from pipeline.pages.labelling.figures import Trend, score_checks
from pipeline.pages.labelling.fitting import Doubted, Fitted, Fitter
from pipeline.pages.labelling.labels import Labels, Snapshot
from pipeline.pages.labelling.pile import Pile
from pipeline.stages.workspace import Workspace

type Card = dict[str, Any]
BATCH, PAGE = 12, 24  # cards of the model's choosing, and of a list
_LONGEST_WAIT = 20  # seconds, for the model to catch up
_PAUSE = 0.08  # seconds without a change before a fit starts, or the next label would have to wait for it
_MOSTLY = 0.5  # of a clip, from which a range labels it


@dataclass(frozen=True)
class State:
    """All that follows from one version of the labels."""

    labels: Snapshot
    clips: dict[Key, Clip]  # of the labels that are about this pile, the latest last
    fitted: Fitted
    labelled: np.ndarray  # the rows of the pile's clips that those mostly cover
    is_open: np.ndarray  # which clips have evidence and no label
    suggested: list[int]
    change: dict[str, float] | None  # of the finds, by the latest labels


class Given(NamedTuple):
    clip: Clip
    names: Sequence[str] | None  # as `Labels.give` takes them
    checked: int | None = None  # the pile's clip, if it was shown as a spot check


class Session:
    def __init__(self, workspace: Workspace, pile: Pile, labels: Labels) -> None:
        self.pile, self.labels, self.fitter = pile, labels, Fitter(workspace, pile)
        self.failure = ""  # why the model has stopped following
        self._clip_of, self._match = lru_cache(None)(pile.clip_of), lru_cache(200)(pile.match)
        self._covered_by = lru_cache(None)(partial(pile.overlapping, least_share=_MOSTLY))
        self._skipped: set[int] = set()
        self._upheld: set[tuple[Key, str]] = set()  # labels that were given a second time, and are doubted no more
        self._offered: set[int] = set()  # as worth labelling
        self._guesses: dict[int, list[str]] = {}  # of the clips that were drawn at random
        self._trend, self._rng = Trend(), np.random.default_rng()
        self._state = self._fit(labels.now())
        threading.Thread(target=self._follow, daemon=True).start()

    def summary(self) -> dict[str, Any]:
        now, state = self.labels.now(), self._state
        keys, sizes = self._clips_here(now), Counter[str]()
        for label, size in Counter(now.marks[key].label for key in keys).items():
            sizes.update(dict.fromkeys(now.names_in(label) or [""], size))
        found = dict(zip(state.labels.classes, state.fitted.found[state.is_open].sum(axis=0).tolist(), strict=True))
        return {
            "version": now.version,
            "learning": state.labels.version != now.version and not self.failure,
            "has_tags": now.has_tags,
            "knows_words": self.pile.knows_words,
            "classes": [{"name": name, "labelled": sizes[name], "found": found.get(name, 0)} for name in now.classes],
            "none": sizes[""],
            "labelled": len(keys),
            "open": int(state.is_open.sum()),
            "doubts": len(self._doubts(state)),
            "checks": score_checks(now),
            "change": state.change,
            "lost": self.labels.lost,
            "problem": self.failure,
        }

    def suggestions(self, checks: int = 1) -> list[Card]:
        """Those most worth labelling, and then as many `checks` of the finds and of the rest, drawn at random."""
        state = self.current()
        is_free = self._without_skipped(state.is_open)
        drawn = self._draw(state, is_free, checks)
        is_free[drawn] = False
        chosen = self._choose(state, is_free, BATCH - len(drawn)) if 2 * checks < BATCH else []
        # A check does not show its guess, which would sway the answer.
        hidden = [self._card(state, row) | {"guess": None, "check": True} for row in drawn]
        return [self._card(state, row) for row in chosen] + hidden

    def finds(self, name: str, offset: int) -> list[Card]:
        state = self.current()
        if name not in state.labels.classes:
            return []
        predictions, found = state.fitted.predictions, state.fitted.found[:, state.labels.classes.index(name)]
        return self._best(
            state, predictions.probabilities[:, predictions.classes.index(name)], state.is_open & found, offset
        )

    def like(self, clip: Clip, offset: int) -> list[Card]:
        state, vectors = self.current(), self.pile.vectors
        others = state.is_open.copy()
        others[self.pile.overlapping(clip, _MOSTLY)] = False
        return self._best(state, vectors @ vectors[self.pile.around(clip)].mean(axis=0), others, offset)

    def search(self, text: str, offset: int) -> list[Card]:
        state = self.current()
        return self._best(state, self._match(text), state.is_open, offset)

    def labelled(self, name: str | None, offset: int) -> list[Card]:
        """The latest first: of one class, of none with "", or of all with None."""
        state = self.current()
        keys = [
            key
            for key in reversed(state.clips)
            if name is None or name in (state.labels.names_in(state.labels.marks[key].label) or [""])
        ]
        return [self._card_of_row(state, key) for key in keys[offset : offset + PAGE]]

    def doubts(self, offset: int) -> list[Card]:
        state = self.current()
        doubts = self._doubts(state)[offset : offset + PAGE]
        return [self._card_of_row(state, key) | {"guess": names} for key, names in doubts]

    def clip(self, row: int, start: float | None, end: float | None) -> Clip:
        """A span of the video that one of the pile's clips is from, or all of it."""
        if not 0 <= row < len(self.pile.clips):
            raise PipelineError("There is no such video; load the page again.")
        clip = self.pile.clips[row]
        seconds = self.pile.descriptors.lengths[clip.video]
        if start is None or end is None or seconds < SHORTEST_WINDOW:
            return replace(clip, span=None)
        if not 0 <= start <= min(end, seconds) - SHORTEST_WINDOW + 1e-6 or end > seconds + 1:
            raise PipelineError(f"A range lies within its video, and is at least {SHORTEST_WINDOW} seconds long.")
        return replace(clip, span=Span(round(start, 3), round(min(end, seconds), 3)))

    def give(self, labels: Sequence[Given]) -> int:
        marks, names, guesses = self.labels.now().marks, dict[Key, Sequence[str] | None](), {}
        for given in labels:
            keys = self._rows_for(given.clip, marks)
            names |= dict.fromkeys(keys, given.names)
            if given.checked in self._guesses:
                guesses[keys[0]] = self._guesses[given.checked]  # copies are one check
        undoing, now = self.labels.give(names, guesses), self.labels.now().marks
        self._upheld |= {(key, marks[key].label) for key in names if key in marks and now.get(key) == marks[key]}
        return undoing

    def skip(self, rows: Sequence[int], *, skipped: bool) -> None:
        """They are not offered again until the server starts afresh."""
        rows = [row for row in rows if 0 <= row < len(self.pile.clips)]
        self._skipped = self._skipped.union(rows) if skipped else self._skipped.difference(rows)

    def current(self) -> State:
        """It waits a while for the model to catch up with the labels."""
        version = self.labels.now().version
        self.labels.wait_until(lambda: self._state.labels.version >= version or bool(self.failure), _LONGEST_WAIT)
        return self._state

    def _doubts(self, state: State) -> list[Doubted]:
        marks = state.labels.marks
        return [doubt for doubt in state.fitted.doubts if (doubt.key, marks[doubt.key].label) not in self._upheld]

    def _draw(self, state: State, is_free: np.ndarray, count: int) -> list[int]:
        is_find = state.fitted.found.any(axis=1)
        if not (is_find & is_free).any() or len(state.clips) < BATCH:
            return []
        pools = [self._rng.permutation(np.flatnonzero(kind & is_free))[:count] for kind in (is_find, ~is_find)]
        drawn: list[int] = self._rng.permutation(np.concatenate(pools)).tolist()
        self._guesses |= {row: self._names(state, state.fitted.found[row]) for row in drawn}
        return drawn

    def _choose(self, state: State, is_free: np.ndarray, count: int) -> list[int]:
        chosen = [row for row in state.suggested if is_free[row]][:count]
        if len(chosen) < min(count, is_free.sum()):  # skipping has used them up
            chosen = self._worth_labelling(state.fitted, is_free, state.labelled, count)
        self._offered.update(chosen)
        return chosen

    def _worth_labelling(self, fitted: Fitted, is_free: np.ndarray, labelled: np.ndarray, count: int) -> list[int]:
        vectors = self.pile.vectors
        return worth_labelling(fitted.predictions, vectors.__getitem__, np.flatnonzero(is_free), labelled, count)

    def _rows_for(self, clip: Clip, marks: dict[Key, Mark]) -> list[Key]:
        """A row that was typed by hand may spell the same range otherwise, such as with no end."""
        ranges = ((key, self._clip_of(key)) for key in marks if key.span) if clip.span else ()
        return [key for key, typed in ranges if typed and typed.key == clip.key] or self.pile.keys_of(clip)

    def _clips_here(self, now: Snapshot) -> dict[Key, Clip]:
        """The labelled rows that are about this pile, with one for all copies of a clip."""
        return dict({clip.key: (key, clip) for key in now.marks if (clip := self._clip_of(key))}.values())

    def _follow(self) -> None:
        while True:
            try:
                self.labels.wait_until(lambda: self.labels.now().version != self._state.labels.version, 1)
                if (now := self.labels.now()).version != self._state.labels.version:
                    time.sleep(_PAUSE)
                    if self.labels.now().version == now.version:
                        self._catch_up(now)
            except PipelineError, OSError:  # every request tells of a file that cannot be read
                self.labels.wait_until(lambda: False, 1)
            with self.labels.changed:
                self.labels.changed.notify_all()

    def _catch_up(self, now: Snapshot) -> None:
        try:
            self._state, self.failure = self._fit(now), ""
        except Exception as error:  # the labels are safe, and the page must say why nothing follows from them
            if not isinstance(error, PipelineError | OSError) and not self.failure:
                traceback.print_exc()
            self.failure = str(error) or repr(error)
            self.labels.wait_until(lambda: False, 1)

    def _fit(self, now: Snapshot) -> State:
        clips = self._clips_here(now)
        fitted = self.fitter.fit(now, clips)
        labelled = np.concatenate([np.zeros(0, int), *map(self._covered_by, clips.values())])
        is_open = self.pile.has_evidence.copy()
        is_open[labelled] = False
        suggested = self._worth_labelling(fitted, self._without_skipped(is_open), labelled, 2 * BATCH)
        change = self._trend.follow(len(self._offered.intersection(labelled.tolist())), fitted.found, is_open)
        return State(now, clips, fitted, labelled, is_open, suggested, change)

    def _without_skipped(self, is_open: np.ndarray) -> np.ndarray:
        return is_open & ~np.isin(np.arange(len(is_open)), list(self._skipped))

    def _best(self, state: State, scores: np.ndarray, allowed: np.ndarray, offset: int) -> list[Card]:
        ranked = np.flatnonzero(allowed)[np.argsort(-scores[allowed], kind="stable")]
        return [self._card(state, row) for row in ranked[offset : offset + PAGE].tolist()]

    def _card(self, state: State, row: int) -> Card:
        clip, guess = self.pile.clips[row], self._names(state, state.fitted.found[row])
        seconds = self.pile.descriptors.lengths[clip.video]
        about = {"id": row, "name": clip.name, "seconds": seconds, "span": clip.span}
        return about | {"label": None, "guess": guess if guess or state.clips else None, "check": False}

    def _card_of_row(self, state: State, key: Key) -> Card:
        clip, names = state.clips[key], state.labels.names_in(state.labels.marks[key].label)
        card = self._card(state, int(self.pile.around(clip)[0]))
        return card | {"span": clip.span, "label": names, "guess": None}

    @staticmethod
    def _names(state: State, members: np.ndarray) -> list[str]:
        return [state.labels.classes[column] for column in np.flatnonzero(members)]
