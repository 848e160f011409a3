"""A collection as it is listed, before any of its files is read."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.errors import PipelineError

TRAIN, TEST = "train", "test"
# The model validates within its training data, so a validation set is more training data.
SPLIT_NAMES = dict.fromkeys(("train", "training", "val", "valid", "validation", "dev"), TRAIN) | dict.fromkeys(
    ("test", "testing"), TEST
)
# In a column, though not as a folder's name, which may be a class's.
_MORE_SPLIT_NAMES = dict.fromkeys(("trainval", "validate", "development"), TRAIN) | dict.fromkeys(
    ("holdout", "heldout", "eval", "evaluation"), TEST
)
TAG_SEPARATOR = ";"
NO_TAGS = "none"  # a row that has been looked at, and has none of the tags
# As Excel and LibreOffice show them, in any language.
_SPREADSHEET_ERROR = re.compile(r"#(N/[AD]|N[VB]|GETTING_DATA|[¡¿]?[A-ZÀ-ÞА-Я][A-ZÀ-ÞА-Я/0 ]+[!?])|Err:\d{3}")
_STRUCTURE = re.compile(r"""[\[{](\s*|.*["',:].*)[\]}]""", re.DOTALL)  # [noise] is a name


class Span(NamedTuple):
    start: float  # seconds
    end: float


ALL_TIME = Span(-math.inf, math.inf)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str  # as the collection spells it
    path: Path
    label: str = ""  # or its tags as one text; empty if it is unlabelled
    group: str = ""
    split: str = ""
    attributes: tuple[int, ...] = ()
    row: int | None = None  # its line in the manifest
    take: str = ""  # shared with its near-copies, once they are found
    span: Span | None = None  # None is the whole video
    tags: tuple[str, ...] | None = None  # of a labelled row of a collection with tags
    content: str | None = None  # the size and digest of the video that its row is about, in a manifest that keeps them
    sites: tuple[tuple[str, str], ...] = ()  # each filled column such as `site` or `camera`, and its value
    group_column: str = ""  # the one of those that gave the group, if the manifest gives none

    @property
    def classes(self) -> tuple[str, ...]:
        """Its tags, or else its one class."""
        return self.tags if self.tags is not None else (self.label,) if self.label else ()

    def __str__(self) -> str:
        return self.name if self.row is None else f"row {self.row} ({self.name})"


@dataclass(frozen=True)
class Note:
    """Why a video was skipped, or what was wrong with one that was used."""

    entry: Entry
    reason: str

    def __str__(self) -> str:
        return f"{self.entry}: {self.reason}"


@dataclass(frozen=True, eq=False)
class Collection:
    source: Path
    entries: list[Entry]
    attribute_names: tuple[str, ...] = ()
    skipped: list[Note] = field(default_factory=list)  # folders and links that could not be looked into
    warnings: list[str] = field(default_factory=list)  # what was left out or not used, a line each, unescaped
    list_key: str = ""  # of the paths, if a program listed them; `source` is then the folder that holds them all


def parse_label(text: str) -> str:
    label = unicodedata.normalize("NFC", text.strip())
    return "" if label.casefold() in ("unlabelled", "unlabeled") else label


def is_spreadsheet_error(text: str) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(text))


def is_structure(text: str) -> bool:
    """JSON, or a list as Python prints it."""
    return bool(_STRUCTURE.fullmatch(text))


def parse_tags(texts: Iterable[str]) -> dict[str, Any]:
    """An entry's `label` and `tags`."""
    names = set(map(parse_label, texts)) - {""}
    tags = tuple(sorted(name for name in names if name.casefold() != NO_TAGS))
    return {"label": TAG_SEPARATOR.join(tags) or NO_TAGS, "tags": tags} if names else {"label": "", "tags": None}


def pool_tags(*labels: str) -> dict[str, Any]:
    """As `parse_tags`, of labels that each hold their tags as one text."""
    return parse_tags(name for label in labels for name in label.split(TAG_SEPARATOR))


def side_named(text: str) -> str:
    """Train or test, or "" if it names neither."""
    name = re.sub(r"[-_ ]|(?:set|data)$", "", text.casefold())
    return SPLIT_NAMES.get(name) or _MORE_SPLIT_NAMES.get(name, "")


def parse_split(text: str, where: str) -> str:
    if text and not side_named(text):
        raise PipelineError(f"{where}: the split is {text!r}; write train or test, or leave it empty")
    return side_named(text)
