"""The user's labels, classes and skips. Each change is on disk before it is acknowledged, and can be undone."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

from pipeline.collection.entries import NO_TAGS, TAG_SEPARATOR, parse_tags
from pipeline.collection.labels import OTHER, other_of
from pipeline.errors import MAX_CLASSES, PipelineError
from pipeline.formats.label_file import Key, LabelFile
from pipeline.formats.label_history import Classes, Mark, Step, as_tags
from pipeline.pages.labelling.classes import check_tags, checked_name, with_classes
from pipeline.pages.page import counted


@dataclass(frozen=True)
class Snapshot:
    version: int
    marks: dict[Key, Mark]
    slots: Sequence[str]  # the classes by their keys, without "none of these"; a free one is empty
    has_tags: bool
    first_check: int = 0  # earlier spot checks judged a model of other classes
    skipped: frozenset[str] = frozenset()  # clips' keys

    @cached_property
    def classes(self) -> list[str]:
        return list(filter(None, self.slots))

    @property
    def next_check(self) -> int:
        return max(self.first_check, 1 + max((mark.check_number for mark in self.marks.values()), default=0))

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

    def count_of(self, name: str) -> int:
        return sum(name in self.names_in(mark.label) for mark in self.marks.values())


class Labels:
    """Safe to call from any thread. The file is the truth: each call first looks for changes by other programs.

    Each method that changes something gives the number of its step, which `undo` takes.
    """

    def __init__(self, file: LabelFile) -> None:
        self.file, self.history, self.changed = file, file.history, threading.Condition()
        self._lost: dict[Key, Mark] = {}  # labels that another program removed, or set back
        self._loss_number, self._lost_tags = -1, False
        self._now = Snapshot(0, {}, (), file.has_tags)
        self._publish()

    @property
    def lost(self) -> tuple[int, int] | None:
        """How many labels another program has removed or set back, and the number that undoes that."""
        return (len(self._lost), self._loss_number) if self._lost else None

    @property
    def last_step(self) -> tuple[int, str] | None:
        """The number and the description of the latest that can be undone."""
        with self.changed:
            return next(((n, step.description) for n, step in reversed(self.history.standing.items())), None)

    def now(self) -> Snapshot:
        with self.changed:
            if self.file.refresh():
                self._publish()
            return self._now

    def give(
        self, names: Mapping[Key, Sequence[str] | None], guesses: Mapping[Key, Sequence[str]], step: Step | None = None
    ) -> int:
        """No names mean "none of these", and None takes a label away. `guesses` are the model's, for spot checks."""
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
            numbers = count(now.next_check)

            def marked(key: Key, label: str) -> Mark:
                if key in guesses and not now.mark(key).spot_check:
                    return Mark(label, now.label_of(guesses[key]), next(numbers))
                return now.mark(key)._replace(label=label)

            marks = {
                key: Mark() if given is None else marked(key, labels[tuple(given)]) for key, given in names.items()
            }
            return self.record(step or Step(f"Changed {counted(len(marks), 'label')}"), marks)

    def add_class(self, *texts: str) -> int:
        with self.changed:
            now = self.now()
            names = [checked_name(text, now.classes) for text in texts]
            if known := [name for name in names if name in now.classes]:
                raise PipelineError(f"There is a class {known[0]!r} already.")
            step = Step(f"Added the {'classes' if names[1:] else 'class'} {', '.join(names)}")
            return self.record(step, {}, _with_new(now, names))

    def give_one_class(self, name: str, keys: Sequence[Key], step: Step) -> int:
        """If the class is new, the same step adds it."""
        with self.changed:
            now = self.now()
            marks = dict.fromkeys(keys, Mark(now.label_of([name])))
            return self.record(step, marks, None if name in now.classes else _with_new(now, [name]))

    def rename_class(self, old: str, text: str | None) -> int:
        """To another class's name, it merges the two. To None, its videos lose that label."""
        with self.changed:
            now = self.now()
            if old not in now.classes:
                raise PipelineError(f"There is no class {old!r} any more.")
            others = [name for name in now.classes if name != old]
            new = "" if text is None else checked_name(text, others)

            def relabelled(label: str) -> str:
                if old not in (names := now.names_in(label)):
                    return label
                left = list(filter(None, dict.fromkeys(new if name == old else name for name in names)))
                return now.label_of(left) if left else ""

            def renamed(mark: Mark) -> Mark:
                label, guess = relabelled(mark.label), relabelled(mark.spot_check)
                return Mark(label, guess, mark.check_number) if label and guess else Mark(label)

            marks = {key: changed for key, mark in now.marks.items() if (changed := renamed(mark)) != mark}
            if new and new not in others:
                description, successor, first_check = f"Renamed {old} to {new}", new, now.first_check
            else:
                removal = f"Removed {old} and its {counted(now.count_of(old), 'label')}"
                description, successor, first_check = f"Merged {old} into {new}" if new else removal, "", now.next_check
            slots = tuple(successor if name == old else name for name in now.slots)
            return self.record(Step(description), marks, Classes(slots, first_check))

    def allow_tags(self) -> None:
        with self.changed:
            check_tags(self.now().classes)
            self.file.allow_tags()
            self._publish(is_ours=True)

    def undo(self, number: int) -> int:
        """What a second tab or an editor has changed since then stays as it is. Undoing the result does it again."""
        with self.changed:
            self.now()
            if number == self._loss_number:
                return self._restore(Step(f"Put back {counted(len(self._lost), 'label')}"), self._lost, self._lost_tags)
            step = self.history.steps.get(number)
            if not step or any(later.undoes == number for later in self.history.steps.values()):
                raise PipelineError("That was undone already.")
            now, marks = self._now, dict[Key, Mark]()
            for change in step.changes:
                untouched = (key for key in self.file.keys_of(change) if _is_same(now.mark(key), change.after))
                marks |= dict.fromkeys(untouched, change.before)
            classes = _reverted(now, *step.classes) if step.classes else None
            skips = {key: not is_skipped for key, is_skipped in step.skips.items()}
            undoing = Step(step.description, skips=skips, view=step.view, undoes=number)
            undone = self._restore(undoing, marks, step.has_tags, classes)
            if step.changes and not marks:
                raise PipelineError(f"Not undone, since it was changed elsewhere meanwhile: {step.description}.")
            return undone

    def accept_losses(self) -> None:
        """The file is meant to be as it is."""
        with self.changed:
            now = self.now()
            self.record(Step(), {key: now.mark(key) for key in self._lost})

    def record(self, step: Step, marks: Mapping[Key, Mark], classes: Classes | None = None) -> int:
        with self.changed:
            before = Classes(self._now.slots, self._now.first_check)
            if classes or before != self.history.classes:  # an editor may have brought a class
                step = step._replace(classes=(before, classes or before))
            number = self.file.change(marks, step)
            self._lost = {key: mark for key, mark in self._lost.items() if key not in marks}
            self._publish(is_ours=True)
            return number

    def since_suggestions(self, count: int) -> tuple[int, set[Key]]:
        """How many of the last `count` answers to suggestions there are, and the rows first labelled since those."""
        with self.changed:
            answered, keys = 0, set[Key]()
            for step in reversed(self.history.standing.values()):
                if answered >= count:
                    break
                answered += step.suggested
                keys.update(key for new in step.changes if not new.before.label for key in self.file.keys_of(new))
            return answered, keys

    def wait_until(self, is_done: Callable[[], bool], seconds: float) -> None:
        with self.changed:
            self.changed.wait_for(is_done, seconds)

    def _restore(self, step: Step, marks: Mapping[Key, Mark], were_tags: bool, classes: Classes | None = None) -> int:
        if marks and were_tags and not self.file.has_tags:  # an older copy may be from before tags were allowed
            self.file.allow_tags()
        return self.record(
            step, {k: as_tags(mark) if self.file.has_tags else mark for k, mark in marks.items()}, classes
        )

    def _note_losses(self, marks: Mapping[Key, Mark]) -> None:
        """A spreadsheet that was open meanwhile saves its older copy over the newer labels."""
        gone, reverted = {key: mark for key, mark in self._now.marks.items() if key not in marks}, self.file.reverted()
        still = {key: mark for key, mark in self._lost.items() if mark.label and key not in marks}
        lost = still | {key: change.after for key, (change, _) in reverted.items()} | gone
        if lost.keys() - self._lost.keys():
            had_tags = self._now.has_tags or any(step.has_tags for _, step in reverted.values())
            self._lost_tags, self._loss_number = had_tags or (self._lost_tags and bool(still)), self._loss_number - 1
        self._lost = lost

    def _publish(self, *, is_ours: bool = False) -> None:
        marks, (slots, first_check) = dict(self.file.marks), self.history.classes
        if not is_ours:
            self._note_losses(marks)
        now = Snapshot(self._now.version + 1, marks, slots, self.file.has_tags, first_check, self.history.skipped)
        used = {name for label in {mark.label for mark in marks.values()} for name in now.names_in(label)}
        if not used.issubset(slots):
            first_check = now.next_check if slots else first_check
            now = replace(now, slots=with_classes(slots, sorted(used)), first_check=first_check)
        with self.changed:
            self._now = now
            self.changed.notify_all()


def _with_new(now: Snapshot, names: Sequence[str]) -> Classes:
    if len(now.classes) + len(names) >= MAX_CLASSES:
        raise PipelineError(f"The limit is {MAX_CLASSES:,} classes.")
    return Classes(with_classes(now.slots, names), now.next_check)


def _is_same(one: Mark, other: Mark) -> bool:
    return as_tags(one).label == as_tags(other).label


def _reverted(now: Snapshot, before: Classes, after: Classes) -> Classes:
    """Classes that have come since then stay."""
    if tuple(now.slots) == after.slots:
        return before if now.first_check == after.first_check else before._replace(first_check=now.next_check)
    return Classes(with_classes(before.slots, [n for n in now.classes if n not in after.slots]), now.next_check)
