"""The registry: every version that `Retrain` has made, and which of them is current.

`registry.json` is the truth, and replacing it commits a change. `current.h5` is a copy that follows it.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from pipeline.errors import BusyError, PipelineError
from pipeline.progress import say
from pipeline.storage.files import digest_of, write_json, writing
from pipeline.storage.model_file import ModelFile
from pipeline.storage.outputs import Outcome

VERSION = 1
Stored = TypeVar("Stored", bound=BaseModel)


class State(BaseModel):
    format_version: int
    inputs: str = ""  # the key of the last inputs that were judged
    promoted: list[int] = []  # the last is current, and a rollback returns to the one before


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


class Registry:
    def __init__(self, folder: Path | None) -> None:
        if folder is None:
            raise PipelineError("--registry is missing; give the folder that keeps the model's versions")
        self.folder = folder
        self.current_file = folder / "current.h5"
        self._state_file = folder / "registry.json"
        self.state = State(format_version=VERSION)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Take the registry, and finish any promotion that was cut short. Failures go into the history."""
        self._check_is_ours()
        lock = FileLock(self.folder / ".lock", timeout=0.5)
        try:
            lock.acquire()
        except Timeout:
            self.log("busy", "another run holds the registry")
            raise BusyError(f"another run is at work in {self.folder}; this one changed nothing") from None
        try:
            if not self._state_file.exists():
                write_json(self._state_file, State(format_version=VERSION).model_dump())
            self.state = _read(self._state_file, State)
            if self.state.format_version > VERSION:
                raise PipelineError(f"{self._state_file} has format {self.state.format_version}; upgrade video-rtm")
            self._update_current_file()
            yield
        except Exception as error:
            self.log("failed", str(error))
            raise
        finally:
            lock.release()

    @property
    def current(self) -> int | None:
        return self.state.promoted[-1] if self.state.promoted else None

    def model(self, version: int) -> ModelFile:
        return ModelFile(self.version_folder(version) / "model.h5")

    def record(self, version: int) -> Record:
        return _read(self.version_folder(version) / "record.json", Record)

    def version_folder(self, version: int) -> Path:
        return self.folder / "versions" / f"{version:04}"

    def add(self, model: ModelFile, record: Record, inputs: str, *, promote: bool) -> int:
        version = max(self._versions(), default=0) + 1
        staging = self.folder / "versions" / ".staging"
        shutil.rmtree(staging, ignore_errors=True)
        with writing(staging / "model.h5") as file:
            file.write(model.content)
        write_json(staging / "record.json", record.model_dump())
        staging.rename(self.version_folder(version))
        self._commit(
            inputs,
            [*self.state.promoted, version] if promote else self.state.promoted,
            record.outcome,
            record.reason,
            version,
        )
        return version

    def roll_back(self, version: int | None) -> Outcome:
        if not self._state_file.exists():
            raise PipelineError(f"{self.folder} is not a registry; give the folder that Retrain keeps")
        with self.locked():
            if version is None and len(self.state.promoted) < 2:
                raise PipelineError(f"{self.folder} has no earlier model to return to; name one with --version")
            if version is not None and version not in self._versions():
                raise PipelineError(f"{self.folder} has no version {version}; its versions folder lists them")
            promoted = self.state.promoted[:-1] if version is None else [*self.state.promoted, version]
            self.model(promoted[-1])  # it must load
            self._commit(self.state.inputs, promoted, "rolled back", f"from version {self.current}", promoted[-1])
        return Outcome([f"Version {self.current} is now current", str(self.current_file)])

    def log(self, outcome: str, reason: str, version: int | None = None) -> None:
        entry = {
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "outcome": outcome,
            "reason": reason,
            "version": version,
        }
        with (self.folder / "history.jsonl").open("a", encoding="ascii") as history:
            history.write(json.dumps(entry) + "\n")

    def _commit(self, inputs: str, promoted: list[int], outcome: str, reason: str, version: int) -> None:
        self.state = State(format_version=VERSION, inputs=inputs, promoted=promoted)
        write_json(self._state_file, self.state.model_dump())
        self.log(outcome, reason, version)
        self._update_current_file()

    def _update_current_file(self) -> None:
        if self.current is None:
            return
        if self.current_file.exists():
            found = digest_of(self.current_file)
            if found == digest_of(self.version_folder(self.current) / "model.h5"):
                return
            if found not in map(digest_of, self.folder.glob("versions/*/model.h5")):
                kept = shutil.copyfile(self.current_file, self.folder / f"current.edited-{found[:8]}.h5")
                say(f"{self.current_file} is none of the registry's versions; it is kept as {kept.name}")
        content = self.model(self.current).content
        with writing(self.current_file) as file:
            file.write(content)

    def _versions(self) -> list[int]:
        return [int(folder.name) for folder in self.folder.glob("versions/*") if folder.name.isdecimal()]

    def _check_is_ours(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        taken = [name for name in ("current.h5", "versions") if (self.folder / name).exists()]
        if taken and not self._state_file.exists():
            raise PipelineError(
                f"{self.folder} holds {taken[0]} but no registry.json; use an empty folder for --registry"
            )


def _read(path: Path, kind: type[Stored]) -> Stored:
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except ValueError:
        raise PipelineError(f"{path} is damaged or was not made by Retrain; restore it from a backup") from None
