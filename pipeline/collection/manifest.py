"""Collections listed in a CSV file, as spreadsheets and people save them."""

import csv
import difflib
import io
import os
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pipeline.collection.video import Collection, Video, parse_split
from pipeline.errors import PipelineError
from pipeline.limits import MAX_VIDEOS
from pipeline.storage.text import read_text, unescape

_COLUMNS = ("path", "label", "group", "split")
_ATTRIBUTE_PREFIX = "attr_"
_FLAGS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50


def read_manifest(path: Path) -> Collection:
    header, rows = _find_table(path, read_text(path))
    _check_header(path, header)
    attributes = [name for name in header if name.startswith(_ATTRIBUTE_PREFIX)]
    videos: dict[tuple[object, ...], Video] = {}
    for number, cells in rows:
        if _as_header(cells) == header:
            continue  # two lists were joined, each with its header
        if any(cells[len(header) :]):
            raise PipelineError(
                f"{path}, row {number}: more cells than the header has; quote names that hold a separator"
            )
        video = _read_row(path, number, dict(zip(header, cells, strict=False)), attributes)
        videos.setdefault((video.path, video.label, video.group, video.split), video)
        if len(videos) > MAX_VIDEOS:
            raise PipelineError(f"{path} lists more than the limit of {MAX_VIDEOS:,} videos; divide it")
    if not videos:
        raise PipelineError(f"{path} lists no videos; add a row for each below the header")
    return Collection(path, list(videos.values()), tuple(name.removeprefix(_ATTRIBUTE_PREFIX) for name in attributes))


def _find_table(path: Path, text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header is the first row with a `path` cell, under the delimiter that finds most known columns in it."""
    tables = []
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        for _, cells in islice(rows, _ROWS_ABOVE_HEADER):
            header = _as_header(cells)
            if "path" in header:
                tables.append((header, rows))
                break
    if not tables:
        raise PipelineError(f"{path} has no column named path; its header should read like path,label,group,split")
    return max(tables, key=lambda table: len(set(table[0]) & set(_COLUMNS)))


def _as_header(cells: list[str]) -> list[str]:
    return [cell.casefold().replace(" ", "_") for cell in cells]


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise PipelineError(f"{path}, row {number}: {error}; look for a quote that is never closed") from None


def _check_header(path: Path, header: list[str]) -> None:
    for name in _COLUMNS:
        if header.count(name) > 1:
            raise PipelineError(f"{path} has two columns named {name}; keep one")
        # Passing over "groups" or "group_id" in silence would let a group fall on both sides of the split.
        close = [other for other in header if name in other and not other.startswith(_ATTRIBUTE_PREFIX)]
        close += difflib.get_close_matches(name, header, cutoff=0.75)
        if close and name not in header:
            raise PipelineError(f"{path} has a column {close[0]!r} but none named {name}; rename it, or add {name}")


def _read_row(manifest: Path, number: int, row: dict[str, str], attributes: list[str]) -> Video:
    where = f"{manifest}, row {number}"
    name, label, group, split = (row.get(column, "") for column in _COLUMNS)
    if not name:
        raise PipelineError(f"{where}: the path is empty; fill it in or delete the row")
    if any(character in name + label + group for character in "\n\0"):
        raise PipelineError(f"{where}: a cell holds a line break or a NUL; look for a quote that is never closed")
    flags = []
    for column in attributes:
        flag = row.get(column, "").casefold() or "0"
        if flag not in _FLAGS:
            raise PipelineError(f"{where}: {column} is {row[column]!r}; write 0 or 1")
        flags.append(_FLAGS[flag])
    label, group = (unicodedata.normalize("NFC", text) for text in (label, group))
    return Video(name, _locate(manifest.parent, name), label, group, parse_split(split, where), tuple(flags), number)


def _locate(folder: Path, name: str) -> Path:
    """The file as named, or else as Windows, macOS or this program's own tables would have spelt it."""
    if os.path.exists(folder / name):  # noqa: PTH110 - it never raises
        return folder / name
    slashed = name.replace("\\", "/")
    spellings = (slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed), unescape(name))
    return folder / next((spelling for spelling in spellings if os.path.exists(folder / spelling)), name)  # noqa: PTH110
