"""What the page offers: it follows the labels with the quick model, and says how far that can be trusted."""

import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.learner import Beliefs
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import NO_TAGS, Span
from pipeline.errors import SHORTEST_WINDOW, PipelineError
from pipeline.formats.label_file import Key
from pipeline.formats.label_history import Mark
from pipeline.formats.predictions import Answer
from pipeline.pages.labelling.figures import Trend, score_checks
from pipeline.pages.labelling.labels import Labels, Snapshot
from pipeline.pages.labelling.pile import Pile
from pipeline.pages.labelling.sorting import Claim, settle
from pipeline.stages.names import texts_of
from pipeline.stages.workspace import Workspace

type Card = dict[str, Any]
BATCH, PAGE = 12, 24  # cards of the model's choosing, and of a list
_LONGEST_WAIT = 20  # seconds, for the model to catch up
_SUREST_FIND = 0.99  # a confidence of 1 is a label


@dataclass(frozen=True)
class _Model:
    """The quick model after one version of the labels."""

    labels: Snapshot
    beliefs: Beliefs
    keys: list[Key]  # of its examples
    covering: dict[int, Key]  # the row of the manifest that labels each clip
    is_open: np.ndarray  # which clips have evidence and no label
    suggested: list[int]
    change: dict[str, float] | None  # of the finds, by the latest labels


class Given(NamedTuple):
    clip: Clip
    names: Sequence[str] | None  # as `Labels.give` takes them
    checked: int | None = None  # the pile's clip, if it was shown as a spot check


