"""The text files of the Columbia Consumer Video database (Jiang, Ye, Chang, Ellis and Loui, 2011)."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.collection.entries import NO_TAGS, TEST, TRAIN, Collection, Entry, parse_tags
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError, name_some
from pipeline.storage.lookup import exists, is_file
from pipeline.storage.text import read_text

_SIDES = (TRAIN, TEST)
_CATEGORIES = "categoryName.txt"
_LABELS = {side: f"{side}Label.txt" for side in _SIDES}
_FEATURES = {name: {side: f"{name.upper()}-{side}Feature.txt" for side in _SIDES} for name in ("sift", "stip", "mfcc")}


def ccv_files(folder: Path) -> list[Path]:
    """The files of CCV's layout that are there. A folder with a manifest has none: it is a collection of videos."""
    names = [_CATEGORIES, *_LABELS.values(), *(name for sides in _FEATURES.values() for name in sides.values())]
    files = [folder / name for name in names if is_file(folder / name)]
    return [] if files and exists(folder / "labels.csv") else files


def read_ccv(folder: Path) -> tuple[Collection, Blocks]:
    modalities = _modalities_in(folder)
    categories = [line.strip() for line in read_text(folder / _CATEGORIES).splitlines() if line.strip()]
    labels = {side: _read_labels(folder / _LABELS[side], categories) for side in _SIDES}
    is_tagged = any(len(names) > 1 for side in _SIDES for names in labels[side])
    blocks = {name: _read_modality(folder, _FEATURES[name], labels) for name in modalities}
    videos = [
        Entry(f"{side} {row + 1}", folder, split=side, **_said(names, is_tagged=is_tagged))
        for side in _SIDES
        for row, names in enumerate(labels[side])
    ]
    widths = {name: block.shape[1] for name, block in blocks.items()}
    return Collection(folder, videos), Blocks(np.hstack(list(blocks.values())), widths)


def _modalities_in(folder: Path) -> list[str]:
    """A modality may be left out, if both its files are."""
    present = {file.name for file in ccv_files(folder)}
    modalities = [name for name, sides in _FEATURES.items() if present & set(sides.values())]
    features = [file for name in modalities or _FEATURES for file in _FEATURES[name].values()]
    if missing := [name for name in (_CATEGORIES, *_LABELS.values(), *features) if name not in present]:
        raise PipelineError(f"{folder} looks like CCV but has no {name_some(missing)}; unpack all its files there")
    return modalities


def _said(names: list[str], *, is_tagged: bool) -> dict[str, Any]:
    """Every video was checked for every category, so one with no tag is known to have none."""
    return parse_tags(names or [NO_TAGS]) if is_tagged else {"label": "".join(names)}


def _read_labels(path: Path, categories: list[str]) -> list[list[str]]:
    labels = []
    for line, flags in _rows(path, read_text(path).splitlines()):
        if len(flags) != len(categories):
            raise PipelineError(
                f"{path}, line {line}: {len(flags)} columns, but {_CATEGORIES} names {len(categories)}; they must agree"
            )
        if strays := set(flags.tolist()) - {0, 1}:
            raise PipelineError(f"{path}, line {line}: holds {strays.pop():g}; write 0 or 1 for each category")
        labels.append([categories[column] for column in np.flatnonzero(flags)])
    return labels


def _read_modality(folder: Path, files: dict[str, str], labels: dict[str, list[list[str]]]) -> np.ndarray:
    """Line by line, as the dense text runs to hundreds of megabytes."""
    rows: list[np.ndarray] = []
    for side, name in files.items():
        path, before = folder / name, len(rows)
        with path.open(encoding="utf-8-sig", errors="replace") as lines:
            for line, counts in _rows(path, lines):
                if rows and len(counts) != len(rows[0]):
                    raise PipelineError(
                        f"{path}, line {line}: {len(counts)} columns, but {files[TRAIN]} begins with "
                        f"{len(rows[0])}; they must agree"
                    )
                rows.append(counts)
        if len(rows) - before != len(labels[side]):
            raise PipelineError(
                f"{path} has {len(rows) - before} rows but {_LABELS[side]} has {len(labels[side])}; they must agree"
            )
    return np.vstack(rows)


def _rows(path: Path, lines: Iterable[str]) -> Iterator[tuple[int, np.ndarray]]:
    """The number and the values of each line that is not blank."""
    row = None
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = np.array(line.split(), np.float32)
            except ValueError as error:
                raise PipelineError(
                    f"{path}, line {number}: {str(error)[:80]}; write numbers with spaces between, as UTF-8 text"
                ) from None
            yield number, row
    if row is None:
        raise PipelineError(f"{path} is empty; copy it again")
