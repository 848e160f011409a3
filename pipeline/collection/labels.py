"""A collection's classes, and checks that its labels can be learned from."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Collection, Entry
from pipeline.errors import MAX_CLASSES, PipelineError, name_some

UNLABELLED = -1  # as in scikit-learn
OTHER = "other"


class HasClasses(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...


def classes_of(entries: Iterable[Entry]) -> list[str]:
    return sorted({name for entry in entries for name in entry.classes})


def has_tags(entries: Iterable[Entry]) -> bool:
    return any(entry.tags is not None for entry in entries)


def other_of(classes: Iterable[str]) -> str:
    """The class, if any, that stands for whatever is of none of the rest."""
    return next((name for name in classes if name.casefold() == OTHER), "")


def class_numbers(entries: Sequence[Entry], classes: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers.get(entry.label, UNLABELLED) for entry in entries], int)


def memberships(entries: Sequence[HasClasses], classes: Sequence[str]) -> np.ndarray:
    """(entries, classes): whether each has that class or tag."""
    numbers = {name: number for number, name in enumerate(classes)}
    members = np.zeros((len(entries), len(classes)), bool)
    for row, entry in enumerate(entries):
        members[row, [numbers[name] for name in entry.classes if name in numbers]] = True
    return members


def lone_tag_as_class(collection: Collection) -> Collection:
    """One tag, and rows that lack it, say the same as that class and `other`."""
    if not has_tags(collection.entries) or len(classes_of(collection.entries)) != 1:
        return collection
    entries = [replace(e, label=OTHER if e.tags == () else e.label, tags=None) for e in collection.entries]
    return replace(collection, entries=entries)


def check_trainable(collection: Collection) -> None:
    for entry in (note.entry for note in collection.skipped):
        if entry.path.is_dir() and "/" not in entry.name:
            raise PipelineError(f"{entry.path} may be a class, but this account cannot read it; fix that, or move it")
    check_labels(collection)
    check_classes(collection, collection.entries)


def check_labels(collection: Collection) -> None:
    source, classes = collection.source, classes_of(collection.entries)
    if not collection.entries:
        raise _lacking(collection, "holds no videos; put them in one sub-folder per class, or list them in a CSV")
    if len(classes) > MAX_CLASSES:
        raise PipelineError(f"{source} has {len(classes):,} classes and the limit is {MAX_CLASSES:,}; check the labels")
    if clashes := _clashes((plain(name), name, entry) for entry in collection.entries for name in entry.classes):
        raise PipelineError(f"{source}: labels differ only in case or spacing: {clashes}; spell them alike")


def check_copies(source: Path, clips: Sequence[Clip]) -> None:
    if clashes := _clashes((clip.key, clip.label, clip) for clip in clips if clip.label):
        raise PipelineError(f"{source}: the same video has two labels: {clashes}; keep one")


def check_classes(collection: Collection, entries: Sequence[Entry]) -> None:
    if len(classes := classes_of(entries)) < 2:
        found = f"only one class, {classes[0]!r}," if classes else "no labelled videos"
        fix = "label videos of at least two classes" + ", by sub-folders or a labels.csv" * (not collection.list_key)
        raise _lacking(collection, f"has {found} to train on; {fix}")


def _lacking(collection: Collection, problem: str) -> PipelineError:
    """What was left out, or a column that was not used, can be the cause."""
    notes = [*collection.warnings, *(f"skipped {note}" for note in collection.skipped)]
    return PipelineError("\n  ".join([f"{collection.source} {problem}", *notes]))


def _clashes(keyed: Iterable[tuple[Hashable, str, Entry]]) -> str:
    """Names the entries that share a key but not a label."""
    by_key: dict[Hashable, dict[str, Entry]] = defaultdict(dict)
    for key, label, entry in keyed:
        by_key[key].setdefault(label, entry)
    rivals = (by_label.items() for by_label in by_key.values() if len(by_label) > 1)
    return name_some([" and ".join(f"{label!r} in {entry}" for label, entry in clash) for clash in rivals])


def plain(label: str) -> str:
    """Without what typing and spreadsheets change by accident."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(words).removesuffix("."))
