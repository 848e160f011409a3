"""Raven's selection tables, which BirdNET writes too. The label is in a column that the user has named."""

import re
from collections.abc import Collection

from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source, Table

NAME = "Raven"
_BEGIN, _END, _OFFSET = "begintimes", "endtimes", "fileoffsets"
_MEASUREMENT = re.compile(r".*\(.*\)|selection|view|channel|(begin|end|beg) .*|", re.IGNORECASE)
_REMARK = re.compile(r"notes?|comments?|remarks?|confidence|score|rank|overlap")
_FOR_PEOPLE = "commonname", "annotation"  # of columns that say the same
_NUMBER = re.compile(r"-?\d*[.,]\d+")


def _is_header(names: Collection[str]) -> bool:
    return _BEGIN in names and _END in names


def recognises(source: Source) -> bool:
    return source.has_table(_is_header)


def read(source: Source) -> Reading:
    table = next(source.tables(_is_header, by_line=True))
    tiers = {name: title for name, title in table.header.items() if not _MEASUREMENT.fullmatch(title)}
    media, offset = table.column("beginpath", "beginfile"), table.column(_OFFSET)
    time, sheets, seen = table.times(*filter(None, (_BEGIN, _END, offset))), dict[str, Sheet](), set()
    for line, record in table.records.items():
        name, begin, end = record[media] if media else "", time(line, _BEGIN), time(line, _END)
        start = time(line, offset) if offset and name else begin  # Begin Time runs on across files
        labels = {title: record[column] for column, title in tiers.items()} or {"": ""}
        if (selection := (record.get("selection", line), name, begin, end, *labels.values())) not in seen:
            seen.add(selection)  # it has a row for each view
            sheet = sheets.setdefault(name, Sheet([name] if name else []))
            sheet.marks += [Mark(start, start + end - begin, label, title) for title, label in labels.items()]
            if (last := record.get("endpath" if media == "beginpath" else "endfile", name)) not in (name, ""):
                rest = [Mark(0, end - begin, "", title, "begun in the file before") for title in labels]
                sheets.setdefault(last, Sheet([last])).marks += rest
    if len(sheets) > 1 and (not offset or "" in sheets):
        raise source.error("it is about several files; in Raven, add the measurements Begin File and File Offset")
    warnings = ["it has a confidence for each row, and all are taken as true"] * ("confidence" in table.header)
    return Reading([*sheets.values()] or [Sheet([])], [*tiers.values()], _usual(table, tiers), warnings)


def _usual(table: Table, tiers: dict[str, str]) -> list[str] | None:
    columns = {name: [record[name] for record in table.records.values()] for name in tiers}
    filled = [name for name, cells in columns.items() if any(cells) and not any(map(_NUMBER.fullmatch, cells))]
    likely = sorted([name for name in filled if not _REMARK.fullmatch(name)], key=lambda name: name not in _FOR_PEOPLE)
    combinations = set(zip(*(columns[name] for name in likely), strict=True))
    if any(len(set(columns[name])) < len(combinations) for name in likely) or (filled and not likely):
        return None
    return [tiers[name] for name in likely[:1] or [*tiers][:1] * (not any(map(any, columns.values())))]
