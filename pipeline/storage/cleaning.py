"""Removing from the cache what no collection still in use needs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from pipeline.errors import BusyError, DamagedCacheError
from pipeline.storage.archive import read_value
from pipeline.storage.cache import SUFFIX, USES, Cache, VideoFiles
from pipeline.storage.files import KEY_LENGTH
from pipeline.storage.outputs import Outcome

_KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
# A cached file, or the temporary sibling that a killed run left of one. Nothing else is ever touched.
_OURS = re.compile(rf"[a-z]+/({_KEY}/)?({_KEY}{re.escape(SUFFIX)}|\.{_KEY}{re.escape(SUFFIX)}\.{_KEY}\.tmp)")


def clean(workdir: Path | None, *, dry_run: bool) -> Outcome:
    cache = Cache(workdir)
    if not cache.root.is_dir():
        return Outcome([f"There is no cache at {cache.root}"])
    try:
        with cache.alone():
            sizes = {file: file.stat().st_size for file in _our_files(cache.root)}
            needed = set(_needed_files(cache.root))
            unused = {file: size for file, size in sizes.items() if file not in needed}
            if not dry_run:
                _remove(list(unused))
    except Timeout:
        raise BusyError(f"a run is at work in {cache.root}; clean up when it has finished") from None
    verb = "Would remove" if dry_run else "Removed"
    return Outcome([f"The cache at {cache.root} holds {_amount(sizes)}", f"{verb} {_amount(unused)}"])


def _our_files(root: Path) -> Iterator[Path]:
    for folder, _, names in os.walk(root):  # it follows no links
        for file in (Path(folder, name) for name in names):
            if _OURS.fullmatch(file.relative_to(root).as_posix()) and not file.is_symlink():
                yield file


def _needed_files(root: Path) -> Iterator[Path]:
    """What the latest run of each command used, if its collection is still there, for the videos that still are."""
    for record in (root / USES).glob(f"*{SUFFIX}"):
        with suppress(DamagedCacheError):
            use = read_value(record)
            if not _is_gone(use["collection"]):
                digests = [digest for path, digest in use["videos"].items() if not _is_gone(path)]
                yield record
                yield from (root / name for name in use["files"])
                yield from (VideoFiles(root / folder).of(digest) for folder in use["folders"] for digest in digests)


def _is_gone(path: str) -> bool:
    """A file that we may not look at is not gone."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


def _remove(files: list[Path]) -> None:
    for file in files:
        file.unlink()
    for folder in {file.parent for file in files}:
        with suppress(OSError):  # it is not empty
            folder.rmdir()


def _amount(sizes: dict[Path, int]) -> str:
    return f"{sum(sizes.values()) / 1e6:,.1f} MB in {len(sizes):,} files"
