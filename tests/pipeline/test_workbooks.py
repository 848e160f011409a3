"""A workbook is read as its user sees it, or refused."""

import re
import zipfile

import odfdo
import openpyxl
import pytest

from pipeline.collection.manifest import read_manifest
from pipeline.errors import PipelineError


def xlsx(folder, rows, *, merged=(), stored=None):
    """`stored` is the XML type and the value that a spreadsheet would have saved with each formula."""
    book, path = openpyxl.Workbook(), folder / "labels.xlsx"
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    if stored:
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, xml in parts.items():
                archive.writestr(
                    name, re.sub(r"(><f>.*?</f>)<v ?(/>|></v>)", r' t="{}"\1<v>{}</v>'.format(*stored), xml)
                )
    return path


def ods(folder, *rows):
    """A cell is its text, or its XML."""

    def cell(text):
        return text if text.startswith("<") else odfdo.Cell(text).serialize()

    document, body = (
        odfdo.Document("spreadsheet"),
        "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows),
    )
    document.body.clear()
    document.body.append(odfdo.Element.from_tag(f'<table:table table:name="Sheet">{body}</table:table>'))
    document.save(folder / "labels.ods")
    return folder / "labels.ods"


def labels_in(path):
    return [entry.label for entry in read_manifest(path).entries]


@pytest.mark.parametrize(
    ("row", "stored", "message"),
    [
        (["b.mp4", "#N/A"], None, "the label is the error #N/A"),
        (["b.mp4", "=1/0"], ("e", "#DIV/0!"), "the label is the error #DIV/0!"),
        (["b.mp4", "=B2"], None, "the label is a formula with no stored value; recalculate"),
        (["b.mp4", "=B2"], ("n", "0"), "the label is a formula with no stored value"),
        (["=C2", "=B2"], None, "the path is a formula with no stored value"),
    ],
)
def test_a_cell_without_a_value_is_not_an_empty_one(tmp_path, row, stored, message):
    with pytest.raises(PipelineError, match=rf"labels\.xlsx, row 3: {message}"):
        labels_in(xlsx(tmp_path, [["path", "label"], ["a.mp4", "x"], row], stored=stored))


@pytest.mark.parametrize("value", ["y", ""])
def test_a_formula_gives_its_stored_value(tmp_path, value):
    assert labels_in(xlsx(tmp_path, [["path", "label"], ["a.mp4", "=C1"]], stored=("str", value))) == [value]


def test_a_column_that_is_not_used_may_hold_anything(tmp_path):
    assert labels_in(xlsx(tmp_path, [["path", "label", "size", "note"], ["a.mp4", "x", "=1+1", "#REF!"]])) == ["x"]


def test_a_merged_label_holds_for_all_its_cells(tmp_path):
    rows = [["Video"], ["path", "kind", "label"], ["a.mp4", "x"], ["b.mp4"], ["c.mp4", "", "y"]]
    assert labels_in(xlsx(tmp_path, rows, merged=["A1:C1", "B3:C4"])) == ["x", "x", "y"]


def test_an_ods_file_is_read_alike(tmp_path):
    merged = odfdo.Cell("x")
    merged.set_attribute("table:number-rows-spanned", "2")
    rows = ["path", "label"], ["a.mp4", merged.serialize()], ["b.mp4", "<table:covered-table-cell/>"], ["c.mp4"]
    assert labels_in(ods(tmp_path, *rows)) == ["x", "x", ""]
    with pytest.raises(PipelineError, match="row 5: the label is a formula with no stored value"):
        labels_in(ods(tmp_path, *rows, ["d.mp4", '<table:table-cell table:formula="of:=[.B2]"/>']))


def test_a_hidden_sheet_is_never_read(tmp_path):
    book = openpyxl.load_workbook(path := xlsx(tmp_path, [["path", "label"], ["a.mp4", "old"]]))
    book.active.sheet_state, sheet = "hidden", book.create_sheet("new")
    book.active = sheet
    book.save(path)
    with pytest.raises(PipelineError, match="no column named path on a visible sheet"):
        labels_in(path)
    for row in (["path", "label"], ["a.mp4", "new"]):
        sheet.append(row)
    book.save(path)
    assert labels_in(path) == ["new"]
