"""The results folder. Its record tells which files this program made there, and from which inputs."""

import json
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from os.path import realpath
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.storage.files import digest_of, key_of, make_shared_folder, replace_durably, write_errors, write_json
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists, files_under, is_file, is_folder
from pipeline.storage.text import say

_RECORD = ".rtm-results.json"


@dataclass(frozen=True)
class Outcome:
    """What a workflow tells its user: `lines` on standard output, `warnings` on standard error."""

    lines: list[str]
    warnings: list[str] = field(default_factory=list)
    exit_status: int = 0
    is_whole: bool = True  # or else the next run tries again


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def check_free(self, names: Iterable[str]) -> None:
        """Refuse a folder in which writing `names` would replace someone else's file, or follow a link out of it."""
        if exists(self.path) and not is_folder(self.path):
            raise PipelineError(f"{self.path} is a file; --output-dir needs a folder")
        ours, names = self._record()["digests"], list(names)
        folders = {self.path / folder for name in names for folder in Path(name).parents[:-1]}
        strangers = [
            self.path / name for name in names if name not in ours and exists(self.path / name, follow_links=False)
        ]
        for path in strangers + [folder for folder in folders if folder.is_symlink() or folder.is_file()]:
            raise PipelineError(f"{path} was not made by this program; move it or use another --output-dir")

    def check_spares(self, inputs: Iterable[Path], replaces: Sequence[str]) -> None:
        """Refuse to read the files of an earlier run that this one `replaces`, since it would remove them."""
        root = self.path.resolve()
        doomed = {root / name for name in self._record()["digests"] if name.partition("/")[0] in replaces}
        for path in inputs if doomed else ():
            # Unlike `resolve`, this never raises on a loop of links.
            if not doomed.isdisjoint((Path(realpath(path.parent), path.name), Path(realpath(path)))):
                raise PipelineError(f"{path} is a result that this run would replace; use another --output-dir")

    def outcome(self, key: str) -> Outcome | None:
        """That of the run which `key` names, if its files are still here as it left them."""
        record = self._record()
        if record.get("key") == key and all(self._is_as_written(name, record) for name in record["current"]):
            return self.last_outcome()
        return None

    def last_outcome(self) -> Outcome:
        return Outcome(**self._record()["outcome"])

    def publish(self, key: str, write: Callable[[Path], Outcome], replaces: Sequence[str] = ()) -> Outcome:
        """Let `write` fill an empty folder, then move its files into place.

        Of the files and folders that it `replaces`, whatever an earlier run made and this one has not is removed.
        """
        staging = self.path / ".rtm-staging"
        with write_errors(self.path), locked(self.path / ".rtm-results.lock"):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                outcome = write(staging)
                self._move_in(staging, key, outcome, replaces)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        return outcome

    def _move_in(self, staging: Path, key: str, outcome: Outcome, replaces: Sequence[str]) -> None:
        files = sorted(files_under(staging))
        fresh = {file.relative_to(staging).as_posix(): [_content_of(file)] for file in files}
        self.check_free(fresh)
        record = self._record()
        known = record["digests"]
        stale = {name for name in known if name not in fresh and name.partition("/")[0] in replaces}
        self._remove(stale, record)
        for name in fresh:
            if exists(self.path / name, follow_links=False) and not self._is_as_written(name, record):
                self._set_aside(self.path / name)
        # Both versions count as ours until the move is over, so that a kill half-way leaves no stranger behind.
        known = {name: known[name] for name in known if name not in stale}
        write_json(
            self.path / _RECORD, {"digests": known | {name: known.get(name, []) + fresh[name] for name in fresh}}
        )
        for folder in staging.glob("*/"):  # an export with nothing in it is still there to be looked into
            make_shared_folder(self.path / folder.name)
        for name in fresh:
            make_shared_folder((self.path / name).parent)
            (Path.replace if (staging / name).is_symlink() else replace_durably)(staging / name, self.path / name)
        record = {"current": list(fresh), "digests": known | fresh, "outcome": asdict(outcome)}
        record["key"] = key if outcome.is_whole else None
        write_json(self.path / _RECORD, record)

    def _remove(self, names: Iterable[str], record: dict[str, Any]) -> None:
        """A file that was changed is the user's now, and so is a folder that holds anything else."""
        root, emptied = self.path.resolve(), set[Path]()
        for name in names:
            if (root / name).parent.resolve() == (root / name).parent and self._is_as_written(name, record):
                (root / name).unlink()
                emptied.update(Path(name).parents[:-1])
        for top in sorted(folder for folder in emptied if not folder.parent.name):
            say(f"Removed what an earlier run put in {root / top}, and this one does not")
        for folder in sorted(emptied, reverse=True):
            with suppress(OSError):
                (root / folder).rmdir()

    def _is_as_written(self, name: str, record: dict[str, Any]) -> bool:
        return _content_of(self.path / name) in record["digests"][name]

    def _set_aside(self, file: Path) -> None:
        kept = file.replace(file.with_stem(f"{file.stem}.edited-{_content_of(file)[:8]}"))
        say(f"{file} was changed after it was written; it is kept as {kept.name}")

    def _record(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / _RECORD).read_bytes()))
        except FileNotFoundError, ValueError:
            return {"digests": {}}


def _content_of(file: Path) -> str:
    """A digest of its bytes, or of where it leads."""
    return key_of(str(file.readlink())) if file.is_symlink() else digest_of(file) if is_file(file) else ""
