"""A label file as a table, as JSON or as XML, within limits that keep a hostile one from taking time or memory."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from pydantic import BaseModel, ValidationError

from pipeline.collection.tables import Row, is_footer
from pipeline.collection.timecodes import Timing
from pipeline.collection.times import decimal_marks, parse_time
from pipeline.collection.workbooks import WORKBOOK_SUFFIXES, read_sheets
from pipeline.errors import MAX_TEXT_MEGABYTES, PipelineError
from pipeline.storage.text import read_text

OWN_RATE, NO_FRAMES = "video", "none"  # for --frame-rate
TABLE_SUFFIXES = {".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES}
MOST_ITEMS = 5_000_000
_DEEPEST = 32
_DELIMITERS = "\t,;|"
_LINES_ABOVE_HEADER, _LONGEST_HEADER = 1000, 100_000

type Record = dict[str, str]  # a row's cells, by their columns' plain names


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    above: list[list[str]]  # the rows above the header
    header: dict[str, str]  # each column's name, by its plain one. Of two alike, the last counts.
    records: dict[int, Record]  # by line
    delimiter: str

    def column(self, *names: str) -> str:
        """The first of these that it has."""
        return next((name for name in names if name in self.header), "")

    def times(self, *columns: str) -> Callable[[int, str], float]:
        """What reads a line's time in one of these columns, which tell between them what 1,500 is."""
        cells = (record[column] for record in self.records.values() for column in columns)
        marks = decimal_marks(cells, self.delimiter)
        return lambda line, column: parse_time(
            self.records[line][column], self.header[column], f"{self.path}, row {line}", marks
        )


@dataclass(frozen=True)
class Source:
    path: Path
    timing_of: Callable[[Sequence[str]], Timing | None] = lambda _: None  # of the video with one of these names
    frame_rate: float | str | None = None

    def error(self, problem: str) -> PipelineError:
        return PipelineError(f"{self.path}: {problem}")

    @cached_property
    def texts(self) -> list[str]:
        """A workbook has one for each sheet."""
        is_workbook = self.path.suffix.lower() in WORKBOOK_SUFFIXES
        texts = list(read_sheets(self.path).values()) if is_workbook else [read_text(self.path)]
        if any(sum(map(text.count, ",[{<\n")) > MOST_ITEMS for text in texts):
            raise self.error(f"more than the limit of {MOST_ITEMS:,} items; export the labels in several files")
        return texts or [""]

    @cached_property
    def opening(self) -> str:
        """Its first character, which tells JSON and XML. A table has none, whatever its title."""
        return "" if self.path.suffix.lower() in TABLE_SUFFIXES else self.texts[0].lstrip()[:1]

    @cached_property
    def json(self) -> Any:
        """None if it is no JSON."""
        return self.parse_json(self.texts[0]) if self.opening in ("[", "{") else None

    def parse_json(self, text: str, where: str = "") -> Any:
        """As JSON5, of which JSON is a part."""
        import pyjson5

        try:
            return pyjson5.decode(text, maxdepth=_DEEPEST)
        except pyjson5.Json5NestingTooDeep:
            raise self.error(f"{where}nested more than {_DEEPEST} deep; is it the right file?") from None
        except (pyjson5.Json5Exception, ValueError, OverflowError) as error:
            cause = json.dumps(str(error.args[0])[:100])
            raise self.error(f"{where}not valid JSON ({cause}); export it again") from None

    def checked[Model: BaseModel](self, model: type[Model], value: object, where: str) -> Model:
        try:
            return model.model_validate(value)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place = ".".join(map(str, first["loc"]))
            raise self.error(
                f"{where}, at {place or 'its top'}: {first['msg']}; correct it, or export it again"
            ) from None

    @cached_property
    def xml(self) -> Element | None:
        if self.opening != "<":
            return None
        try:
            (parser := XMLParser(target=_PlainTree(self))).feed(self.texts[0].lstrip())
            return parser.close()
        except (ParseError, ValueError) as error:
            raise self.error(f"not valid XML ({error}); export it again") from None

    def has_table(self, is_header: Callable[[Collection[str]], bool]) -> bool:
        return any(self._header_in(text, is_header) for text in self.texts)

    def tables(self, is_header: Callable[[Collection[str]], bool], *, by_line: bool = False) -> Iterator[Table]:
        """`by_line` is for tools that quote nothing, in whose files a quote never runs on into the next line."""
        for text in self.texts:
            if found := self._header_in(text, is_header):
                delimiter, line, header = found
                names, lines = list(map(plain_name, header)), io.StringIO(text, newline=None)
                above = [split(each, delimiter) for each in islice(lines, line)][:-1]
                rows = (
                    enumerate((split(each, delimiter) for each in lines), 1)
                    if by_line
                    else self._rows(lines, delimiter)
                )
                records = {
                    line + number: dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
                    for number, cells in rows
                    if any(cells)
                    and not is_footer(cells)
                    and list(map(plain_name, cells[:3])) != names[:3]  # or it is a joined file's header
                }
                yield Table(self.path, above, dict(zip(names, header, strict=True)), records, delimiter)

    def _header_in(self, text: str, is_header: Callable[[Collection[str]], bool]) -> tuple[str, int, list[str]] | None:
        for number, line in enumerate(islice(io.StringIO(text[: 2**20], newline=None), _LINES_ABOVE_HEADER), 1):
            for delimiter in (mark for mark in _DELIMITERS if mark in line and len(line) < _LONGEST_HEADER):
                if is_header({*map(plain_name, cells := split(line, delimiter))}):
                    return delimiter, number, cells
        return None

    def _rows(self, lines: Iterator[str], delimiter: str) -> list[Row]:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        usual = csv.field_size_limit(MAX_TEXT_MEGABYTES * 2**20)  # one cell may hold all of a video's labels
        try:
            return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise self.error(f"{error}; look for a quote that is never closed") from None
        finally:
            csv.field_size_limit(usual)


def split(line: str, delimiter: str) -> list[str]:
    cells = csv.reader([line[:_LONGEST_HEADER].rstrip("\n")], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(cells, [])]


class _PlainTree(TreeBuilder):
    """Entities, which can expand without end or name other files, need a DOCTYPE. No label file has one."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source, self._depth = source, 0

    def doctype(self, *_: object) -> None:
        raise self._source.error("XML with a DOCTYPE is not read; is it the right file?")

    def start(self, tag: Any, attributes: Any, /) -> Element:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise self._source.error(f"nested more than {_DEEPEST} deep; is it the right file?")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)