class Session:
    def __init__(self, workspace: Workspace, pile: Pile, labels: Labels) -> None:
        self.pile, self.labels, self._workspace = pile, labels, workspace
        self.failure = ""  # why the model has stopped following
        self._place, self._match = lru_cache(None)(pile.place), lru_cache(200)(pile.match)
        self._content_of = lru_cache(None)(self._find_content)
        self._skipped: set[int] = set()
        self._upheld: set[tuple[Key, str]] = set()  # labels that were given a second time, and are doubted no more
        self._offered: set[int] = set()  # as worth labelling
        self._guesses: dict[int, list[str]] = {}  # of the clips that were drawn at random
        self._trend, self._rng = Trend(), np.random.default_rng()
        self._model = self._fit(labels.now())
        threading.Thread(target=self._follow, daemon=True).start()

    def summary(self) -> dict[str, Any]:
        now, model = self.labels.now(), self._model
        keys, sizes = self._keys_here(now), Counter[str]()
        for label, size in Counter(now.marks[key].label for key in keys).items():
            sizes.update(dict.fromkeys(now.names_in(label) or [""], size))
        found = dict(zip(model.labels.classes, model.beliefs.found[model.is_open].sum(axis=0).tolist(), strict=True))
        return {
            "version": now.version,
            "learning": model.labels.version != now.version and not self.failure,
            "has_tags": now.has_tags,
            "knows_words": self.pile.knows_words,
            "classes": [{"name": name, "labelled": sizes[name], "found": found.get(name, 0)} for name in now.classes],
            "none": sizes[""],
            "labelled": len(keys),
            "open": int(model.is_open.sum()),
            "doubts": len(self._doubts(model)),
            "checks": score_checks(now),
            "change": model.change,
            "lost": self.labels.lost,
            "problem": self.failure,
        }

    def suggestions(self, checks: int = 1) -> list[Card]:
        """Those most worth labelling, and then as many `checks` of the finds and of the rest, drawn at random."""
        model = self._current()
        is_free = model.is_open.copy()
        is_free[list(self._skipped)] = False
        drawn = self._draw(model, is_free, checks)
        is_free[drawn] = False
        chosen = self._choose(model, is_free, BATCH - len(drawn)) if 2 * checks < BATCH else []
        # A check does not show its guess, which would sway the answer.
        hidden = [self._card(model, row) | {"guess": None, "check": True} for row in drawn]
        return [self._card(model, row) for row in chosen] + hidden

    def finds(self, name: str, offset: int) -> list[Card]:
        model = self._current()
        if name not in model.labels.classes:
            return []
        column = model.labels.classes.index(name)
        return self._best(
            model, model.beliefs.scores[:, column], model.is_open & model.beliefs.found[:, column], offset
        )

    def like(self, clip: Clip, offset: int) -> list[Card]:
        model, placed = self._current(), self._place(self.pile.keys_of(clip)[0])
        if placed is None:
            return []
        others = model.is_open.copy()
        others[placed[1]] = False
        return self._best(model, self.pile.learner.likeness(placed[0]), others, offset)

    def search(self, text: str, offset: int) -> list[Card]:
        if not self.pile.knows_words:
            raise PipelineError("To search by words, start Label with --config pretrained.")
        model = self._current()
        return self._best(model, self._match(text)[:, 0], model.is_open, offset)

    def labelled(self, name: str | None, offset: int) -> list[Card]:
        """The latest first: of one class, of none with "", or of all with None."""
        model = self._current()
        keys = [
            key
            for key in reversed(model.keys)
            if name is None or name in (model.labels.names_in(model.labels.marks[key].label) or [""])
        ]
        return [self._card_of_row(model, key) for key in keys[offset : offset + PAGE]]

    def doubts(self, offset: int) -> list[Card]:
        model = self._current()
        return [
            self._card_of_row(model, model.keys[example]) | {"guess": self._names(model, found)}
            for example, found in self._doubts(model)[offset : offset + PAGE]
        ]

    def answers(self) -> list[Answer]:
        """The labels, and the finds in what those leave of each video, for every copy of it and in order of time."""
        model, descriptors = self._current(), self.pile.descriptors
        labels, finds = defaultdict[Video, list[Claim]](list), defaultdict[Video, list[Claim]](list)
        for key in model.keys:
            clip = self._clip_of(key)
            labels[clip.video].append(
                Claim(descriptors.span(clip), model.labels.names_in(model.labels.mark(key).label))
            )
        for row in np.flatnonzero(model.is_open & model.beliefs.found.any(axis=1)).tolist():
            clip, names = self.pile.clips[row], self._names(model, model.beliefs.found[row])
            confidence = min(float(model.beliefs.scores[row].max()), _SUREST_FIND)
            finds[clip.video].append(Claim(descriptors.span(clip), names, confidence))
        return [
            Answer(replace(copy, span=span), names[0], confidence, tags=tuple(names))
            for copy in {clip.path: clip for clip in descriptors.clip_set.clips}.values()
            for span, names, confidence in settle(labels[copy.video], finds[copy.video], has_tags=model.labels.has_tags)
        ]

    def without_tags(self) -> list[Answer]:
        """The clips that are labelled as having no tag, which a manifest of tags must say."""
        model = self._current()
        keys = (key for key in model.keys if model.labels.has_tags and model.labels.mark(key).label == NO_TAGS)
        return [Answer(self._clip_of(key), NO_TAGS, 1.0) for key in keys]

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
        return replace(clip, span=Span(round(start, 3), round(end, 3)))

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

    def _doubts(self, model: _Model) -> list[tuple[int, np.ndarray]]:
        keys, marks = model.keys, model.labels.marks
        return [own for own in model.beliefs.doubts if (keys[own[0]], marks[keys[own[0]]].label) not in self._upheld]

    def _draw(self, model: _Model, is_free: np.ndarray, count: int) -> list[int]:
        is_find = model.beliefs.found.any(axis=1)
        if not (is_find & is_free).any() or len(model.keys) < BATCH:
            return []
        pools = [self._rng.permutation(np.flatnonzero(own & is_free))[:count] for own in (is_find, ~is_find)]
        drawn: list[int] = self._rng.permutation(np.concatenate(pools)).tolist()
        self._guesses |= {row: self._names(model, model.beliefs.found[row]) for row in drawn}
        return drawn

    def _choose(self, model: _Model, is_free: np.ndarray, count: int) -> list[int]:
        chosen = [row for row in model.suggested if is_free[row]][:count]
        if len(chosen) < min(count, is_free.sum()):  # skipping has used them up
            labelled = np.array(list(model.covering), int)
            chosen = self.pile.learner.worth_labelling(model.beliefs, np.flatnonzero(is_free), labelled, count)
        self._offered.update(chosen)
        return chosen

    def _rows_for(self, clip: Clip, marks: dict[Key, Mark]) -> list[Key]:
        """A row that was typed by hand may spell the same range otherwise, such as with no end."""
        ranges = (key for key in marks if key.span and self._place(key)) if clip.span else ()
        typed = [key for key in ranges if self._content_of(key) == (clip.video, clip.span)]
        return typed or self.pile.keys_of(clip)

    def _keys_here(self, now: Snapshot) -> list[Key]:
        """The labelled rows that are about this pile, with one for all copies of a clip."""
        return list({self._content_of(key): key for key in now.marks if self._place(key)}.values())

    def _find_content(self, key: Key) -> tuple[Video, Span | None]:
        clip = self._clip_of(key)
        return clip.video, clip.span

    def _clip_of(self, key: Key) -> Clip:
        clip = self.pile.clips[self._first_row(key)]
        if not key.span:
            return replace(clip, span=None)
        end = key.span.end if np.isfinite(key.span.end) else self.pile.descriptors.lengths[clip.video]
        return replace(clip, span=Span(round(key.span.start, 3), round(end, 3)))

    def _first_row(self, key: Key) -> int:
        placed = self._place(key)
        return int(placed[0].rows[0]) if placed else 0

    def _follow(self) -> None:
        while True:
            try:
                self.labels.wait_until(lambda: self.labels.now().version != self._model.labels.version, 1)
                if (now := self.labels.now()).version != self._model.labels.version:
                    self._model = self._fit(now)
                self.failure = ""
            except Exception as error:  # the labels are safe, and the page must say why nothing follows from them
                if not isinstance(error, PipelineError | OSError) and not self.failure:
                    traceback.print_exc()
                self.failure = str(error) or repr(error)
                self.labels.wait_until(lambda: False, 1)
            with self.labels.changed:
                self.labels.changed.notify_all()

    def _current(self) -> _Model:
        version = self.labels.now().version
        self.labels.wait_until(lambda: self._model.labels.version >= version or bool(self.failure), _LONGEST_WAIT)
        return self._model

    def _fit(self, now: Snapshot) -> _Model:
        keys, examples, covering = self._keys_here(now), [], dict[int, Key]()
        members = {label: np.isin(now.classes, now.names_in(label)) for label in {m.label for m in now.marks.values()}}
        for key in keys:
            if placed := self._place(key):
                examples.append(placed[0]._replace(members=members[now.marks[key].label]))
                covering |= dict.fromkeys(placed[1].tolist(), key)
        learner, texts = self.pile.learner, texts_of(self._workspace, now.classes)
        by_name = self.pile.knows_words and self._workspace.settings.classes.use_names
        matches = [self._match(text) if by_name else np.zeros((len(self.pile.clips), 1)) for text in texts]
        beliefs = learner.fit(examples, np.hstack([learner.features[:, :0], *matches]), exclusive=not now.has_tags)
        is_open, labelled = learner.has_evidence.copy(), np.array(list(covering), int)
        is_open[labelled] = False
        candidates = np.setdiff1d(np.flatnonzero(is_open), list(self._skipped))
        suggested = learner.worth_labelling(beliefs, candidates, labelled, 2 * BATCH)
        change = self._trend.follow(len(self._offered & covering.keys()), beliefs.found, is_open)
        return _Model(now, beliefs, keys, covering, is_open, suggested, change)

    def _best(self, model: _Model, scores: np.ndarray, allowed: np.ndarray, offset: int) -> list[Card]:
        ranked = np.flatnonzero(allowed)[np.argsort(-scores[allowed], kind="stable")]
        return [self._card(model, row) for row in ranked[offset : offset + PAGE].tolist()]

    def _card(self, model: _Model, row: int) -> Card:
        clip, guess = self.pile.clips[row], self._names(model, model.beliefs.found[row])
        seconds = self.pile.descriptors.lengths[clip.video]
        about = {"id": row, "name": clip.name, "seconds": seconds, "span": clip.span}
        return about | {"label": None, "guess": guess if guess or model.keys else None, "check": False}

    def _card_of_row(self, model: _Model, key: Key) -> Card:
        names, card = model.labels.names_in(model.labels.marks[key].label), self._card(model, self._first_row(key))
        return card | {"span": self._clip_of(key).span, "label": names, "guess": None}

    @staticmethod
    def _names(model: _Model, members: np.ndarray) -> list[str]:
        return [model.labels.classes[column] for column in np.flatnonzero(members)]
