"""The names that classes may have, and the slots that give them their keys."""

import re
from collections.abc import Iterable, Sequence

from pipeline.collection.entries import NO_TAGS, is_spreadsheet_error, is_structure, parse_label
from pipeline.collection.labels import OTHER, plain
from pipeline.errors import PipelineError

NONE_OF_THESE = "None of these"
_LONGEST_NAME = 80
_NOT_IN_A_NAME = re.compile(r"[;,|\x00-\x1f\ud800-\udfff]")


def checked_name(text: str, classes: Sequence[str]) -> str:
    """As a manifest would read it back. A name that differs from a class's only in case or spacing is that class's."""
    name = parse_label(" ".join(text.split()))
    if not name or len(name) > _LONGEST_NAME or _NOT_IN_A_NAME.search(name):
        raise PipelineError(f"Give a name of 1 to {_LONGEST_NAME} characters, with no comma, semicolon or bar.")
    if is_spreadsheet_error(name) or is_structure(name):
        raise PipelineError(f"{name!r} would be read as a spreadsheet's error or as JSON; choose another name.")
    if plain(name) in (OTHER, NO_TAGS, plain(NONE_OF_THESE)):
        raise PipelineError(f"“{NONE_OF_THESE}” is there already, and stands for {name!r}; choose another name.")
    return next((known for known in classes if plain(known) == plain(name)), name)


def check_tags(classes: Sequence[str]) -> None:
    if bad := [name for name in classes if _NOT_IN_A_NAME.search(name) or plain(name) == NO_TAGS]:
        raise PipelineError(f"{bad[0]!r} cannot be a tag's name; rename it first.")


def with_classes(slots: Sequence[str], names: Iterable[str]) -> tuple[str, ...]:
    """Each name that is new takes the first free slot."""
    known = {"", *slots}
    new = (name for name in dict.fromkeys(names) if name not in known)
    return *[slot or next(new, "") for slot in slots], *new


def listed(names: Sequence[str]) -> str:
    return ", ".join(names) or NONE_OF_THESE
