"""Scan: name each video by its content."""

import stat
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pipeline.collection.video import Collection, Note, Video
from pipeline.errors import DamagedCacheError, UnreadableVideoError
from pipeline.progress import progress_bar
from pipeline.stages.base import Workspace
from pipeline.storage.archive import read_value, write_value
from pipeline.storage.files import digest_of, key_of, signature_of

# A file this young could change again within one tick of a coarse file system's clock, and look the same.
_SETTLING_SECONDS = 2


def find_videos(paths: Sequence[Path]) -> set[Path]:
    """Those of the files that hold video or sound."""
    from pipeline.media.container import open_media

    found = set()
    for path in paths:
        with suppress(OSError, UnreadableVideoError), open_media(path):
            found.add(path)
    return found


class Scan:
    """Hashes only the files that have changed since the last scan."""

    def __init__(self, workspace: Workspace, collection: Collection) -> None:
        self.collection = collection
        self.signatures: dict[Path, str] = {}
        self._workspace = workspace
        self._file = workspace.cache.file("digests", key_of(str(collection.source)))
        self._problems: dict[Path, str] = {}
        for video in collection.videos:
            self._look_at(video.path)
        remembered = {}
        with suppress(DamagedCacheError):
            remembered = read_value(self._file)
        self._digests: dict[Path, str] = {
            path: digest
            for path, signature in self.signatures.items()
            if (digest := remembered.get(f"{signature}:{path}"))
        }

    def is_done(self) -> bool:
        return len(self._digests) == len(self.signatures)

    def run(self) -> None:
        missing = [path for path in self.signatures if path not in self._digests]
        threads = ThreadPoolExecutor(self._workspace.workers.jobs)
        try:
            with progress_bar("Scan", len(missing)) as bar:
                settled = set(self._digests)
                for path, is_settled in zip(missing, threads.map(self._hash, missing), strict=True):
                    settled.update([path] if is_settled else [])
                    bar.update()
        finally:
            threads.shutdown(cancel_futures=True)
        write_value(self._file, {f"{self.signatures[path]}:{path}": self._digests[path] for path in settled})

    @cached_property
    def videos(self) -> list[Video]:
        return [replace(v, digest=self._digests[v.path]) for v in self.collection.videos if v.path in self._digests]

    @property
    def skipped(self) -> list[Note]:
        return self.collection.skipped + [
            Note(video, self._problems[video.path]) for video in self.collection.videos if video.path in self._problems
        ]

    def _look_at(self, path: Path) -> None:
        try:
            if stat.S_ISREG(path.stat().st_mode):
                self.signatures[path] = signature_of(path)
            else:
                self._problems[path] = "not a regular file"
        except FileNotFoundError:
            self._problems[path] = "the file is missing"
        except OSError as error:
            self._problems[path] = f"cannot be read ({error.strerror})"

    def _hash(self, path: Path) -> bool:
        """Whether the digest is safe to remember."""
        try:
            age = time.time() - path.stat().st_mtime
            self._digests[path] = digest_of(path)
        except OSError as error:
            self._problems[path] = f"cannot be read ({error.strerror})"
            del self.signatures[path]
            return False
        return abs(age) > _SETTLING_SECONDS
