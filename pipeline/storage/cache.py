"""The work folder: files named by what determines their content, and a record of who needs them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import ReadWriteLock
from platformdirs import user_cache_path

from pipeline.storage.archive import is_intact, write_value
from pipeline.storage.files import blaming_the_disk

FOLDER_NAME = "rtm-cache"
USES = "uses"
SUFFIX = ".npz"


class Cache:
    """`<kind>/<key>.npz` is one result; `<kind>/<key>/<digest>.npz` is one video's share of a result."""

    def __init__(self, workdir: Path | None) -> None:
        self.root = (workdir or user_cache_path("video-rtm")).absolute() / FOLDER_NAME
        self._files: set[Path] = set()
        self._folders: set[Path] = set()

    def file(self, kind: str, key: str) -> Path:
        path = self.root / kind / f"{key}{SUFFIX}"
        self._files.add(path)
        return path

    def per_video(self, kind: str, key: str) -> "VideoFiles":
        folder = self.root / kind / key
        self._folders.add(folder)
        return VideoFiles(folder)

    def in_use(self) -> AbstractContextManager[object]:
        """Any number of runs may hold this together; it keeps only `Clean` out."""
        return self._lock().read_lock()

    def alone(self) -> AbstractContextManager[object]:
        """Raises `filelock.Timeout` while a run is at work."""
        return self._lock().write_lock(timeout=2)

    def record_use(self, user: str, collection: Path, digests: dict[str, str]) -> None:
        """Note all that was asked for as `user`'s needs, in place of its earlier ones. `digests` is by path."""
        files, folders = (
            sorted(path.relative_to(self.root).as_posix() for path in paths) for paths in (self._files, self._folders)
        )
        use = {"collection": str(collection), "videos": digests, "files": files, "folders": folders}
        write_value(self.root / USES / f"{user}{SUFFIX}", use)

    def remove_damaged(self, digests: Iterable[str]) -> None:
        """Check all that was asked for, since damage seldom stops at one file."""
        for path in self._asked_for(set(digests)):
            if path.exists() and not is_intact(path):
                path.unlink(missing_ok=True)

    def _asked_for(self, digests: set[str]) -> Iterator[Path]:
        yield from self._files
        for folder in self._folders:
            yield from map(VideoFiles(folder).of, digests)

    def _lock(self) -> ReadWriteLock:
        with blaming_the_disk(self.root):
            self.root.mkdir(parents=True, exist_ok=True)
            return ReadWriteLock(self.root / "lock.db", is_singleton=False)


class VideoFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def of(self, digest: str) -> Path:
        return self.folder / f"{digest}{SUFFIX}"

    def present(self) -> set[str]:
        """The digests that have a file. One listing is far quicker than a look for each."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []  # noqa: PTH208
        return {name.removesuffix(SUFFIX) for name in names}
