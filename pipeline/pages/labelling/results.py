"""The results of `Predict` or `Events`, to be reviewed. They are guesses, and only the user's answers become labels."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.clips import Clip
from pipeline.collection.entries import NO_TAGS, TAG_SEPARATOR, Collection
from pipeline.collection.labels import OTHER, plain
from pipeline.collection.manifest import read_rows
from pipeline.collection.reading import is_manifest
from pipeline.collection.tables import Table, read_table
from pipeline.errors import PipelineError
from pipeline.formats.label_file import Key
from pipeline.pages.labelling.classes import checked_name
from pipeline.pages.labelling.labels import Labels
from pipeline.pages.labelling.pile import Pile
from pipeline.storage.lookup import is_file

_ANY_EVENT = "activity"  # the label that `Events` gives
_WHOLE = 0.01  # seconds by which a span may miss its video's ends


class Proposal(NamedTuple):
    clip: Clip
    names: list[str] | None  # None if it is only said that something happens


def is_spans_table(path: Path) -> bool:
    """Whether it is a spans.csv. The user's own table hardly has all of its columns."""
    if not (is_manifest(path) and is_file(path)):
        return False
    header = [plain(name) for name in read_table(path).header]
    if {"predicted", "familiarity"}.issubset(header):
        raise PipelineError(
            f"{path} does not tell where its videos are; to review it, give Label the collection that Predict was "
            f"given, with --output-dir {path.parent}"
        )
    return {"path", "start", "end", "confidence", "time"}.issubset(header)


def without_results(collection: Collection) -> Collection:
    """The videos of a spans.csv, each whole and with no label."""
    videos = {entry.path: replace(entry, label="", tags=None, span=None) for entry in collection.entries}
    return replace(collection, entries=list(videos.values()))


def read_proposals(path: Path, pile: Pile) -> list[Proposal]:
    """Those rows of a spans.csv or a predictions.csv that are about the pile."""
    table, by_name = read_table(path), {clip.name: clip.path for clip in pile.descriptors.clip_set.clips}
    proposals = dict[str, Proposal]()
    for entry in read_rows(path, _as_manifest(table)).collection.entries:
        clip = pile.clip_of(Key(os.path.normpath(by_name.get(entry.name, entry.path)), entry.span))
        if not clip:
            continue
        if clip.span and clip.span.end - clip.span.start >= pile.descriptors.lengths[clip.video] - _WHOLE:
            clip = replace(clip, span=None)
        names = [name for name in entry.label.split(TAG_SEPARATOR) if plain(name) not in ("", OTHER, NO_TAGS)]
        if names or not clip.span:  # what lies between a long video's events is nothing to look through
            proposals[clip.key] = Proposal(clip, None if names == [_ANY_EVENT] else names)
    return list(proposals.values())


def adopt_classes(labels: Labels, proposals: list[Proposal]) -> None:
    """Add those of their classes that the page has never had, so that one which was removed stays away."""
    now, steps = labels.now(), labels.history.steps.values()
    known = {*now.slots, *(name for step in steps for classes in step.classes or () for name in classes.slots)}
    if new := sorted({*_valid_names(proposals, sorted(known - {""}))} - known):
        labels.add_class(*new)
    if not now.marks and any(len(proposal.names or ()) > 1 for proposal in proposals):
        labels.allow_tags()


def _valid_names(proposals: list[Proposal], known: list[str]) -> Iterator[str]:
    for name in {name for proposal in proposals for name in proposal.names or ()}:
        with suppress(PipelineError):
            yield checked_name(name, known)


def _as_manifest(table: Table) -> Table:
    """With the answers as its tags, and without all that could be taken for them."""
    header = [plain(name) for name in table.header]
    answer = next((name for name in ("predicted", "tags") if name in header), "label")
    columns = {
        "tags" if name == answer else name: i
        for i, name in enumerate(header)
        if name in ("path", "start", "end", answer)
    }
    rows = [(line, [cells[i] if i < len(cells) else "" for i in columns.values()]) for line, cells in table.rows]
    return replace(table, header=list(columns), rows=rows)
