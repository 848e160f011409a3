"""What the page offers: it follows the labels with the quick model, and says how far that can be trusted."""

import threading
import traceback
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from pipeline.analysis.learner import Beliefs
from pipeline.analysis.scores import accuracy_interval
from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Span
from pipeline.collection.ranges import gaps_in
from pipeline.errors import SHORTEST_WINDOW, PipelineError
from pipeline.formats.label_file import Key
from pipeline.formats.predictions import Answer
from pipeline.pages.labelling.labels import Labels, Snapshot
from pipeline.pages.labelling.pile import Pile
from pipeline.stages.names import texts_of
from pipeline.stages.workspace import Workspace

Card = dict[str, Any]
BATCH, PAGE = 12, 24  # cards of the model's choosing, and of a list
_LONGEST_WAIT = 20  # seconds, for the model to catch up
_CHECKS_KEPT = 20  # of each kind; older ones judged a poorer model
_LABELS_PER_TREND = 10


@dataclass(frozen=True)
class _Model:
    """The quick model after one version of the labels."""

    labels: Snapshot
    beliefs: Beliefs
    keys: list[Key]  # of its examples
    covering: dict[int, Key]  # the row of the manifest that labels each clip
    is_open: np.ndarray  # which clips have evidence and no label
    suggested: list[int]


