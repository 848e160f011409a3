"""The registry: every version that `Retrain` has made, and which of them is current.

`registry.json` is the truth, and replacing it commits a change. `current.h5` is a copy that follows it.
"""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from pipeline.collection.entries import NO_TAGS, TAG_SEPARATOR, TRAIN, Span
from pipeline.collection.labels import OTHER, other_of
from pipeline.errors import BusyError, PipelineError
from pipeline.formats.model import Model, read_model
from pipeline.formats.registry_migration import migrate_record, migrate_state
from pipeline.storage.files import digest_of, key_of, rename, write_bytes, write_errors, write_json, writing
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists, names_in
from pipeline.storage.text import say

VERSION = 2
PROMOTED, REJECTED = "promoted", "rejected"
RULES = "held_out_share", "min_held_out", "significance", "margin"  # the settings that bear on a verdict


class State(BaseModel):
    format_version: int
    inputs: str = ""  # the key of the last inputs that were judged
    promoted: list[int] = []  # the last is current, and a rollback returns to the one before
    last_version: int = 0  # numbers are never used twice
    # The current version and those that no later one has matched, each with its accuracy if it was tested.
    rivals: dict[int, float | None] = {}
    # The most labelled videos behind a promoted version, by class and in all, since a loss was last accepted.
    class_sizes: dict[str, int] = {}
    most_labelled: int = 0
    never_current: list[int] = []  # the versions whose model file may be deleted, oldest first
    # The keys of the versions that were rejected or rolled back from. They outlive a version's folder.
    turned_down: dict[int, list[str]] = {}

    def turned_down_as(self, keys: Collection[str]) -> list[int]:
        return [version for version, known in self.turned_down.items() if not set(known).isdisjoint(keys)]

    def update_sizes(self, sizes: Counter[str], *, afresh: bool) -> None:
        self.class_sizes = dict(sizes if afresh else sizes | Counter(self.class_sizes))
        self.most_labelled = max(sizes.total(), 0 if afresh else self.most_labelled)


class Record(BaseModel):
    """What is kept beside a version's model."""

    outcome: str
    reason: str
    metrics: dict[str, Any]
    settings: dict[str, Any]
    collection: str
    videos: list[dict[str, str]]
    codebook_videos: list[str]  # digests
    seen: list[str]  # the digests and groups that its codebooks or its training saw
    training: str  # a key of what it was trained from, in which no library's release has a part
    links_version: int  # of the near-copies that its sides went by

    def keys_of(self, model: Model | None) -> list[str]:
        """A candidate with one of these is the same model, under the same rules."""
        rules = [self.settings["retraining"].get(name) for name in RULES]
        return [key_of(identity, rules) for identity in (self.training, model and model.checksum) if identity]

    @property
    def tested_accuracy(self) -> float | None:
        return self.metrics["accuracy"] if "chance_p_value" in self.metrics else None

    @property
    def class_sizes(self) -> Counter[str]:
        return class_sizes(self.videos)

    def has_learnt(self, digest: str, span: Span) -> bool:
        """Whether any of that span of the video was labelled for its training."""
        return any(
            float(row.get("start", 0)) < span.end and span.start < float(row.get("end", "inf"))
            for row in self.videos
            if row["digest"] == digest and row["label"] and row["split"] == TRAIN
        )


def class_sizes(videos: Sequence[dict[str, str]]) -> Counter[str]:
    """The distinct clips of each class that has some to train on, among those of a `Record`."""
    members = {
        (_counted_as(name), video["digest"], video.get("start"), video.get("end")): video["split"]
        for video in videos
        for name in (_tags_of(video) if "tags" in video else [video["label"]])
    }
    trained = {name for (name, *_), side in members.items() if side == TRAIN} - {""}
    return Counter(name for name, *_ in members if name in trained)


def _tags_of(video: dict[str, str]) -> list[str]:
    """The class `other` lives on as the videos with no tag, once a collection allows tags."""
    return [OTHER] if video["tags"] == NO_TAGS else video["tags"].split(TAG_SEPARATOR)


def _counted_as(name: str) -> str:
    return OTHER if other_of([name]) else name


@contextmanager
def open_registry(folder: Path) -> Iterator[Registry]:
    """Take the registry. A failure goes into the history."""
    registry, held = Registry(folder), ExitStack()
    taken = [name for name in ("current.h5", "versions") if exists(folder / name)]
    if taken and not exists(registry.state_file):
        raise PipelineError(f"{folder} holds {taken[0]} but no registry.json; use an empty folder for --registry")
    with write_errors(folder):
        try:
            held.enter_context(locked(folder / ".lock", patience=0.5))
        except TimeoutError:
            registry.log("busy", "another run holds the registry")
            raise BusyError(f"another run is at work in {folder}; this one changed nothing") from None
    try:
        registry.load()
        yield registry
    except Exception as error:
        if registry.committed and isinstance(error, PipelineError):
            raise PipelineError(f"{registry.committed}, but then: {error}") from error
        with suppress(PipelineError):  # which would hide the first error
            registry.log("failed", str(error))
        raise
    finally:
        held.close()


