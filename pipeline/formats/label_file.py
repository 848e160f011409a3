"""The manifest that `Label` keeps. It is the user's own file: any program may change it at any time."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.clips import Clip
from pipeline.collection.columns import CONTENT_COLUMN, SPOT_CHECK_COLUMN, as_header
from pipeline.collection.entries import TAG_SEPARATOR, Entry, Span, pool_tags
from pipeline.collection.labels import has_tags
from pipeline.collection.manifest import read_rows
from pipeline.collection.pile_index import PileIndex
from pipeline.collection.tables import Table, read_table
from pipeline.collection.workbooks import WORKBOOK_SUFFIXES
from pipeline.errors import PipelineError
from pipeline.formats.label_history import Change, LabelHistory, Mark, Step, Subject, as_tags
from pipeline.storage.files import absolute, common_folder, path_from, signature_of, write_bytes, write_errors
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists
from pipeline.storage.text import escape_cell, unescape

_DISPLACED = "\0"  # follows the path in the key of a row whose video has given way to another
_SPOT_CHECK = re.compile(r"(?:#(\d{1,9}) )?(.*)", re.DOTALL)


class Key(NamedTuple):
    path: str  # normalised
    span: Span | None

    @classmethod
    def of(cls, entry: Entry) -> Key:
        return cls(os.path.normpath(entry.path), entry.span)


@dataclass
class _Row:
    cells: list[str]
    key: Key
    label: str


class LabelFile:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() in WORKBOOK_SUFFIXES or path.suffix.lower() not in (".csv", ".tsv", ".txt"):
            raise PipelineError(f"{path}: labels are kept in a .csv file; give --labels such a name, or save it as CSV")
        self.path = absolute(path)  # a link to it stays a link
        self.marks: dict[Key, Mark] = {}  # of the labelled clips, in the file's order and then in that of their changes
        self._rows: list[_Row] = []
        self._signature: str | None = None
        self._pile = PileIndex([], path)
        self._check_writable()
        self.history = LabelHistory(self.path)
        self._read()

    @property
    def has_tags(self) -> bool:
        return "tags" in self._columns

    def refresh(self) -> bool:
        """Read it and its history again if someone else has changed them, and say whether they have."""
        if changed := self._signature != self._signature_now():
            self._read()
        return self.history.refresh() or changed

    def follow(self, clips: Sequence[Clip], source: Path) -> None:
        """From here on, each row that is about a video of this pile is known by that video's present path."""
        self._pile = PileIndex(clips, source)
        self._read()

    def name_of(self, key: Key) -> str:
        return Path(key.path).name.partition(_DISPLACED)[0]

    def reverted(self) -> dict[Key, tuple[Change, Step]]:
        """The page's changes that the file has gone back on. A new copy of a labelled video has lost nothing."""
        return {
            key: (change, step)
            for change, step in self.history.latest.values()
            for key in self._labelled_among(self._keys_of(change.subject))
            if self.history.is_reverted(change.subject, self.marks.get(key, Mark()).label)
        }

    def keys_of(self, change: Change) -> list[Key]:
        """The rows that an earlier change is about, wherever its video lies now."""
        key = Key(change.path, change.subject[1])
        return [key] if self._subject_of(key) == change.subject else self._keys_of(change.subject)

    def add_missing(self, entries: Sequence[Entry]) -> None:
        """List the videos that it lacks, so that training learns from the unlabelled ones too."""
        with self._locked(), self._rewriting():
            listed, is_new = {row.key.path for row in self._rows}, not self._rows
            if is_new and has_tags(entries):
                self._rename_label_column()
            for entry in entries:
                if (key := Key.of(entry)).path not in listed:
                    row = self._append(key, entry.label)
                    for column, text in (*entry.sites, ("group", "" if entry.group_column else entry.group)):
                        self._set(row, column, text)
                    self._set(row, "split", entry.split)

    def change(self, marks: Mapping[Key, Mark], step: Step | None = None) -> int:
        """It is on disk when this returns. Gives the number of its step in the history."""
        with self._locked():
            changes = [
                Change(self._subject_of(key), key.path, self.marks.get(key, Mark()), mark)
                for key, mark in marks.items()
            ]
            with self.history.adding((step or Step())._replace(changes=changes, has_tags=self.has_tags)):
                if marks:
                    with self._rewriting():
                        self._set_marks(marks)
            return len(self.history.steps)

    def allow_tags(self) -> None:
        with self._locked(), self._rewriting():
            if not self.has_tags:
                self._rename_label_column()
                for row in self._rows:
                    self._set_mark(row, as_tags(self._mark_in(row)))
                self._collect_marks()

    @property
    def _label_column(self) -> str:
        return "tags" if self.has_tags else "label"

    def _set_marks(self, marks: Mapping[Key, Mark]) -> None:
        rows = [row for row in self._rows if row.key in marks]
        rows += [self._append(key, "") for key in marks.keys() - {row.key for row in rows} if marks[key].label]
        for row in rows:
            self._set_mark(row, marks[row.key])
        if spent := {id(row) for row in rows if self._is_spent(row)}:
            self._rows = [row for row in self._rows if id(row) not in spent]
        for key, mark in marks.items():
            self.marks.pop(key, None)
            self.marks.update({key: mark} if mark.label else {})

    def _is_spent(self, row: _Row) -> bool:
        """A range is a row only for its label's sake, unless the user has noted more beside its path and times."""
        identifying = {self._columns.get(role) for role in ("path", "start", "end", CONTENT_COLUMN)}
        return bool(row.key.span) and not any(cell for index, cell in enumerate(row.cells) if index not in identifying)

    def _rename_label_column(self) -> None:
        if "tags" in as_header(self._table.header):
            raise PipelineError(f"{self.path} has a column of its own named tags; rename that first")
        if "label" not in self._columns:
            self._add_column("label")
        self._table.header[index := self._columns.pop("label")] = "tags"
        self._columns["tags"] = index

    def _append(self, key: Key, label: str) -> _Row:
        self._rows.append(row := _Row([], key, label))
        self._set(row, "path", self._spelt(key.path))
        self._set(row, self._label_column, label)
        self._set(row, CONTENT_COLUMN, self._pile.contents.get(key.path, ""))
        for side, time in zip(("start", "end"), key.span or (), strict=False):
            text = f"{time:.3f}".rstrip("0").rstrip(".").replace(".", self._decimal_mark)
            self._set(row, side, text if time < float("inf") else "")
        self.marks.update({key: Mark(label)} if label else {})
        return row

    def _subject_of(self, key: Key) -> Subject:
        return self._pile.contents.get(key.path) or key.path.rpartition(_DISPLACED)[2], key.span

    def _keys_of(self, subject: Subject) -> list[Key]:
        video, span = subject
        keys = [Key(path, span) for path in self._pile.paths_of(video)]
        return self._labelled_among(keys)[:1] if span else keys

    def _labelled_among(self, keys: list[Key]) -> list[Key]:
        """Or all of them, if none is."""
        return [key for key in keys if key in self.marks] or keys

    def _spelt(self, path: str) -> str:
        """Relative, so that both can be moved together, unless they have no folder in common."""
        path = path.partition(_DISPLACED)[0]
        common = common_folder([Path(path), self.path.parent])
        return path if not common or common == common.parent else path_from(self.path.parent, Path(path))

    def _row_of(self, entry: Entry, cells: list[str]) -> _Row:
        """With its video's present path and content, which are written with the next change."""
        row = _Row(cells, Key.of(entry), entry.label)
        if path := self._pile.find(entry):
            is_another_way = path != row.key.path and self._pile.may_still_hold(row.key.path, path)
            if not is_another_way and (path != row.key.path or Path(entry.name).is_absolute()):
                self._set(row, "path", self._spelt(path))
            self._set(row, CONTENT_COLUMN, self._pile.contents[path])
            row.key = Key(path, entry.span)
        elif row.key.path in self._pile.contents:
            row.key = Key(f"{row.key.path}{_DISPLACED}{entry.content}", entry.span)
        return row

    def _check_writable(self) -> None:
        if exists(self.path) and not (self.path.stat().st_mode & 0o222 and os.access(self.path, os.W_OK)):
            raise PipelineError(f"{self.path} is read-only; make it writable, or give a copy of it as --labels")

    def _mark_in(self, row: _Row) -> Mark:
        index = self._columns.get(SPOT_CHECK_COLUMN, len(row.cells))
        number, guess = _SPOT_CHECK.findall(row.cells[index])[0] if index < len(row.cells) else ("", "")
        return Mark(row.label, unescape(guess), int(number or 0))

    def _set_mark(self, row: _Row, mark: Mark) -> None:
        row.label = mark.label
        self._set(row, self._label_column, mark.label)
        self._set(row, SPOT_CHECK_COLUMN, mark.spot_check and f"#{mark.check_number} {mark.spot_check}")

    def _set(self, row: _Row, role: str, text: str) -> None:
        if role not in self._columns and text:
            self._add_column(role)
        if role in self._columns:
            row.cells += [""] * (len(self._table.header) - len(row.cells))
            cell = escape_cell(text)  # a class folder's name may hold what parts tags
            row.cells[self._columns[role]] = cell.replace(TAG_SEPARATOR, r"\x3b") if role == "label" else cell

    def _add_column(self, role: str) -> None:
        for name in ("start", "end") if role in ("start", "end") else (role,):
            self._columns[name] = len(self._table.header)
            self._table.header.append(name)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with write_errors(self.path), locked(self.path.with_name(f".{self.path.name}.lock")):
            self._check_writable()
            self.refresh()
            yield

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        self._signature = None  # until it is written, what we hold is not what the file does
        yield
        mode = self.path.stat().st_mode if exists(self.path) else None
        write_bytes(self.path, self._as_text().encode(self._encoding), mode=mode)
        self._signature = self._signature_now()

    def _as_text(self) -> str:
        text, width = io.StringIO(), len(self._table.header)
        text.write(self._table.preamble)
        writer = csv.writer(text, delimiter=self._table.delimiter.strip(" ") or ",", lineterminator="\n")
        writer.writerow(self._table.header)
        writer.writerows(row.cells + [""] * (width - len(row.cells)) for row in self._rows)
        return text.getvalue()

    def _read(self) -> None:
        signature = self._signature_now()
        content = self.path.read_bytes() if signature else b""
        table = read_table(self.path) if content.strip() else Table(["path", "label"], [], [])
        if not table.header:
            raise PipelineError(f"{self.path} has no header; add a first line such as path,label")
        listing, cells = read_rows(self.path, table), dict(table.rows)
        self._table, self._columns, self._rows = replace(table, rows=[]), listing.columns, []
        self._decimal_mark = listing.decimal_mark
        if SPOT_CHECK_COLUMN in (names := as_header(table.header)):
            self._columns[SPOT_CHECK_COLUMN] = names.index(SPOT_CHECK_COLUMN)
        self._pile.claim(listing.collection.entries)
        for entry in listing.collection.entries:
            if entry.row in listing.pasted:
                self._append(self._row_of(entry, []).key, entry.label)
            else:
                self._rows.append(self._row_of(entry, cells[entry.row or 0]))
        self._collect_marks()
        # Spreadsheets take a file for UTF-8 only if it says so.
        is_plain = content.decode("utf-8", "ignore").removeprefix("\ufeff").encode() == content
        self._encoding, self._signature = "utf-8" if is_plain else "utf-8-sig", signature

    def _collect_marks(self) -> None:
        marks: dict[Key, Mark] = {}
        for row in self._rows:
            if (mark := self._mark_in(row)).label:
                if self.has_tags and row.key in marks:
                    mark = mark._replace(label=pool_tags(mark.label, marks[row.key].label)["label"])
                marks[row.key] = mark
        self.marks = {key: mark for key, mark in self.marks.items() if marks.get(key) == mark} | marks

    def _signature_now(self) -> str:
        return signature_of(self.path.stat()) if exists(self.path) else ""
