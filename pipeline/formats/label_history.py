"""Every label that the page has changed, by which an older copy of the labels file is told from an edit."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.entries import NO_TAGS, Span
from pipeline.collection.labels import other_of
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
    before: str
    after: Mark
    has_tags: bool


class LabelHistory:
    """A hidden file of JSON lines beside the labels file."""

    def __init__(self, labels_file: Path) -> None:
        self._labels_file, self._path = labels_file, labels_file.with_name(f".{labels_file.name}.history.jsonl")
        self.latest: dict[Subject, Change] = {}
        self._earlier = defaultdict[Subject, set[str]](set)
        for line in self._path.read_bytes().splitlines() if exists(self._path) else ():
            with suppress(ValueError, TypeError):  # a kill can cut a line short
                (video, span), before, after, has_tags = json.loads(line)
                self._note(Change((video, span and Span(*span)), before, Mark(*after), has_tags))

    def add(self, changes: Iterable[Change]) -> None:
        with write_errors(self._path), self._path.open("a", encoding="ascii") as file:
            if not file.tell():
                self._path.chmod(self._labels_file.stat().st_mode & 0o666)
                share(self._path)
            for change in changes:
                file.write(f"\n{json.dumps(change)}")
                self._note(change)

    def is_reverted(self, subject: Subject, label: str) -> bool:
        """Whether that label, or none, is one that the page has since replaced."""
        if (latest := self.latest.get(subject)) is None:
            return False
        return _plain(label) != _plain(latest.after.label) and _plain(label) in self._earlier[subject]

    def _note(self, change: Change) -> None:
        self.latest[change.subject] = change
        self._earlier[change.subject].add(_plain(change.before))


def _plain(label: str) -> str:
    return as_tags(Mark(label)).label