class Registry:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.current_file = folder / "current.h5"
        self.state_file = folder / "registry.json"
        self.history_file = folder / "history.jsonl"
        self.state = State(format_version=VERSION)
        self.committed = ""  # this run's outcome, once nothing can undo it

    def load(self) -> None:
        if not exists(self.state_file):
            write_json(self.state_file, self.state.model_dump())
        stored = _read(self.state_file, State.model_validate)
        if stored.format_version > VERSION:
            raise PipelineError(f"{self.state_file} has format {stored.format_version}; upgrade video-rtm")
        self.state = State.model_validate(migrate_state(stored.model_dump(exclude_unset=True), self))

    def restore_current_file(self) -> None:
        """Finish any promotion that was cut short."""
        content = self.model(self.current).content if self.current else None
        if content and not (exists(self.current_file) and self.current_file.read_bytes() == content):
            self._set_aside_edited_file()
            write_bytes(self.current_file, content)

    @property
    def current(self) -> int | None:
        return self.state.promoted[-1] if self.state.promoted else None

    def has_model(self, version: int) -> bool:
        return exists(self._folder_of(version) / "model.h5")

    def model(self, version: int) -> Model:
        if not self.has_model(version):
            raise PipelineError(
                f"{self.folder} has no model of version {version}; restore its folder, or Rollback to another --version"
            )
        return read_model(self._folder_of(version) / "model.h5")

    def record(self, version: int) -> Record:
        return _read(self._folder_of(version) / "record.json", lambda old: Record.model_validate(migrate_record(old)))

    def keys_of(self, version: int) -> list[str]:
        """As far as its files are left and whole."""
        model = None
        with suppress(PipelineError):
            model = self.model(version)
        with suppress(PipelineError, OSError):
            return self.record(version).keys_of(model)
        return []

    def versions(self) -> list[int]:
        """Those that have a folder, the latest first."""
        return sorted(map(int, filter(str.isdecimal, names_in(self.folder / "versions"))), reverse=True)

    def is_current(self, model: Model, record: Record) -> bool:
        """Whether a candidate is the current model once more."""
        return bool(self.current and set(self.keys_of(self.current)).intersection(record.keys_of(model)))

    def add(self, model: Model, record: Record, inputs: str, *, unmatched: Collection[int], accept_loss: bool) -> int:
        state, staging = self.state.model_copy(deep=True), self.folder / "versions" / ".staging"
        state.inputs, state.last_version = inputs, (version := max([state.last_version, *self.versions()]) + 1)
        if accept_loss or record.outcome == PROMOTED:
            state.update_sizes(record.class_sizes, afresh=accept_loss)
        if record.outcome == PROMOTED:
            state.promoted.append(version)
            state.rivals = {old: state.rivals[old] for old in sorted(unmatched)} | {version: record.tested_accuracy}
        else:
            state.never_current.append(version)
        if record.outcome == REJECTED and not self.is_current(model, record):
            state.turned_down[version] = record.keys_of(model)
        try:
            write_bytes(staging / "model.h5", model.content)
            write_json(staging / "record.json", record.model_dump())
            rename(staging, self._folder_of(version))
            self._commit(state, record.outcome, record.reason, version)
        except Exception:
            for folder in () if self.committed else (staging, self._folder_of(version)):
                shutil.rmtree(folder, ignore_errors=True)
            raise
        return version

    def delete_rejected_models(self, *, keep: int) -> None:
        for version in self.state.never_current[::-1][keep:]:
            with suppress(OSError):
                (self._folder_of(version) / "model.h5").unlink()

    def roll_back(self, version: int | None) -> None:
        """The version that the user chooses is the one to beat from here on."""
        state = self.state.model_copy(deep=True)
        if (is_step_back := version is None) and len(state.promoted) < 2:
            raise PipelineError(f"{self.folder} has no earlier model to return to; name one with --version")
        state.promoted = state.promoted[:-1] if version is None else [*state.promoted, version]
        version = state.promoted[-1]
        self.model(version).features  # noqa: B018 - this release must be able to run it
        self._set_aside_edited_file()
        state.rivals = {version: self.record(version).tested_accuracy}
        state.update_sizes(self.record(version).class_sizes, afresh=True)
        state.never_current = [other for other in state.never_current if other != version]
        if self.current and (is_step_back or version < self.current):
            state.turned_down[self.current] = self.keys_of(self.current)
        for chosen in state.turned_down_as(self.keys_of(version)):
            del state.turned_down[chosen]
        self._commit(state, "rolled back", f"from version {self.current}", version)

    def log(self, outcome: str, reason: str, version: int | None = None) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"time": time, "outcome": outcome, "reason": reason, "version": version}
        with write_errors(self.history_file), self.history_file.open("a", encoding="ascii") as history:
            history.write(json.dumps(entry) + "\n")

    def _commit(self, state: State, outcome: str, reason: str, version: int) -> None:
        """The new `current.h5` is on disk before the commit, so that a full disk changes nothing."""
        if state.promoted == self.state.promoted:
            write_json(self.state_file, state.model_dump())
        else:
            content = self.model(version).content
            with write_errors(self.current_file), writing(self.current_file) as file:
                file.write(content)
                file.flush()
                write_json(self.state_file, state.model_dump())
                self.committed = f"version {version} is now current"
        self.state, self.committed = state, self.committed or f"version {version} was {outcome}"
        self.log(outcome, reason, version)

    def _set_aside_edited_file(self) -> None:
        if exists(self.current_file):
            found = digest_of(self.current_file)
            if found not in (digest_of(self._folder_of(v) / "model.h5") for v in self.versions() if self.has_model(v)):
                kept = self.current_file.copy(self.folder / f"current.edited-{found[:8]}.h5")
                say(f"{self.current_file} is none of the registry's versions; it is kept as {kept.name}")

    def _folder_of(self, version: int) -> Path:
        return self.folder / "versions" / f"{version:04}"


def _read[Stored](path: Path, parse: Callable[[Any], Stored]) -> Stored:
    try:
        return parse(json.loads(path.read_bytes()))
    except ValueError, TypeError:
        raise PipelineError(f"{path} is damaged or was not made by Retrain; restore it from a backup") from None
