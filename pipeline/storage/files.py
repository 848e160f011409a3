"""Keys, digests, and files that are whole or absent."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pipeline.errors import PipelineError

KEY_LENGTH = 32


def key_of(*parts: object) -> str:
    """A name for whatever these JSON values determine."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:KEY_LENGTH]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:KEY_LENGTH]


def signature_of(path: Path) -> str:
    """Changes whenever the file does. The change time catches edits that restore the modification time."""
    status = path.stat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


@contextmanager
def blaming_the_disk(path: Path) -> Iterator[None]:
    """Tell a failure to write from a failure to read a video, and name the place."""
    try:
        yield
    except OSError as error:
        raise PipelineError(
            f"cannot write {path}: {error.strerror or error}; mend that or use another folder"
        ) from error


@contextmanager
def writing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a temporary sibling and rename it. Files with a checksum and a way to be remade need not be durable."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
        if durable:
            replace_durably(temporary, path)
        else:
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def replace_durably(source: Path, target: Path) -> None:
    with source.open("r+b") as file:
        os.fsync(file.fileno())
    source.replace(target)


def write_json(path: Path, value: object) -> None:
    with writing(path) as file:
        file.write(json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")