class Session:
    def __init__(self, workspace: Workspace, pile: Pile, labels: Labels) -> None:
        self.pile, self.labels, self._workspace = pile, labels, workspace
        self.failure = ""  # why the model has stopped following
        self._place, self._match = lru_cache(None)(pile.place), lru_cache(200)(lambda text: pile.matches([text]))
        self._skipped: set[int] = set()
        self._offered: set[int] = set()  # as worth labelling
        self._guesses: dict[Key, str] = {}  # of the clips that were drawn at random
        self._history: list[tuple[int, np.ndarray]] = []  # the finds, by how many offered clips had been labelled
        self._rng = np.random.default_rng()
        self._model = self._fit(labels.now())
        threading.Thread(target=self._follow, daemon=True).start()

    def summary(self) -> dict[str, Any]:
        now, model = self.labels.now(), self._model
        sizes = Counter[str]()
        for label, size in Counter(mark.label for mark in now.marks.values()).items():
            sizes.update(dict.fromkeys(now.names_in(label) or [""], size))
        found = dict(zip(model.labels.classes, model.beliefs.found[model.is_open].sum(axis=0).tolist(), strict=True))
        return {
            "version": now.version,
            "learning": model.labels.version != now.version and not self.failure,
            "has_tags": now.has_tags,
            "knows_words": self.pile.knows_words,
            "classes": [{"name": name, "labelled": sizes[name], "found": found.get(name, 0)} for name in now.classes],
            "none": sizes[""],
            "labelled": len(now.marks),
            "open": int(model.is_open.sum()),
            "doubts": len(model.beliefs.doubts),
            "checks": _score_checks(now),
            "change": self._recent_change(model),
            "lost": self.labels.lost,
            "problem": self.failure,
        }

    def suggestions(self, checks: int = 1) -> list[Card]:
        """Those most worth labelling, and then as many `checks` of the finds and of the rest, drawn at random."""
        model = self._current()
        is_find, is_free = model.beliefs.found.any(axis=1), model.is_open.copy()
        is_free[list(self._skipped)] = False
        drawn: list[int] = []
        if (is_find & is_free).any() and len(model.keys) >= BATCH:
            for pool in (is_find & is_free, ~is_find & is_free):
                drawn += self._rng.permutation(np.flatnonzero(pool))[:checks].tolist()
        for row in drawn:
            guess = model.labels.label_of(self._names(model, model.beliefs.found[row]))
            self._guesses |= dict.fromkeys(self.pile.keys_of(self.pile.clips[row]), guess)
        wanted = BATCH - 2 * checks if drawn else BATCH * (2 * checks < BATCH)
        chosen = [row for row in model.suggested if is_free[row] and row not in drawn][:wanted]
        self._offered.update(chosen)
        # A check does not show its guess, which would sway the answer.
        checked = [
            self._card(model, row) | {"guess": None, "check": True} for row in self._rng.permutation(drawn).tolist()
        ]
        return [self._card(model, row) for row in chosen] + checked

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
            for example, found in model.beliefs.doubts[offset : offset + PAGE]
        ]

    def answers(self) -> list[Answer]:
        """The labels, and the finds in what those leave of each video, for every copy of it and in order of time."""
        model, span_of = self._current(), self.pile.descriptors.span
        answers, taken = defaultdict[Video, list[Answer]](list), defaultdict[Video, list[Span]](list)

        def add(clip: Clip, whole: Span, names: list[str], confidence: float) -> None:
            gaps = [gap for gap in gaps_in(whole, taken[clip.video]) if gap == whole or gap.end - gap.start >= 1]
            for gap in gaps if names else ():
                answers[clip.video].append(Answer(replace(clip, span=gap), names[0], confidence, tags=tuple(names)))
            taken[clip.video] += [whole] * (confidence == 1)

        # A later label wins, and a range wins over its whole video.
        for key in sorted(model.keys, key=lambda key: key.span is not None)[::-1]:
            card = self._card_of_row(model, key)
            clip = replace(self.pile.clips[card["id"]], span=None)
            add(clip, card["span"] or span_of(clip), card["label"], 1)
        for row in np.flatnonzero(model.is_open & model.beliefs.found.any(axis=1)).tolist():
            confidence, clip = min(float(model.beliefs.scores[row].max()), 0.99), self.pile.clips[row]
            add(clip, span_of(clip), self._names(model, model.beliefs.found[row]), confidence)
        copies = {clip.path: clip for clip in self.pile.descriptors.clip_set.clips}.values()
        return [
            answer._replace(clip=replace(copy, span=answer.clip.span))
            for copy in copies
            for answer in sorted(answers[copy.video], key=lambda answer: span_of(answer.clip))
        ]

    def clip(self, row: int, start: float | None, end: float | None) -> Clip:
        """A span of the video that one of the pile's clips is from, or all of it."""
        if not 0 <= row < len(self.pile.clips):
            raise PipelineError("There is no such video; load the page again.")
        clip = self.pile.clips[row]
        if start is None or end is None:
            return replace(clip, span=None)
        seconds = self.pile.descriptors.lengths[clip.video]
        if not 0 <= start <= min(end, seconds) - SHORTEST_WINDOW + 1e-6 or end > seconds + 1:
            raise PipelineError(f"A range lies within its video, and is at least {SHORTEST_WINDOW} seconds long.")
        return replace(clip, span=Span(round(start, 3), round(end, 3)))

    def give(self, labels: Sequence[tuple[Clip, Sequence[str] | None]]) -> int:
        marks = self.labels.now().marks
        names = {key: own for clip, own in labels for key in self._rows_for(clip, marks)}
        return self.labels.give(names, self._guesses)

    def skip(self, rows: Sequence[int], *, skipped: bool) -> None:
        """They are not offered again until the server starts afresh."""
        rows = [row for row in rows if 0 <= row < len(self.pile.clips)]
        self._skipped = self._skipped.union(rows) if skipped else self._skipped.difference(rows)

    def _rows_for(self, clip: Clip, marks: dict[Key, Any]) -> list[Key]:
        """A row that was typed by hand may spell the same range otherwise, such as with no end."""
        typed = (key for key in marks if clip.span and key.span and self._span_of(key) == (clip.video, clip.span))
        return list(typed) or self.pile.keys_of(clip)

    def _span_of(self, key: Key) -> tuple[Video, Span] | None:
        if not (placed := self._place(key)) or not key.span:
            return None
        video = self.pile.clips[placed[0].rows[0]].video
        end = key.span.end if np.isfinite(key.span.end) else self.pile.descriptors.lengths[video]
        return video, Span(round(key.span.start, 3), round(end, 3))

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
        if not any(row not in self._skipped for row in self._model.suggested[BATCH - 1 :]) and self._skipped:
            self._model = self._fit(self._model.labels)
        return self._model

    def _fit(self, now: Snapshot) -> _Model:
        keys, examples, covering, seen = [], [], dict[int, Key](), set()
        members = {label: np.isin(now.classes, now.names_in(label)) for label in {m.label for m in now.marks.values()}}
        for key, mark in now.marks.items():
            if (placed := self._place(key)) and (content := (placed[0].rows[0], key.span)) not in seen:
                seen.add(content)
                keys.append(key)
                examples.append(placed[0]._replace(members=members[mark.label]))
                covering |= dict.fromkeys(placed[1].tolist(), key)
        learner, texts = self.pile.learner, texts_of(self._workspace, now.classes)
        by_name = self.pile.knows_words and self._workspace.settings.classes.use_names
        matches = [self._match(text) if by_name else np.zeros((len(self.pile.clips), 1)) for text in texts]
        beliefs = learner.fit(examples, np.hstack([learner.features[:, :0], *matches]), exclusive=not now.has_tags)
        is_open, labelled = learner.has_evidence.copy(), np.array(list(covering), int)
        is_open[labelled] = False
        candidates = np.setdiff1d(np.flatnonzero(is_open), list(self._skipped))
        suggested = learner.worth_labelling(beliefs, candidates, labelled, 2 * BATCH)
        step = len(self._offered & covering.keys())
        history = [own for own in self._history if own[0] < step and own[1].shape == beliefs.found.shape]
        self._history = [*history[-_LABELS_PER_TREND:], (step, beliefs.found)]
        return _Model(now, beliefs, keys, covering, is_open, suggested)

    def _recent_change(self, model: _Model) -> dict[str, float] | None:
        """The share of the finds that the latest suggested labels have changed. Confirming finds would flatter it."""
        *earlier, (step, found) = self._history
        before = [own for own in earlier if own[0] <= step - _LABELS_PER_TREND]
        if not before or not found[model.is_open].any():
            return None
        then, now = before[-1][1][model.is_open], found[model.is_open]
        return {
            "labels": step - before[-1][0],
            "share": float((then != now).any(axis=1).sum() / (then | now).any(axis=1).sum()),
        }

    def _best(self, model: _Model, scores: np.ndarray, allowed: np.ndarray, offset: int) -> list[Card]:
        ranked = np.flatnonzero(allowed)[np.argsort(-scores[allowed], kind="stable")]
        return [self._card(model, row) for row in ranked[offset : offset + PAGE].tolist()]

    def _card(self, model: _Model, row: int) -> Card:
        clip, guess = self.pile.clips[row], self._names(model, model.beliefs.found[row])
        seconds = self.pile.descriptors.lengths[clip.video]
        about = {"id": row, "name": clip.name, "seconds": seconds, "span": clip.span}
        return about | {"label": None, "guess": guess if guess or model.keys else None, "check": False}

    def _card_of_row(self, model: _Model, key: Key) -> Card:
        placed, spanned = self._place(key), self._span_of(key)
        card = self._card(model, int(placed[0].rows[0]) if placed else 0)
        return card | {
            "span": spanned and spanned[1],
            "label": model.labels.names_in(model.labels.marks[key].label),
            "guess": None,
        }

    @staticmethod
    def _names(model: _Model, members: np.ndarray) -> list[str]:
        return [model.labels.classes[column] for column in np.flatnonzero(members)]


def _score_checks(now: Snapshot) -> dict[str, Any]:
    """Labels that were chosen for their difficulty are no fair test, so only clips drawn at random count.

    Each was guessed before its label was known.
    """
    right: dict[str, list[bool]] = {"finds": [], "rest": []}
    for label, guess in now.marks.values():
        if guess:
            names = now.names_in(guess)
            right["finds" if names else "rest"].append(
                set(names) <= set(now.names_in(label)) if names else not now.names_in(label)
            )
    latest = {kind: np.array(own[-_CHECKS_KEPT:]) for kind, own in right.items() if own}
    return {
        kind: {"checked": len(own), "right": int(own.sum()), "interval": accuracy_interval(own, np.arange(len(own)))}
        for kind, own in latest.items()
    }
