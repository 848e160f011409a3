"""Text that people typed, and names that must stay text wherever they are written."""

import csv
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.errors import MAX_TEXT_MEGABYTES, PipelineError

_UNWRITABLE = re.compile(r"[\x00-\x1f\udc80-\udcff]|\\(?=x[0-9a-f]{2})")
# Some spreadsheets also start a cell at a semicolon. A plain number is not a formula.
_FORMULA = re.compile(r"(?:^(?![+-]\d+(?:\.\d+)?$)|(?<=;))( *)([=+@-])")
_ESCAPES = re.compile(r"(?:\\x[0-9a-f]{2})+")


def read_text(path: Path, encoding: str | None = None) -> str:
    """With no `encoding`, in whichever a spreadsheet or an editor chose."""
    if path.stat().st_size > MAX_TEXT_MEGABYTES * 2**20:
        raise PipelineError(f"{path}: larger than the limit of {MAX_TEXT_MEGABYTES} MB; is it the right file?")
    data = path.read_bytes()
    if encoding is None:
        import chardet

        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)["encoding"]
    try:
        return data.decode(encoding or "utf-8")
    except UnicodeError:
        raise PipelineError(f"{path}: cannot be read as text; save it as UTF-8 (a manifest as CSV)") from None


def escape(name: str) -> str:
    r"""Write control characters, and bytes that are not UTF-8, as `\xNN`."""
    return _UNWRITABLE.sub(lambda match: _hex(match[0]), name)


def escape_cell(name: str) -> str:
    """As `escape`, and likewise a character with which a spreadsheet would start a formula."""
    return _FORMULA.sub(lambda match: match[1] + _hex(match[2]), escape(name))


def unescape(text: str) -> str:
    """Undo `escape` or `escape_cell`."""
    return _ESCAPES.sub(lambda match: _as_name(bytes.fromhex(match[0].replace("\\x", ""))), text)


def say(message: str) -> None:
    """Print to standard error."""
    for line in message.split("\n"):
        print(escape(line), file=sys.stderr, flush=True)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(escape_cell, header))
        writer.writerows([escape_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)


def _as_name(data: bytes) -> str:
    """As `os.fsdecode`, which on Windows refuses bytes that are not UTF-8."""
    return data.decode(sys.getfilesystemencoding(), "surrogateescape")


def _hex(character: str) -> str:
    return f"\\x{ord(character) & 0xFF:02x}"
