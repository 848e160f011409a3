"""Keys, digests, and files that are whole or absent."""

import errno
import getpass
import hashlib
import json
import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pipeline.errors import PipelineError, forbidden_folder
from pipeline.storage.lookup import exists, is_folder

KEY_LENGTH = 32
_CHUNK_BYTES = 2**18
_IN_USE = 5, 32  # Windows' errors for a file that is open
_PATIENCE = 5  # seconds


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 - unlike Path's, these never raise


def common_folder(folders: Iterable[Path]) -> Path | None:
    """None if they are on different drives, or there are none."""
    with suppress(ValueError):
        return Path(os.path.commonpath(list(folders)))
    return None


def path_from(folder: Path, path: Path) -> str:
    """With slashes, and relative unless they are on different drives."""
    return (Path(os.path.relpath(path, folder)) if common_folder([folder, path]) else path).as_posix()


def account() -> int | str:
    """Its number where it has one, since a container's may have no name."""
    return os.getuid() if hasattr(os, "getuid") else getpass.getuser()


def key_of(*parts: object) -> str:
    """A name for whatever these JSON values determine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:KEY_LENGTH]


def digest_of(path: Path, size: int = sys.maxsize) -> str:
    """Of the whole file, or of its first `size` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(min(size, _CHUNK_BYTES)):
            digest.update(chunk)
            size -= len(chunk)
    return digest.hexdigest()[:KEY_LENGTH]


def signature_of(status: os.stat_result) -> str:
    """Changes whenever the file does. The change time catches edits that restore the modification time."""
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def size_in(signature: str) -> int:
    return int(signature.split(":")[1])


@contextmanager
def write_errors(path: Path) -> Iterator[None]:
    """Tell a failure to write from a failure to read a video, and name the place."""
    try:
        yield
    except OSError as error:
        raise PipelineError(
            f"cannot write {path}: {forbidden_folder(error) or error.strerror or error}; fix that or use another folder"
        ) from error


@contextmanager
def writing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a temporary sibling and rename it. Files with a checksum and a way to be remade need not be durable."""
    make_shared_folder(path.parent)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            share(temporary)
            yield file
        if durable:
            replace_durably(temporary, path)
        else:
            rename(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def replace_durably(source: Path, target: Path) -> None:
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    rename(source, target)


def rename(source: Path, target: Path) -> None:
    """Windows refuses while either is open, as it is for a moment in another run or a virus scanner."""
    try:
        source.replace(target)
    except PermissionError as error:
        if getattr(error, "winerror", None) not in _IN_USE:
            raise
        _rename_once_closed(source, target)


def _rename_once_closed(source: Path, target: Path) -> None:
    from tenacity import RetryError, Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

    retrying = Retrying(
        retry=retry_if_exception_type(PermissionError), stop=stop_after_delay(_PATIENCE), wait=wait_fixed(0.05)
    )
    try:
        retrying(source.replace, target)
    except RetryError:
        name = (target if exists(target, follow_links=False) else source).name
        raise PermissionError(errno.EACCES, f"{name} is open in another program, or is read-only") from None


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")


def write_bytes(path: Path, content: bytes, *, mode: int | None = None) -> None:
    with write_errors(path), writing(path) as file:
        if mode is not None:
            with suppress(OSError):  # exFAT and SMB set modes when they are mounted
                Path(file.name).chmod(mode)
        file.write(content)


def make_shared_folder(folder: Path) -> None:
    if not is_folder(folder):
        make_shared_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        share(folder)


def share(path: Path) -> None:
    """Open `path` to the accounts that may write its folder, whatever the umask. They could replace it anyway."""
    folder, mode = path.parent.stat(), path.stat().st_mode
    writers = stat.S_IRWXG * bool(folder.st_mode & stat.S_IWGRP) | stat.S_IRWXO * bool(folder.st_mode & stat.S_IWOTH)
    # In a sticky folder such as /tmp they could not, and on Windows a file takes its folder's rights by itself.
    if writers and not folder.st_mode & stat.S_ISVTX and hasattr(os, "chown"):
        with suppress(OSError):  # exFAT and SMB set owners and modes when they are mounted
            path.chmod(mode | (writers if stat.S_ISDIR(mode) else writers & 0o666))
            os.chown(path, -1, folder.st_gid)
