"""The user's labels and classes. Each change is on disk before it is acknowledged, and can be undone."""

import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from pipeline.collection.entries import (
    NO_TAGS,
    TAG_SEPARATOR,
    is_spreadsheet_error,
    is_structure,
    parse_label,
    parse_tags,
)
from pipeline.collection.labels import OTHER, other_of, plain
from pipeline.errors import MAX_CLASSES, PipelineError
from pipeline.formats.label_file import Key, LabelFile
from pipeline.formats.label_history import Mark, as_tags
from pipeline.storage.files import write_json

_LONGEST_NAME = 80
_NOT_IN_A_NAME = re.compile(r"[;,|\x00-\x1f\ud800-\udfff]")


@dataclass(frozen=True)
class Snapshot:
    version: int
    marks: dict[Key, Mark]
    classes: list[str]  # in the order of their keys, without "none of these"
    has_tags: bool

    def mark(self, key: Key) -> Mark:
        return self.marks.get(key, Mark())

    def names_in(self, label: str) -> list[str]:
        """The classes of a label. It has none if it says "none of these"."""
        if self.has_tags:
            return [name for name in label.split(TAG_SEPARATOR) if name and name != NO_TAGS]
        return [label] if label and not other_of([label]) else []

    def label_of(self, names: Sequence[str]) -> str:
        if self.has_tags:
            return parse_tags(names or [NO_TAGS])["label"]
        return names[0] if names else other_of({mark.label for mark in self.marks.values()}) or OTHER


@dataclass(frozen=True)
class _Change:
    before: dict[Key, Mark]
    after: Mapping[Key, Mark]
    classes_before: list[str]
    classes_after: list[str]


