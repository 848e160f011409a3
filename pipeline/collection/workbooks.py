"""A workbook's sheets as a spreadsheet shows them.

Calamine reads the values of every format. It tells nothing of formulas, nor of the merged cells of an .ods file.
"""

import csv
import io
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from pipeline.collection.file_names import names_media
from pipeline.errors import MAX_TEXT_MEGABYTES, PipelineError

type Cell = tuple[int, int]  # row and column, from 0
type Merge = tuple[Cell, Cell]  # the first and the last

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}
NOT_CALCULATED = "#FORMULA!"  # stands for a formula with no stored value, which matters only in a column that is used


def read_sheets(path: Path) -> dict[str, str]:
    """Each visible sheet by its name, as text with tabs."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    if path.stat().st_size > MAX_TEXT_MEGABYTES * 2**20:
        raise PipelineError(f"{path}: larger than the limit of {MAX_TEXT_MEGABYTES} MB; is it the right file?")
    content = path.read_bytes()
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            shown = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return {name: _read_sheet(workbook, name, io.BytesIO(content), path.suffix.lower()) for name in shown}
    except (CalamineError, BadZipFile, LookupError, OSError, TypeError, ValueError) as error:  # each library's own
        raise PipelineError(f"{path}: cannot be read as a workbook ({error}); save its sheet as CSV") from None


def _read_sheet(workbook: Any, name: str, file: io.BytesIO, suffix: str) -> str:
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=suffix != ".ods")
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    if not rows:
        return ""
    cells = {(y, x): value for y, row in enumerate(rows) for x, value in enumerate(row) if value is not None}
    if suffix == ".ods":
        merges, uncalculated = _ods_details(file, name, len(rows), len(rows[0]))
    else:
        merges, uncalculated = sheet.merged_cell_ranges, [] if suffix == ".xls" else _uncalculated(file, name, cells)
    for y, x in uncalculated:
        rows += [[] for _ in range(len(rows), y + 1)]
        rows[y] += [None] * (x + 1 - len(rows[y]))
        rows[y][x] = NOT_CALCULATED
    _fill(rows, merges)
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(map(_as_typed, row) for row in rows)
    return text.getvalue()


def _uncalculated(file: io.BytesIO, name: str, cells: dict[Cell, Any]) -> list[Cell]:
    """Programs that write formulas cannot work them out. They store nothing, or 0 for every one."""
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"), closing(load_workbook(file, read_only=True)) as book:
        book[name].reset_dimensions()  # some programs state them wrongly
        formulas = [(c.row - 1, c.column - 1) for row in book[name].iter_rows() for c in row if c.data_type == "f"]
    all_zero = all(repr(cells.get(cell)) in ("0", "0.0") for cell in formulas)
    return [cell for cell in formulas if all_zero or cell not in cells]


def _ods_details(file: io.BytesIO, name: str, height: int, width: int) -> tuple[list[Merge], list[Cell]]:
    """The merged cells, and the formulas with no stored value."""
    from odfdo import Document

    table: Any = Document(file).body.get_table(name=name)
    merges, uncalculated = [], []
    # One row past the last value, which may hold only formulas. A million empty ones can follow.
    for cell in table.get_cells((0, 0, width - 1, height), flat=True):
        columns, rows = cell.span_area()
        if columns or rows:
            merges.append(((cell.y, cell.x), (cell.y + max(rows, 1) - 1, cell.x + max(columns, 1) - 1)))
        if cell.formula and cell.value is None and not cell.children:
            uncalculated.append((cell.y, cell.x))
    return merges, uncalculated


def _fill(rows: list[list[Any]], merges: list[Merge]) -> None:
    """A merged cell's value holds for all its rows and, beside a video, for all its columns: a title is one cell."""
    for (top, left), (bottom, right) in sorted(merges, key=lambda merge: merge[0][1]):  # paths tend to be on the left
        if top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            for row in rows[top : bottom + 1]:
                is_across = names_media(map(str, row)) and not names_media([str(value)])
                width = len(row[left : right + 1]) if is_across else 1
                row[left : left + width] = [value] * width


def _as_typed(value: object) -> object:
    """A workbook stores 1 as 1.0."""
    from python_calamine import CellError

    if isinstance(value, CellError):
        return value.value
    return int(value) if isinstance(value, float) and value.is_integer() else value
