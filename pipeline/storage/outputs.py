"""The results folder. A file is replaced only by a newer answer to the same question.

Its record tells which task made each file, and of which video an export is.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os.path import realpath
from pathlib import Path, PurePosixPath
from typing import Any

from pipeline.errors import PipelineError
from pipeline.storage.files import (
    digest_of,
    key_of,
    make_shared_folder,
    rename,
    replace_durably,
    write_errors,
    write_json,
)
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists, files_under, is_file, is_folder
from pipeline.storage.outputs_migration import migrate_record
from pipeline.storage.sidecars import Keywords, update_sidecars
from pipeline.storage.text import say

MODEL = "model.h5"
_RECORD = ".rtm-results.json"
_CLAIMS_TO_MODEL = "Evaluate", "Label", "Train"  # the weakest first, since scripts read the model by its name


@dataclass(frozen=True)
class Exports:
    """A source is a video's digest or, for a link, also the path that it leads to."""

    sources: dict[str, list[str]] = field(default_factory=dict)  # by file
    renewed: dict[str, set[str]] = field(default_factory=dict)  # by folder, the sources whose earlier exports go
    keywords: dict[Path, Keywords] = field(default_factory=dict)  # by video, for the sidecars beside it


@dataclass(frozen=True)
class Outcome:
    """What a workflow tells its user: `lines` on standard output, `warnings` on standard error."""

    lines: list[str]
    warnings: list[str] = field(default_factory=list)
    exit_status: int = 0
    is_whole: bool = True  # or else the next run tries again
    exports: Exports = field(default_factory=Exports, compare=False)


@dataclass
class _Record:
    digests: dict[str, list[str]] = field(default_factory=dict)  # of each file; two while it is being replaced
    tasks: dict[str, list[str]] = field(default_factory=dict)  # several, where they have made the same export
    sources: dict[str, list[str]] = field(default_factory=dict)
    # Of the last run, once it has finished.
    key: str | None = None
    current: list[str] = field(default_factory=list)
    outcome: dict[str, Any] = field(default_factory=dict)

    def note(self, name: str, digests: list[str], tasks: list[str], sources: list[str] | None) -> None:
        self.digests[name], self.tasks[name] = digests, tasks
        self.sources.update({name: sources} if sources else {})

    def forget(self, name: str) -> None:
        for table in (self.digests, self.tasks, self.sources):
            table.pop(name, None)


