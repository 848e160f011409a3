"""The header and rows of a manifest, as spreadsheets, people and public data sets save them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pipeline.collection.columns import SUGGESTION_COLUMNS, as_header, roles_in
from pipeline.collection.file_names import MEDIA_SUFFIX, names_media
from pipeline.collection.workbooks import NOT_CALCULATED, WORKBOOK_SUFFIXES, read_sheets
from pipeline.errors import PipelineError, name_some
from pipeline.storage.text import read_text

type Row = tuple[int, list[str]]  # its line and its cells

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
# In a list, a path can hold spaces and ends with its suffix. One of digits comes second, since a time may follow.
_LIST_LINES = [
    re.compile(rf'"?(?P<path>{path})"?(?: *(?P<delimiter>[{_DELIMITERS}])| +|$)(?P<rest>.*)')
    for path in (rf".+(?!\.\d+\b){MEDIA_SUFFIX}", f".+?{MEDIA_SUFFIX}", r".+?\.\w*[a-zA-Z]\w*")
]
# Numbers before or after a label are more labels, frames or times.
_MORE_THAN_A_LABEL = re.compile(r"^[\d.:]+ +[\d.:]+ | ([\d.:]+|test|val)$")
_FOOTER = re.compile(r"```|(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_TOTAL = re.compile(r"[\d.,:]+")
_LIST_REMARK = re.compile(r"# |sep=|" + r"\W+".join(SUGGESTION_COLUMNS))


@dataclass(frozen=True)
class Table:
    header: list[str]  # empty for a plain list of `path` or `path label`
    rows: list[Row]
    warnings: list[str]
    delimiter: str = ","
    preamble: str = ""  # the lines above the header


def read_table(path: Path) -> Table:
    text, warnings = _read_workbook(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else (read_text(path), [])
    if not (found := _find_header(path, text)):
        return Table([], _read_list(path, text), warnings)
    delimiter, (line, header) = found
    rows = list(_rows(path, text, delimiter))
    if lost := [number for number, cells in rows if number < line and names_media(cells)]:
        warnings.append(f"{path}: rows above the header are not used: {name_some(lost)}; move the header to the top")
    preamble = "".join(islice(io.StringIO(text, newline=None), line - 1))
    return Table(header, [row for row in rows if row[0] > line], warnings, delimiter, preamble)


def split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter == " "))


def is_footer(cells: list[str]) -> bool:
    """A row of totals, or the fence of a table that was copied from Markdown. "Total" may be a label, though."""
    first, *rest = filter(None, cells)
    is_lone_formula = first == NOT_CALCULATED and not rest and not cells[0]
    is_total = all(_TOTAL.fullmatch(cell) or cell == NOT_CALCULATED for cell in rest)
    return is_lone_formula or (bool(_FOOTER.fullmatch(first)) and is_total)


def _find_header(path: Path, text: str) -> tuple[str, Row] | None:
    """The delimiter and row that give a column of paths and most other known columns."""
    found = []
    for delimiter in f"{_DELIMITERS} ":
        is_below_videos = False
        for number, cells in islice(_rows(path, text, delimiter), _ROWS_ABOVE_HEADER):
            is_below_videos |= names_media(cells)
            is_pasted = is_below_videos and tuple(filter(None, cells))[:5] == SUGGESTION_COLUMNS
            is_prose = delimiter == " " and not all(roles_in([cell]) for cell in cells if cell)
            if "path" in roles_in(cells) and not (names_media(cells) or is_pasted or is_prose):
                rank = not is_below_videos, len(roles_in(cells)), "path" in as_header(cells), delimiter != " "
                found.append((rank, delimiter, (number, cells)))
    return max(found, key=lambda candidate: candidate[0])[1:] if found else None


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    number = 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield number, [cell.strip() for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise PipelineError(f"{path}, row {number}: {error}; look for a quote that is never closed") from None


def _read_list(path: Path, text: str) -> list[Row]:
    rows = []
    for number, line in enumerate(map(str.strip, io.StringIO(text, newline=None)), 1):
        if len(line) > csv.field_size_limit():
            raise PipelineError(f"{path}, row {number}: too long for a list of videos; is it the right file?")
        if not line.strip(f'{_DELIMITERS} "') or _LIST_REMARK.match(line):
            continue
        if match := next(filter(None, (pattern.fullmatch(line) for pattern in _LIST_LINES)), None):
            rest, delimiter = match["rest"], match["delimiter"]
            delimiter = delimiter or (" " if _MORE_THAN_A_LABEL.search(rest) else "\t")
            rows.append(
                (number, [match["path"].replace('""', '"'), *map(str.strip, split_line(rest.strip(), delimiter))])
            )
        elif not rows:
            break
        else:
            raise PipelineError(f"{path}, row {number}: no file name with a suffix; fix the row, or add a header")
    if not rows:
        raise PipelineError(f"{path} has no column named path; its header should read like path,label,group,split")
    return rows


def _read_workbook(path: Path) -> tuple[str, list[str]]:
    """The first visible sheet that names videos, as text, and a warning that names any others that do."""
    sheets = read_sheets(path)
    used, *others = [name for name in sheets if names_media([sheets[name]])] or list(sheets)[:1] or [""]
    if not _find_header(path, text := sheets.get(used, "")) and not names_media([text]):
        raise PipelineError(f"{path} has no column named path on a visible sheet; add it, or unhide the sheet")
    warning = f"{path}: only the sheet {used} is used, not {name_some(others)}; join them to use all"
    return text, [warning] if others else []
