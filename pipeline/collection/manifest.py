"""Collections that a table lists, row by row."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.columns import (
    ATTRIBUTE_PREFIX,
    CONTENT_COLUMN,
    SUGGESTION_COLUMNS,
    as_header,
    choose_columns,
    roles_in,
    site_columns,
)
from pipeline.collection.entries import (
    TAG_SEPARATOR,
    Collection,
    Entry,
    is_spreadsheet_error,
    is_structure,
    parse_label,
    parse_split,
    parse_tags,
    pool_tags,
)
from pipeline.collection.file_names import names_media
from pipeline.collection.folders import check_link
from pipeline.collection.sites import group_by_site
from pipeline.collection.tables import Row, Table, is_footer, read_table, split_line
from pipeline.collection.timecodes import ReadTimings, Timing, in_seconds, is_timecode
from pipeline.collection.times import check_not_reformatted, decimal_marks, parse_span
from pipeline.collection.workbooks import NOT_CALCULATED
from pipeline.errors import MAX_VIDEOS, PipelineError, name_some
from pipeline.storage.lookup import exists, is_file
from pipeline.storage.text import read_text, unescape

type Record = dict[str, str]  # a row's cells, by role or attribute

_FLAGS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
_CONFIDENCE = re.compile(r"0[.,]\d+|1([.,]0+)?")
_TIME = re.compile(r"[\d.,]*")
_BETWEEN_TAGS = re.compile(f"[{TAG_SEPARATOR},|]")
_UNREADABLE = Timing(0, 60.0)
_LONGEST_SHOWN = 60  # characters of a cell, in a message
_LIST_FOLDERS = ("videos", "../UCF-101")  # where MMAction2 and UCF101 keep the videos of their lists
_CLASS_LIST = "classInd.txt"  # UCF101's


def read_manifest(path: Path, read_timings: ReadTimings | None = None) -> Collection:
    table = read_table(path)
    table = replace(table, rows=[row for row in table.rows if not is_footer(row[1])])
    listed = read_rows(path, table, read_timings).collection
    if len(entries := _merge(listed.entries)) > MAX_VIDEOS:
        raise PipelineError(f"{path} lists more than the limit of {MAX_VIDEOS:,} videos; divide it")
    return group_by_site(replace(listed, entries=entries))


class Listing(NamedTuple):
    collection: Collection  # with an entry for each row, even where rows repeat
    columns: dict[str, int]  # of the columns, by role, or by name for attributes and sites
    pasted: set[int]  # the rows from a to_label.csv, which have other columns
    decimal_mark: str  # with which a time that is added will be read rightly


def read_rows(path: Path, table: Table, read_timings: ReadTimings | None = None) -> Listing:
    header, warnings = table.header or ["path", "label"], table.warnings
    rows, records = _take_suggestions(header, table.rows)
    rows = [row for row in rows if _is_data(path, table.header, row)]
    pasted = set(records)
    columns, unused = choose_columns(path, header, [cells for _, cells in rows])
    if unused:
        hint = "" if columns.keys() & {"label", "tags"} else "; a column of classes is named label"
        warnings = [*warnings, f"{path}: columns not used: {name_some(unused)}{hint}"]
    sites = site_columns(header)
    wanted = columns | sites
    for number, cells in rows:
        records[number] = {role: cells[index] for role, index in wanted.items() if index < len(cells)}
    folder = path.parent
    if not table.header:
        folder = _folder_of_list(folder, table.rows[0][1][0])
        _name_classes(path.with_name(_CLASS_LIST), records.values())
    attributes = [name for name in columns if name.startswith(ATTRIBUTE_PREFIX)]
    if "tags" in columns:  # pasted suggestions have theirs under another name
        records = {number: {"tags": record.get("label", "")} | record for number, record in records.items()}
    if CONTENT_COLUMN in columns:
        records = {number: {CONTENT_COLUMN: ""} | record for number, record in records.items()}
    if read_timings:
        _convert_timecodes(path, folder, records, read_timings)
    times = {number: (record.get("start", ""), record.get("end", "")) for number, record in records.items()}
    marks = decimal_marks([cell for number in times.keys() - pasted for cell in times[number]], table.delimiter)
    entries = [
        _read_row(path, folder, number, records[number], attributes, sites, "." if number in pasted else marks)
        for number in sorted(records)
    ]
    check_not_reformatted(path, {number: cells for number, cells in times.items() if any(cells)})
    attribute_names = tuple(name.removeprefix(ATTRIBUTE_PREFIX) for name in attributes)
    return Listing(Collection(path, entries, attribute_names, warnings=warnings), wanted, pasted, marks[0])


def _convert_timecodes(manifest: Path, folder: Path, records: dict[int, Record], read_timings: ReadTimings) -> None:
    """To a clock's times, which have no say in what the file's decimal mark is."""
    cells = defaultdict[Path, list[tuple[int, str]]](list)
    for number, record in records.items():
        for side in (side for side in ("start", "end") if is_timecode(record.get(side, ""))):
            cells[_locate(folder, record.get("path", ""))[1]].append((number, side))
    timings = read_timings([*cells]) if cells else {}
    for video, places in cells.items():
        timecodes = {records[number][side]: f"{manifest}, row {number}" for number, side in places}
        # A video that cannot be read is skipped later, with its reason, so any rate will do.
        seconds = in_seconds(timecodes, timings.get(video, _UNREADABLE))
        for number, side in places:
            records[number][side] = "{:.0f}:{:06.3f}".format(*divmod(round(seconds[records[number][side]], 3), 60))


def _take_suggestions(header: list[str], rows: list[Row]) -> tuple[list[Row], dict[int, Record]]:
    """Part the table's own rows from those of a to_label.csv, whose guesses must not be read as groups or sides."""
    label_columns = [index for index, name in enumerate(header) if roles_in([name]) == {"label"}]
    labels = {cells[index] for _, cells in rows for index in label_columns if index < len(cells)}
    width = max(index for index, name in enumerate(header) if name) + 1
    is_announced = tuple(header[: len(SUGGESTION_COLUMNS)]) == SUGGESTION_COLUMNS and "tags" not in header
    ordinary, suggestions = [], {}
    for number, cells in rows:
        match _split_at_commas(cells[0]) if len(cells) == 1 else cells:
            case ["path", "label", "predicted", "confidence", "runner_up", *rest] if not any(rest[2:]):
                is_announced = True
            case [name, label, first, confidence, second, *rest] if (
                (is_announced or Path(name).is_absolute())
                and _CONFIDENCE.fullmatch(confidence)
                and "" not in (first, second)
                and not (any(rest[2:]) or names_media([label]))
                and all(map(_TIME.fullmatch, rest[:2]))
                and (is_announced or width < len(SUGGESTION_COLUMNS) or len({first, second} & labels) == 2)
            ):
                suggestions[number] = {"path": name, "label": label, **dict(zip(("start", "end"), rest, strict=False))}
            case _:
                ordinary.append((number, cells))
    return ordinary, suggestions