class Labels:
    """Safe to call from any thread. The file is the truth: each call first looks for changes by other programs."""

    def __init__(self, file: LabelFile) -> None:
        self.file, self.changed = file, threading.Condition()
        self._lost: dict[Key, Mark] = {}  # labels that another program removed, or set back
        self._loss_number, self._lost_tags = 0, False
        self._order_file = file.path.with_name(f".{file.path.name}.classes.json")  # some may have no label yet
        self._changes: dict[int, _Change] = {}
        self._numbers = count(1)
        self._now = Snapshot(0, {}, [], file.has_tags)
        classes = []
        with suppress(OSError, ValueError, TypeError):
            classes = list(map(str, json.loads(self._order_file.read_bytes())))
        self._publish(classes)

    @property
    def lost(self) -> tuple[int, int] | None:
        """How many labels another program has removed or set back, and the number that undoes that."""
        return (len(self._lost), self._loss_number) if self._lost else None

    def now(self) -> Snapshot:
        with self.changed:
            if self.file.refresh():
                self._publish(self._now.classes)
            return self._now

    def give(self, names: Mapping[Key, Sequence[str] | None], guesses: Mapping[Key, Sequence[str]]) -> int:
        """No names mean "none of these", and None takes a label away. Gives the number that undoes it.

        `guesses` are the model's, for those that are spot checks.
        """
        with self.changed:
            now = self.now()
            labels = {
                given: now.label_of(given) for given in {tuple(given) for given in names.values() if given is not None}
            }
            for given in labels:
                if strangers := [name for name in given if name not in now.classes]:
                    raise PipelineError(f"There is no class {strangers[0]!r} any more; choose another.")
                if len(given) > 1 and not now.has_tags:
                    raise PipelineError("A video has one class, unless you allow several tags.")
            numbers = count(1 + max((mark.check_number for mark in now.marks.values()), default=0))

            def marked(key: Key, label: str) -> Mark:
                if key in guesses and not now.mark(key).spot_check:
                    return Mark(label, now.label_of(guesses[key]), next(numbers))
                return now.mark(key)._replace(label=label)

            marks = {
                key: Mark() if given is None else marked(key, labels[tuple(given)]) for key, given in names.items()
            }
            return self._change(marks, now.classes)

    def add_class(self, text: str) -> int:
        with self.changed:
            classes = self.now().classes
            if (name := _checked(text, classes)) in classes:
                raise PipelineError(f"There is a class {name!r} already.")
            if len(classes) + 1 >= MAX_CLASSES:
                raise PipelineError(f"The limit is {MAX_CLASSES:,} classes.")
            return self._change({}, [*classes, name])

    def rename_class(self, old: str, text: str | None) -> int:
        """To another class's name, it merges the two. To None, its videos lose that label."""
        with self.changed:
            now = self.now()
            new = [] if text is None else [_checked(text, [name for name in now.classes if name != old])]

            def replaced(names: Sequence[str]) -> list[str]:
                return list(dict.fromkeys(kept for name in names for kept in (new if name == old else [name])))

            def relabelled(label: str) -> str:
                if old not in (names := now.names_in(label)):
                    return label
                return now.label_of(left) if (left := replaced(names)) else ""

            def renamed(mark: Mark) -> Mark:
                label, guess = relabelled(mark.label), relabelled(mark.spot_check)
                return Mark(label, guess, mark.check_number) if label and guess else Mark(label)

            marks = {key: changed for key, mark in now.marks.items() if (changed := renamed(mark)) != mark}
            return self._change(marks, replaced(now.classes))

    def allow_tags(self) -> None:
        with self.changed:
            if bad := [name for name in self.now().classes if _NOT_IN_A_NAME.search(name) or plain(name) == NO_TAGS]:
                raise PipelineError(f"{bad[0]!r} cannot be a tag's name; rename it first.")
            self.file.allow_tags()
            self._publish(self._now.classes, is_ours=True)

    def undo(self, number: int) -> None:
        """What a second tab or an editor has changed since then stays as it is."""
        with self.changed:
            now = self.now()
            if number == self._loss_number:
                self._put_back()
                return
            if not (change := self._changes.get(number)):
                raise PipelineError("That cannot be undone any more.")
            marks = {key: mark for key, mark in change.before.items() if now.mark(key) == change.after[key]}
            if change.before and not marks:
                raise PipelineError("That was changed elsewhere meanwhile, so it was not undone.")
            classes = now.classes
            if change.classes_before != change.classes_after:
                classes = change.classes_before + [name for name in classes if name not in change.classes_after]
            self._change(marks, classes)
            self._changes.pop(number, None)

    def accept_losses(self) -> None:
        """The file is meant to be as it is."""
        with self.changed:
            now = self.now()
            self._change({key: now.mark(key) for key in self._lost}, now.classes)

    def wait_until(self, is_done: Callable[[], bool], seconds: float) -> None:
        with self.changed:
            self.changed.wait_for(is_done, seconds)

    def _put_back(self) -> None:
        if self._lost and self._lost_tags:  # the older copy may be from before tags were allowed
            self.file.allow_tags()
        marks = {key: as_tags(mark) if self.file.has_tags else mark for key, mark in self._lost.items()}
        self._change(marks, self._now.classes)

    def _change(self, marks: Mapping[Key, Mark], classes: list[str]) -> int:
        before = self.file.change(marks) if marks else {}
        if classes != self._now.classes:
            write_json(self._order_file, classes)
        self._lost = {key: mark for key, mark in self._lost.items() if key not in marks}
        self._changes[number := next(self._numbers)] = _Change(before, marks, self._now.classes, classes)
        self._publish(classes, is_ours=True)
        return number

    def _note_losses(self, marks: Mapping[Key, Mark]) -> None:
        """A spreadsheet that was open meanwhile saves its older copy over the newer labels."""
        gone, reverted = {key: mark for key, mark in self._now.marks.items() if key not in marks}, self.file.reverted()
        still = {key: mark for key, mark in self._lost.items() if mark.label and key not in marks}
        lost = still | {key: change.after for key, change in reverted.items()} | gone
        if lost.keys() - self._lost.keys():
            had_tags = self._now.has_tags or any(change.has_tags for change in reverted.values())
            self._lost_tags, self._loss_number = had_tags or (self._lost_tags and bool(still)), next(self._numbers)
        self._lost = lost

    def _publish(self, classes: Sequence[str], *, is_ours: bool = False) -> None:
        marks, earlier = dict(self.file.marks), self._now
        if not is_ours:
            self._note_losses(marks)
        if earlier.has_tags != self.file.has_tags:
            self._changes.clear()
        now = Snapshot(earlier.version + 1, marks, [], self.file.has_tags)
        used = {name for label in {mark.label for mark in marks.values()} for name in now.names_in(label)}
        now.classes.extend(dict.fromkeys([*classes, *sorted(used)]))
        with self.changed:
            self._now = now
            self.changed.notify_all()


def _checked(text: str, classes: Sequence[str]) -> str:
    """As a manifest would read it back. A name that differs from a class's only in case or spacing is that class's."""
    name = parse_label(" ".join(text.split()))
    if not name or len(name) > _LONGEST_NAME or _NOT_IN_A_NAME.search(name):
        raise PipelineError(f"Give a name of 1 to {_LONGEST_NAME} characters, with no comma, semicolon or bar.")
    if is_spreadsheet_error(name) or is_structure(name):
        raise PipelineError(f"{name!r} would be read as a spreadsheet's error or as JSON; choose another name.")
    if plain(name) in (OTHER, NO_TAGS):
        raise PipelineError(f"“None of these” stands for {name!r}; choose another name.")
    return next((known for known in classes if plain(known) == plain(name)), name)
