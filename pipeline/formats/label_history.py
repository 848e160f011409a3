"""All that was done on the labelling page: for undoing it, and for telling an older labels file from an edit."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.collection.entries import NO_TAGS, Span
from pipeline.collection.labels import other_of
from pipeline.errors import PipelineError
from pipeline.formats.label_history_migration import earlier_classes, migrate_step
from pipeline.storage.files import share, write_errors
from pipeline.storage.lookup import exists

type Subject = tuple[str, Span | None]  # a video's content, or else its path


class Mark(NamedTuple):
    """What the file says of a clip."""

    label: str = ""  # or its tags as one text
    spot_check: str = ""  # the model's answer at the time, if the clip was drawn at random
    check_number: int = 0  # which tells the latest checks, however the rows are ordered


def as_tags(mark: Mark) -> Mark:
    """Tags have their own word for "none of these"."""
    label, guess = (NO_TAGS if other_of([text]) else text for text in (mark.label, mark.spot_check))
    return mark._replace(label=label, spot_check=guess)


class Change(NamedTuple):
    subject: Subject
    path: str  # which tells copies apart, for as long as they stay where they are
    before: Mark
    after: Mark


class Classes(NamedTuple):
    slots: Sequence[str] = ()  # a class keeps its slot, and so its key and colour; a free one is empty
    first_check: int = 0  # earlier spot checks judged a model of other classes


class Step(NamedTuple):
    """One action of the user's."""

    description: str = ""  # without one, it cannot be undone
    changes: Sequence[Change] = ()
    classes: tuple[Classes, Classes] | None = None  # before and after
    skips: Mapping[str, bool] = {}  # whether each of these clips, by its key, is skipped from now on
    suggested: int = 0  # how many of the model's suggestions it answers
    view: str = ""  # the page's address at the time
    undoes: int = 0  # a step's number
    has_tags: bool = False


class LabelHistory:
    """A hidden file beside the labels file, with a line of JSON for each step."""

    def __init__(self, labels_file: Path) -> None:
        self._labels_file, self._path = labels_file, labels_file.with_name(f".{labels_file.name}.history.jsonl")
        self._size = 0  # of the file, as far as it is known
        self._read()

    def refresh(self) -> bool:
        """Read it again if someone else has added to it, and say whether they have."""
        if changed := self._size != (self._path.stat().st_size if exists(self._path) else 0):
            self._read()
        return changed

    @contextmanager
    def adding(self, step: Step) -> Iterator[None]:
        """It is on disk before the block changes the labels, so that no kill leaves a change that cannot be undone."""
        with write_errors(self._path), self._path.open("ab") as file:
            if not file.tell() and exists(self._labels_file):
                self._path.chmod(self._labels_file.stat().st_mode & 0o666)
            share(self._path)
            try:
                file.write(f"\n{json.dumps(step._asdict())}".encode())
                file.flush()
                os.fsync(file.fileno())
                yield
            except PipelineError, OSError:
                file.truncate(self._size)
                raise
            self._size = file.tell()
        self._note(step)

    def is_reverted(self, subject: Subject, label: str) -> bool:
        """Whether that label, or none, is one that the page has since replaced."""
        if (latest := self.latest.get(subject)) is None:
            return False
        return _plain(label) != _plain(latest[0].after.label) and _plain(label) in self._earlier[subject]

    def _read(self) -> None:
        self.steps: dict[int, Step] = {}  # by number, from 1
        self.standing: dict[int, Step] = {}  # those that can be undone
        self.latest: dict[Subject, tuple[Change, Step]] = {}
        self.classes, self.skipped = Classes(earlier_classes(self._labels_file)), frozenset[str]()
        self._earlier = defaultdict[Subject, set[str]](set)
        content = self._path.read_bytes() if exists(self._path) else b""
        self._size = len(content)
        for line in content.splitlines():
            with suppress(ValueError, TypeError, KeyError):  # a kill can cut a line short
                self._note(_step_of(migrate_step(json.loads(line))))

    def _note(self, step: Step) -> None:
        self.steps[number := len(self.steps) + 1] = step
        # To undo an undoing is to do the thing again.
        if not self.standing.pop(step.undoes, None) and step.description:
            self.standing[number] = step
        for change in step.changes:
            self.latest[change.subject] = change, step
            self._earlier[change.subject].add(_plain(change.before.label))
        if step.classes:
            self.classes = step.classes[1]
        if step.skips:
            self.skipped = self.skipped.difference(step.skips).union(filter(step.skips.get, step.skips))


def _step_of(record: dict[str, Any]) -> Step:
    changes = [
        Change((video, span and Span(*span)), path, Mark(*before), Mark(*after))
        for (video, span), path, before, after in record.pop("changes")
    ]
    classes = [Classes(tuple(slots), first_check) for slots, first_check in record.pop("classes", None) or ()]
    return Step(changes=changes, classes=(classes[0], classes[1]) if classes else None, **record)


def _plain(label: str) -> str:
    return as_tags(Mark(label)).label
