"""The work folder: files named by what determines their content, and a record of who needs them."""

import os
import re
import uuid
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path

from platformdirs import user_cache_path

from pipeline.errors import BusyError, DamagedCacheError
from pipeline.storage.archive import is_intact, read_value, write_value
from pipeline.storage.files import KEY_LENGTH, account, make_shared_folder, share, write_errors
from pipeline.storage.locks import locked
from pipeline.storage.lookup import exists, files_under, names_in

FOLDER_NAME = "rtm-cache"
_KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
# A cached file, or the temporary sibling that a killed run left of one. Nothing else is ever removed.
_CACHE_FILE = re.compile(rf"[a-z]+/({_KEY}/)?([0-9a-f]{{2}}/)?({_KEY}\.npz|\.{_KEY}\.npz\.{_KEY}\.tmp)")
_held_runs: set[str] = set()  # the names of this process's locks


class Cache:
    """`<kind>/ab/<key>.npz` is one result; `<kind>/<key>/ab/<digest>.npz` is one source file's part of a result."""

    def __init__(self, workdir: Path | None) -> None:
        self.root = (workdir or user_cache_path("video-rtm")).absolute() / FOLDER_NAME
        if _is_closed_to_us(self.root):  # as in /tmp, where no account may change another's files
            self.root = self.root.with_name(f"{FOLDER_NAME}-{account()}")
        self.sources: dict[str, str] = {}  # the digests of the files that this run reads, by path
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def file(self, kind: str, key: str) -> Path:
        self._files.add(path := entry_in(self.root / kind, key))
        return path

    def folder(self, kind: str, key: str) -> Path:
        self._folders.add(path := self.root / kind / key)
        return path

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Any number of runs may hold this together, each by a lock of its own. It keeps only `alone` out."""
        name = f"run-{uuid.uuid4().hex}"
        with ExitStack() as held:
            with write_errors(self.root), self.lock("gate"):
                held.callback(self._remove_lock, name)
                held.enter_context(self.lock(name))
                _held_runs.add(name)
                held.callback(_held_runs.remove, name)
            yield

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self.lock("gate"):
            if any(self._is_alive(run, patience=2) for run in self._runs()):
                raise BusyError(f"a run is at work in {self.root}; clean up when it has finished")
            yield

    def trim(self, kind: str, keep: int) -> None:
        """Of the files that were not asked for, keep only the newest few, unless another run may need them."""
        with suppress(OSError), self.lock("gate"):
            if any(self._is_alive(run, patience=0) for run in self._runs() - _held_runs):
                return
            spare = [file for file in self.all_files(kind) if file.suffix == ".npz" and file not in self._files]
            for file in sorted(spare, key=lambda file: file.stat().st_mtime_ns, reverse=True)[keep:]:
                with suppress(OSError):
                    file.unlink()

    def record_use(self, user: str, origin: Path) -> None:
        """Note all that was asked for as `user`'s needs, in place of its earlier ones, while `origin` exists."""
        files, folders = (
            sorted(path.relative_to(self.root).as_posix() for path in paths) for paths in (self._files, self._folders)
        )
        use = {"collection": str(origin), "videos": self.sources, "files": files, "folders": folders}
        write_value(entry_in(self.root / "uses", user), use)

    def remove_damaged(self) -> None:
        """Check all that was asked for, since damage seldom stops at one file."""
        parts = (entry_in(folder, digest) for folder in self._folders for digest in set(self.sources.values()))
        for path in chain(self._files, parts):
            if path.exists() and not is_intact(path):
                path.unlink(missing_ok=True)

    def all_files(self, kind: str = "") -> Iterator[Path]:
        for file in files_under(self.root / kind):
            if _CACHE_FILE.fullmatch(file.relative_to(self.root).as_posix()) and not file.is_symlink():
                yield file

    def needed_files(self) -> Iterator[Path]:
        """What each user's latest run asked for, of the source files that are still there."""
        for record in (file for file in self.all_files("uses") if file.suffix == ".npz"):
            with suppress(DamagedCacheError):
                use = read_value(record)
                if not _is_gone(use["collection"]):
                    digests = [digest for path, digest in use["videos"].items() if not _is_gone(path)]
                    yield record
                    yield from (self.root / name for name in use["files"])
                    yield from (entry_in(self.root / folder, digest) for folder in use["folders"] for digest in digests)

    def lock(self, name: str, *, patience: float = -1) -> AbstractContextManager[None]:
        """An empty file, which needs no links and has no content to damage."""
        path = self.root / "locks" / name
        make_shared_folder(path.parent)
        if not exists(path):
            path.touch()
            share(path)
        return locked(path, patience=patience)

    def _runs(self) -> set[str]:
        return {name for name in names_in(self.root / "locks") if name.startswith("run-")}

    def _is_alive(self, run: str, *, patience: float) -> bool:
        """Ask only while holding the gate. The lock of a run that was killed is removed."""
        try:
            with self.lock(run, patience=patience):
                pass
        except TimeoutError:
            return True
        self._remove_lock(run)
        return False

    def _remove_lock(self, run: str) -> None:
        with suppress(OSError):  # Windows refuses while another run is looking at it
            (self.root / "locks" / run).unlink()


def entry_in(folder: Path, digest: str) -> Path:
    """Spread over 256 subfolders, since file systems slow down or refuse a million files in one."""
    return folder.joinpath(digest[:2], f"{digest}.npz")


def digests_in(folder: Path, among: Collection[str]) -> set[str]:
    """Listing is far quicker than a look for each file, and strings are quicker than paths."""
    names = (name for part in {digest[:2] for digest in among} for name in names_in(folder / part))
    return {name.removesuffix(".npz") for name in names if name.endswith(".npz")}.intersection(among)


def _is_closed_to_us(folder: Path) -> bool:
    return os.access(folder, os.F_OK) and not os.access(folder, os.W_OK) and folder.stat().st_uid != account()


def _is_gone(path: str) -> bool:
    """A file that we may not look at is not gone."""
    with suppress(OSError):
        return not exists(Path(path))
    return False
