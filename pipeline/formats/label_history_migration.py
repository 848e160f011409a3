"""The labelling page's history as earlier releases kept it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any


def migrate_step(record: Any) -> dict[str, Any]:
    """A line used to be one change of one label."""
    if isinstance(record, dict):
        return record
    subject, before, after, has_tags = record
    return {"changes": [(subject, "", [before], after)], "has_tags": has_tags}


def earlier_classes(labels_file: Path) -> tuple[str, ...]:
    """Their order used to be in a file of its own."""
    with suppress(OSError, ValueError, TypeError):
        return tuple(map(str, json.loads(labels_file.with_name(f".{labels_file.name}.classes.json").read_bytes())))
    return ()