def _split_at_commas(cell: str) -> list[str]:
    """A suggestion that was pasted under another delimiter. Its path has lost its quotes."""
    cells = split_line(cell.replace("\n", " "), ",")
    width = 6 if cells[-1:] == ["end"] or (len(cells) > 6 and _CONFIDENCE.fullmatch(cells[-4])) else 4
    return [",".join(cells[:-width]), *cells[-width:]]


def _is_data(path: Path, header: list[str], row: Row) -> bool:
    """False for the header of a second list that was joined to the first."""
    number, cells = row
    if not header and any(cells[2:]):
        raise PipelineError(f"{path}, row {number}: more than a path and a label; add a header that names the columns")
    if header and any(cells[len(header) :]):
        raise PipelineError(f"{path}, row {number}: more cells than the header has; quote names that hold a separator")
    if as_header(cells) == as_header(header):
        return False
    if names_media(cells) or not roles_in(cells) > {"path"}:
        return True
    if any(cell and roles_in([cell]) != roles_in([name]) for cell, name in zip(cells, header, strict=False)):
        raise PipelineError(f"{path}, row {number}: a second header has other columns; give all rows the same")
    return False


def _folder_of_list(folder: Path, first: str) -> Path:
    candidates = (folder, *(folder / name for name in _LIST_FOLDERS))
    return next((candidate for candidate in candidates if exists(candidate / first, follow_links=False)), folder)