class OutputFolder:
    def __init__(self, path: Path, task: str) -> None:
        self.path, self.task = path, task

    @property
    def model_name(self) -> str:
        """Where this task's model goes."""
        holder = self._maker_of(MODEL, self._record()) if exists(self.path / MODEL) else None
        stronger = _CLAIMS_TO_MODEL[_CLAIMS_TO_MODEL.index(self.task) + 1 :]
        return _named_for(MODEL, self.task) if holder in stronger else MODEL

    def warnings_on_model(self) -> list[str]:
        if (name := self.model_name) == MODEL:
            return []
        return [f"{self.path / MODEL} was made by {self._record().tasks[MODEL][0]} and is kept; this model is {name}"]

    def has_made(self, name: str) -> bool:
        record = self._record()
        return name in record.digests and self._maker_of(name, record) == self.task and is_file(self.path / name)

    def check_free(self, names: Iterable[str], exports: Iterable[str] = ()) -> None:
        """Refuse a folder in which writing `names` would replace someone else's file, or follow a link out of it."""
        if exists(self.path) and not is_folder(self.path):
            raise PipelineError(f"{self.path} is a file; --output-dir needs a folder")
        recorded, names = self._record().digests, list(names)
        folders = {self.path / folder for name in (*names, *exports) for folder in Path(name).parents[:-1]}
        strangers = [self.path / name for name in names if name not in recorded and self._is_taken(name)]
        for path in strangers + [folder for folder in folders if folder.is_symlink() or folder.is_file()]:
            raise PipelineError(f"{path} was not made by this program; move it or use another --output-dir")

    def check_spares(self, inputs: Iterable[Path], replaces: Sequence[str]) -> None:
        """Refuse to read the files of an earlier run that this one `replaces`, since it would remove them."""
        root = self.path.resolve()
        doomed = {root / name for name in self._record().digests if _top_of(name) in replaces}
        for path in inputs if doomed else ():
            # Unlike `resolve`, this never raises on a loop of links.
            if not doomed.isdisjoint((Path(realpath(path.parent), path.name), Path(realpath(path)))):
                raise PipelineError(f"{path} is a result that this run would replace; use another --output-dir")

    def outcome(self, key: str) -> Outcome | None:
        """That of the run which `key` names, if its files are still here as it left them."""
        record = self._record()
        if record.key == key and all(self._is_as_written(name, record) for name in record.current):
            return Outcome(**record.outcome)
        return None

    def last_outcome(self) -> Outcome:
        return Outcome(**self._record().outcome)

    def publish(self, key: str, write: Callable[[Path], Outcome], replaces: Sequence[str] = ()) -> Outcome:
        """Let `write` fill an empty folder, then move its files into place.

        Of the files and folders that it `replaces`, whatever this task made earlier and has not made again is removed.
        `write` may add to those, by what it finds once the folder is locked.
        """
        staging = self.path / ".rtm-staging"
        with write_errors(self.path), locked(self.path / ".rtm-results.lock"):
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            try:
                outcome = write(staging)
                if keywords := outcome.exports.keywords:  # no record tells what becomes of these, so each run looks
                    warnings = outcome.warnings + update_sidecars(self.task, keywords)
                    outcome = replace(outcome, warnings=warnings, is_whole=False)
                self._move_in(staging, key, outcome, replaces)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
        return outcome

    def _move_in(self, staging: Path, key: str, outcome: Outcome, replaces: Sequence[str]) -> None:
        sources, record = outcome.exports.sources, self._record()
        fresh = {file.relative_to(staging).as_posix(): _content_of(file) for file in files_under(staging)}
        self.check_free(fresh.keys() - sources.keys(), sources)
        outdated = {name for name in record.digests if self._is_outdated(name, record, outcome.exports, replaces)}
        for name in [name for name in outdated if len(record.tasks.get(name, ())) > 1]:
            record.tasks[name].remove(self.task)
            outdated.remove(name)
        targets = {}
        for name, content in fresh.items():
            targets[name] = target = self._export_name(name, content, record, outdated) if name in sources else name
            earlier = self._make_room(target, content, record)
            sharing = record.tasks.get(target, []) if name in sources and earlier == [content] else []
            # Both versions count as ours until the move is over, so that a kill half-way leaves no stranger behind.
            record.note(target, [*earlier, content], sorted({*sharing, self.task}), sources.get(name))
        record.key, outdated = None, outdated - set(targets.values())
        write_json(self.path / _RECORD, vars(record))
        for folder in staging.glob("*/"):  # an export with nothing in it is still there to be looked into
            make_shared_folder(self.path / folder.name)

        def move(names: Collection[str], superseded: set[str]) -> None:
            for name in sorted(names, key=lambda name: (not name.startswith("."), name)):
                make_shared_folder((target := self.path / targets[name]).parent)
                is_link = (staging / name).is_symlink() or (staging / name).stat().st_nlink > 1
                (rename if is_link else replace_durably)(staging / name, target)
                record.digests[targets[name]] = [fresh[name]]
            # Where letter case does not count, an outdated name may be that of a file which has just come.
            inodes = {targets[name].casefold(): (self.path / targets[name]).lstat().st_ino for name in names}
            self._remove(superseded, record, inodes)

        # Exports come first and hidden files next, so that after a kill nothing tells of what is not there.
        move(sources, outdated & record.sources.keys())
        move(fresh.keys() - sources.keys(), outdated & record.digests.keys())
        record.key, record.current = key if outcome.is_whole else None, list(targets.values())
        record.outcome = {"lines": outcome.lines, "warnings": outcome.warnings}
        write_json(self.path / _RECORD, vars(record))

    def _is_outdated(self, name: str, record: _Record, exports: Exports, replaces: Sequence[str]) -> bool:
        renewed = exports.renewed.get(_top_of(name), set())
        is_answered = _top_of(name) in replaces or not renewed.isdisjoint(record.sources.get(name, ()))
        return is_answered and self.task in record.tasks.get(name, [self.task])

    def _export_name(self, name: str, content: str, record: _Record, outdated: set[str]) -> str:
        """An export takes another name if its own is that of another video's, as when a camera counts from 1 again."""
        if name in outdated or not self._is_taken(name) or _content_of(self.path / name) == content:
            return name
        return str(PurePosixPath(name).with_stem(f"{PurePosixPath(name).stem}~{content[:10]}"))

    def _make_room(self, name: str, content: str, record: _Record) -> list[str]:
        """Set aside an edited file, or another task's. Gives the digest of a file that stays, to be replaced."""
        if not self._is_taken(name):
            return []
        found, maker = _content_of(self.path / name), self._maker_of(name, record)
        is_as_written = found in record.digests.get(name, ())
        if (is_as_written and maker == self.task) or (found == content and name != MODEL):
            return [found]
        kept, cause = _named_for(name, maker), f"was made by {maker}"
        if not is_as_written:
            kept, cause = _named_for(name, f"edited-{found[:8]}"), "was changed after it was written"
        elif self._is_taken(kept) and not self._is_as_written(kept, record):
            kept = _named_for(name, f"{maker}-{found[:8]}")
        if is_as_written:
            record.note(kept, [found], [maker], None)
        rename(self.path / name, self.path / kept)
        say(f"{self.path / name} {cause}; it is kept as {PurePosixPath(kept).name}")
        return []

    def _remove(self, names: Iterable[str], record: _Record, inodes: dict[str, int]) -> None:
        """A file that was changed is the user's now, and so is a folder that holds anything else."""
        root, emptied = self.path.resolve(), set[Path]()
        for name in names:
            file = root / name
            is_removable = file.parent.resolve() == file.parent and self._is_as_written(name, record)
            if is_removable and inodes.get(name.casefold()) != file.lstat().st_ino:
                file.unlink()
                emptied.update(Path(name).parents[:-2])
            record.forget(name)
        for folder in sorted(emptied, reverse=True):
            with suppress(OSError):
                (root / folder).rmdir()

    def _maker_of(self, name: str, record: _Record) -> str:
        return record.tasks.get(name, [self.task])[0]

    def _is_taken(self, name: str) -> bool:
        return exists(self.path / name, follow_links=False)

    def _is_as_written(self, name: str, record: _Record) -> bool:
        return _content_of(self.path / name) in record.digests.get(name, ())

    def _record(self) -> _Record:
        try:
            return _Record(**migrate_record(dict(json.loads((self.path / _RECORD).read_bytes()))))
        except FileNotFoundError, ValueError, TypeError:
            return _Record()


def _named_for(name: str, maker: str) -> str:
    return str(PurePosixPath(name).with_stem(f"{PurePosixPath(name).stem}.{maker.lower()}"))


def _top_of(name: str) -> str:
    return name.partition("/")[0]


def _content_of(file: Path) -> str:
    """A digest of its bytes, or of where it leads."""
    return key_of(str(file.readlink())) if file.is_symlink() else digest_of(file) if is_file(file) else ""
