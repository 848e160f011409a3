"""Which tool wrote a file, and which of its tiers hold the labels."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from pipeline.errors import PipelineError, name_some
from pipeline.formats.annotations import activitynet, boris, elan, label_studio, losslesscut, raven, segments
from pipeline.formats.annotations.base import Reading
from pipeline.formats.annotations.source import TABLE_SUFFIXES, Source, plain_name

SUFFIXES = {".eaf", ".json", ".llc", *TABLE_SUFFIXES}
KNOWN = "BORIS's exported events, or a file of ELAN, Raven, Audacity, LosslessCut, Label Studio or ActivityNet"
ALL_TIERS = "all"
_READERS = elan, losslesscut, activitynet, label_studio, boris, raven, segments
_EXAMPLES, _LONGEST_EXAMPLE = 3, 30


def reader_of(source: Source) -> ModuleType | None:
    return next((reader for reader in _READERS if reader.recognises(source)), None)


def check_not_annotations(path: Path) -> None:
    """Of a file that was given as a collection, and does not work as one."""
    reader = None
    with suppress(PipelineError, OSError):
        reader = reader_of(Source(path)) if path.suffix.lower() in SUFFIXES else None
    if reader:
        raise PipelineError(
            f'{path} holds labels from {reader.NAME}; run `video-rtm import VIDEOS --labels "{path}"` '
            "(in Luigi, Import --collection VIDEOS), and give the labels.csv that it writes as the collection"
        )


def with_tiers(path: Path, reading: Reading, wanted: str | None) -> Reading:
    """With only the marks of the `wanted` tiers, or else of the usual ones. One that it lacks was never reviewed."""
    if not reading.tiers:
        return reading
    if wanted is None and reading.usual is None:
        raise PipelineError(f"{path} has labels in several tiers or columns; {choices([reading])}")
    names = tiers_named(wanted, reading.tiers) if wanted else reading.usual or []
    chosen = {tier for tier in reading.tiers if tier in names or (not wanted and plain_name(tier) in names)}
    sheets = [
        replace(
            sheet,
            marks=[mark for mark in sheet.marks if mark.tier in chosen],
            is_reviewed=sheet.is_reviewed and bool(chosen or not (wanted or sheet.marks)),
        )
        for sheet in reading.sheets
    ]
    return replace(reading, sheets=sheets, usual=sorted(chosen))


def check_same_tiers(folder: Path, readings: Sequence[Reading]) -> None:
    """Of those that `with_tiers` chose by itself: a file with only its notes filled must not give those as labels."""
    filled = [
        {mark.tier for sheet in reading.sheets for mark in sheet.marks if mark.label not in ("", mark.tier)}
        for reading in readings
    ]
    anywhere = set[str]().union(*filled)
    if any(own and anywhere.intersection(each.tiers) - own for each, own in zip(readings, filled, strict=True)):
        raise PipelineError(
            f"the files in {folder} have their labels in different tiers or columns; {choices(readings)}"
        )


def tiers_named(wanted: str, tiers: Sequence[str]) -> list[str]:
    """A tier's own name may have commas, or be "all"."""
    for names in ([wanted], wanted.split(",")):
        folded = {name.strip().casefold() for name in names}
        if found := [tier for tier in tiers if tier.strip().casefold() in folded]:
            return found
    return list(tiers) if wanted.casefold() == ALL_TIERS else []


def choices(readings: Sequence[Reading]) -> str:
    labels = defaultdict[str, dict[str, None]](dict)
    for mark in (mark for reading in readings for sheet in reading.sheets for mark in sheet.marks if mark.label):
        labels[mark.tier][mark.label[:_LONGEST_EXAMPLE]] = None
    listed = [f'"{tier}" ({", ".join(list(found)[:_EXAMPLES])})' for tier, found in labels.items()]
    return f"give --tier {ALL_TIERS}, or any of these with commas between: {name_some(listed, most=40)}"