def _name_classes(class_list: Path, records: Iterable[Record]) -> None:
    """UCF101's training lists give a class's number, and its test lists only the folder. Both get its name."""
    if is_file(class_list):
        numbers = dict(re.findall(r"(\S+) +(\d+)", " ".join(reversed(read_text(class_list).split()))))
        for record in records:
            name = record["path"].partition("/")[0]
            if name in numbers and record.get("label", "") in ("", numbers[name]):
                record["label"] = name


def _check_cells(row: Record, where: str) -> None:
    for column, cell in row.items():
        if cell == NOT_CALCULATED:
            raise PipelineError(
                f"{where}: the {column} is a formula with no stored value; recalculate the file in a spreadsheet and "
                "save it, or type the value"
            )
        if is_spreadsheet_error(cell):
            raise PipelineError(f"{where}: the {column} is the error {cell}; correct its formula, or empty the cell")
        if column in ("label", "tags") and is_structure(cell):
            shown = cell[:_LONGEST_SHOWN] + "…" * (len(cell) > _LONGEST_SHOWN)
            raise PipelineError(
                f"{where}: the {column} is {shown!r}, which is JSON or a list; write a class's name, or a;b in a "
                "column named tags, and give each range a row with a start and an end"
            )


def _read_row(
    manifest: Path, folder: Path, number: int, row: Record, attributes: list[str], sites: Iterable[str], marks: str
) -> Entry:
    where = f"{manifest}, row {number}"
    if row.get("group"):  # its sites then only add a caution, which is no reason to stop
        row = {column: cell for column, cell in row.items() if not (column in sites and is_spreadsheet_error(cell))}
    _check_cells(row, where)
    name, group, split, start, end = (row.get(role, "") for role in ("path", "group", "split", "start", "end"))
    label = row.get("tags", row.get("label", ""))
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
    group = unicodedata.normalize("NFC", group)
    if "tags" not in row and TAG_SEPARATOR in label:
        raise PipelineError(f"{where}: the label {label!r} names several classes; rename the column label to tags")
    tags = parse_tags(map(unescape, _BETWEEN_TAGS.split(label))) if "tags" in row else {}
    filled = tuple((column, unicodedata.normalize("NFC", row[column])) for column in sites if row.get(column))
    name, path = _locate(folder, name)
    label, split, content = parse_label(unescape(label)), parse_split(split, where), row.get(CONTENT_COLUMN)
    entry = Entry(name, path, label, group, split, tuple(flags), number, content=content, sites=filled)
    return replace(entry, span=parse_span(start, end, where, marks), **tags) if tags or start or end else entry


def _locate(folder: Path, name: str) -> tuple[str, Path]:
    """The name and the file: as written, or else as Windows, macOS or this program's own tables would have spelt it."""
    slashed = name.replace("\\", "/").replace("\N{NO-BREAK SPACE}", " ")
    for spelling in (name, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)):
        if os.path.exists(path := folder / spelling):  # noqa: PTH110 - it never raises
            return name, path
    if os.path.exists(path := folder / unescape(name)):  # noqa: PTH110
        return unescape(name), path
    with suppress(PermissionError):  # the scan names it, and goes on with the other rows
        for parent in (folder / slashed).parents:
            check_link(parent)
    return name, folder / name


def _merge(entries: Sequence[Entry]) -> list[Entry]:
    """Rows of one clip fill each other's empty cells, and pool their tags.

    Those that disagree stay apart, for later checks to name.
    """
    merged: dict[tuple[object, ...], Entry] = {}
    contents = {os.path.normpath(entry.path): entry.content for entry in entries if entry.content}
    for entry in entries:
        path = os.path.normpath(entry.path)
        key = path, entry.span, entry.content or contents.get(path)  # two videos may have had one name
        if (first := merged.setdefault(key, entry)) is entry:
            continue
        has_tags = first.tags is not None or entry.tags is not None
        pairs = {name: (getattr(first, name), getattr(entry, name)) for name in ("label", "group", "split")[has_tags:]}
        if any(old and new and old != new for old, new in pairs.values()):
            merged.setdefault((*key, entry.label, entry.group, entry.split), entry)
        else:
            tags = pool_tags(first.label, entry.label) if has_tags else {}
            filled = {name: old or new for name, (old, new) in pairs.items()}
            merged[key] = replace(first, **filled, **tags, sites=first.sites or entry.sites)
    return list(merged.values())
