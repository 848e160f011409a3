"""Registries of earlier releases, brought to today's form as they are read. No other module knows the old forms."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from pipeline.collection.labels import OTHER, other_of
from pipeline.errors import PipelineError
from pipeline.storage.lookup import exists

type Json = dict[str, Any]


class _Record(Protocol):
    outcome: str

    @property
    def tested_accuracy(self) -> float | None: ...
    @property
    def class_sizes(self) -> Counter[str]: ...


class _Registry(Protocol):
    """The files from which what an old `registry.json` lacks can be worked out."""

    history_file: Path

    def versions(self) -> list[int]: ...
    def has_model(self, version: int) -> bool: ...
    def record(self, version: int) -> _Record: ...
    def keys_of(self, version: int) -> list[str]: ...


def migrate_record(record: Json) -> Json:
    """An old `record.json` has no key of its training data, and was split by the first version of near-copy links."""
    return {"training": "", "links_version": 1} | record


def migrate_state(state: Json, registry: _Registry) -> Json:
    """The content of a `registry.json` of format 1, or of an early format 2."""
    promoted = state.get("promoted", [])
    if state["format_version"] == 1:
        state = state | _added_in_format_2(promoted, registry)
    if "turned_down" not in state:
        state = state | {"turned_down": _turned_down(promoted, registry)}
    # The class `other` used to be counted under the collection's spelling of it.
    sizes = {OTHER if other_of([name]) else name: size for name, size in state.get("class_sizes", {}).items()}
    return state | {"class_sizes": sizes}


def _added_in_format_2(promoted: list[int], registry: _Registry) -> Json:
    """Format 1 did not note which versions were ever current, so all of its models are kept."""
    history = registry.history_file.read_bytes() if exists(registry.history_file) else b""
    logged = map(int, re.findall(rb'"version": (\d+)', history))
    rivals, sizes = dict[int, float | None](), Counter[str]()
    for version in filter(registry.has_model, promoted):
        record = registry.record(version)
        accuracy, sizes = record.tested_accuracy, record.class_sizes
        ahead = {old: score for old, score in rivals.items() if (score or 0) > (accuracy or 0) and old != version}
        rivals = ahead | {version: accuracy}
    return {
        "format_version": 2,
        "last_version": max([0, *promoted, *logged]),
        "rivals": rivals,
        "class_sizes": sizes,
        "most_labelled": sizes.total(),
    }


def _turned_down(promoted: list[int], registry: _Registry) -> dict[int, list[str]]:
    """A registry that did not note them still has their records, and the latest of their models."""
    found = {}
    for version in set(registry.versions()) - set(promoted):
        with suppress(PipelineError, OSError):
            if registry.record(version).outcome in ("rejected", "promoted"):
                found[version] = registry.keys_of(version)
    current = set(registry.keys_of(promoted[-1]) if promoted else ())
    return {version: keys for version, keys in found.items() if current.isdisjoint(keys)}
