"""The results folder. Its record tells which files this program made there, and from which inputs."""

import json
import os
import shutil
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from pipeline.errors import PipelineError
from pipeline.storage.files import digest_of, replace_durably, write_errors, write_json
from pipeline.storage.text import say

_RECORD = ".rtm-results.json"


@dataclass(frozen=True)
class Outcome:
    """What a workflow tells its user: `lines` on standard output, `warnings` on standard error."""

    lines: list[str]
    warnings: list[str] = field(default_factory=list)
    exit_status: int = 0


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse a folder in which writing `names` would replace someone else's file."""
        if self.path.exists() and not self.path.is_dir():
            raise PipelineError(f"{self.path} is a file; --output-dir needs a folder")
        ours = self._record()["digests"]
        for name in names:
            if name not in ours and os.path.lexists(self.path / name):
                raise PipelineError(
                    f"{self.path / name} was not made by this program; move it or use another --output-dir"
                )

    def outcome(self, key: str) -> Outcome | None:
        """That of the run which `key` names, if its files are still here as it left them."""
        record = self._record()
        if record.get("key") == key and all(self._is_as_written(name, record) for name in record["current"]):
            return self.last_outcome()
        return None

    def last_outcome(self) -> Outcome:
        return Outcome(**self._record()["outcome"])

    def publish(self, key: str, write: Callable[[Path], Outcome]) -> Outcome:
        """Let `write` fill an empty folder, then move its files into place."""
        staging = self.path / ".rtm-staging"
        with write_errors(self.path), FileLock(self.path / ".rtm-results.lock"):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                outcome = write(staging)
                self._move_in(staging, key, outcome)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        return outcome

    def _move_in(self, staging: Path, key: str, outcome: Outcome) -> None:
        fresh = {file.name: [digest_of(file)] for file in sorted(staging.iterdir())}
        self.check_free(fresh)
        record = self._record()
        for name in fresh:
            if (self.path / name).exists() and not self._is_as_written(name, record):
                self._set_aside(self.path / name)
        # Both versions count as ours until the move is over, so that a kill half-way leaves no stranger behind.
        known = record["digests"]
        write_json(
            self.path / _RECORD, {"digests": known | {name: known.get(name, []) + fresh[name] for name in fresh}}
        )
        for name in fresh:
            replace_durably(staging / name, self.path / name)
        record = {"key": key, "current": list(fresh), "digests": known | fresh, "outcome": asdict(outcome)}
        write_json(self.path / _RECORD, record)

    def _is_as_written(self, name: str, record: dict[str, Any]) -> bool:
        return (self.path / name).is_file() and digest_of(self.path / name) in record["digests"][name]

    def _set_aside(self, file: Path) -> None:
        kept = file.replace(file.with_stem(f"{file.stem}.edited-{digest_of(file)[:8]}"))
        say(f"{file} was changed after it was written; it is kept as {kept.name}")

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / _RECORD).read_bytes()))
        except (FileNotFoundError, ValueError):
            return {"digests": {}}
