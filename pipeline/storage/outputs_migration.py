"""The records of earlier releases' results folders, brought to today's form as they are read."""

from typing import Any

_TELLING_FILES = {"metrics.json": "Evaluate", "skipped.csv": "Predict", "matches.csv": "Search"}


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """An old one does not say which task made each file. The last run's files tell theirs, and a model is Train's."""
    if record.get("tasks"):
        return record
    current = record.get("current", [])
    last = [task for name, task in _TELLING_FILES.items() if name in current]
    return record | {"tasks": {"model.h5": ["Train"]} | dict.fromkeys(current if last else (), last)}
