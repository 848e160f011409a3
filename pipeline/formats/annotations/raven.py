"""Raven's selection tables, which BirdNET writes too. The label is in a column that the user has named."""

import re
from collections.abc import Collection

from pipeline.collection.file_names import names_media
from pipeline.formats.annotations.base import Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source, Table

NAME = "Raven"
_BEGIN, _END, _OFFSET = "begintimes", "endtimes", "fileoffsets"
_RAVENS_OWN = re.compile(r"selection|view|channel|(begin|end|beg) .*|", re.IGNORECASE)
_REMARK = re.compile("notes?|comments?|remarks?|confidence|score|rank|overlap|analyst|annotator|observer|site|.*date.*")
_USUAL_NAMES = "commonname", "annotation", "species", "label", "class"
_NUMBER = re.compile(r"-?\d*[.,]\d+")
_NO_DETECTION = "nocall"  # BirdNET's one row for a file in which it found nothing


def _is_header(names: Collection[str]) -> bool:
    return _BEGIN in names and _END in names


def recognises(source: Source) -> bool:
    return source.has_table(_is_header)


def read(source: Source) -> Reading:
    table = next(source.tables(_is_header, by_line=True))
    files = [name for name in table.header if _lists_files(table, name)]
    tiers = {name: title for name, title in table.header.items() if not (name in files or _is_measurement(table, name))}
    media, offset = table.column("beginpath", "beginfile", *files), table.column(_OFFSET)
    time, sheets, seen = table.times(*filter(None, (_BEGIN, _END, offset))), dict[str, Sheet](), set()
    for line, record in table.records.items():
        name, begin, end = record[media] if media else "", time(line, _BEGIN), time(line, _END)
        start = time(line, offset) if offset and name else begin  # Begin Time runs on across files
        labels = {title: record[column] for column, title in tiers.items()} or {"": ""}
        if (selection := (record.get("selection", line), name, begin, end, *labels.values())) not in seen:
            seen.add(selection)  # it has a row for each view
            sheet = sheets.setdefault(name, Sheet([name] if name else []))
            if record.get("commonname") != _NO_DETECTION:
                sheet.marks += [Mark(start, start + end - begin, label, title) for title, label in labels.items()]
            if (last := record.get("endpath" if media == "beginpath" else "endfile", name)) not in (name, ""):
                rest = [Mark(0, end - begin, "", title, "begun in the file before") for title in labels]
                sheets.setdefault(last, Sheet([last])).marks += rest
    if len(sheets) > 1 and (not offset or "" in sheets):
        raise source.error("it is about several files; in Raven, add the measurements Begin File and File Offset")
    warnings = ["it has a confidence for each row, and all are taken as true"] * ("confidence" in table.header)
    return Reading([*sheets.values()] or [Sheet([])], [*tiers.values()], _usual(table, tiers), warnings)


def _lists_files(table: Table, name: str) -> bool:
    """Scripts that join tables add such a column, under any name."""
    return bool(table.records) and all(names_media([record[name]]) for record in table.records.values())


def _is_measurement(table: Table, name: str) -> bool:
    has_unit = table.header[name].endswith(")") and not any(
        record[name][:1].isalpha() for record in table.records.values()
    )
    return has_unit or bool(_RAVENS_OWN.fullmatch(table.header[name]))


def _usual(table: Table, tiers: dict[str, str]) -> list[str] | None:
    """The only column that is likely to hold labels, or one of a usual name from which the others follow."""
    columns = {name: [record[name] for record in table.records.values()] for name in tiers}
    if not any(map(any, columns.values())):
        return [*tiers.values()][:1]
    filled = [name for name, cells in columns.items() if any(cells) and not any(map(_NUMBER.fullmatch, cells))]
    named = [name for name in filled if name in _USUAL_NAMES or not "".join(columns[name]).isdecimal()]
    likely = [name for name in named if not _REMARK.fullmatch(name)]
    combinations = set(zip(*(columns[name] for name in likely), strict=True))
    candidates = [name for name in _USUAL_NAMES if name in likely] if likely[1:] else likely
    return next(([tiers[name]] for name in candidates if len(set(columns[name])) == len(combinations)), None)
