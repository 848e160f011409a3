"""The format of every cached file: a zip of NumPy arrays, whose checksums expose damage."""

import io
import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import DamagedCacheError
from pipeline.storage.files import write_errors, writing


@contextmanager
def writing_archive(path: Path) -> Iterator[Callable[[str, np.ndarray], None]]:
    """Gives a function that adds one array, so that a file can be larger than memory."""

    def add(name: str, array: np.ndarray) -> None:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        with write_errors(path):
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue())  # undated: equal arrays, equal bytes

    stack = ExitStack()
    with write_errors(path):
        archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(writing(path, durable=False)), "w"))
    try:
        yield add
    except BaseException as error:
        with suppress(OSError):  # on a full disk closing fails too, which must not hide the first error
            stack.__exit__(type(error), error, None)
        raise
    with write_errors(path), stack:
        archive.comment = str(len(archive.namelist())).encode()  # a damaged index can hide members


class Archive:
    """An open archive, whose arrays are read and checked one at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _damage_errors(path):
            self._zip = zipfile.ZipFile(path)
            self.names = [name.removesuffix(".npy") for name in self._zip.namelist()]
            if len(self.names) != int(self._zip.comment):
                raise ValueError("members are missing")

    def __enter__(self) -> Archive:
        return self

    def __exit__(self, *_: object) -> None:
        self._zip.close()

    def __getitem__(self, name: str) -> np.ndarray:
        with _damage_errors(self._path):
            return np.load(io.BytesIO(self._zip.read(f"{name}.npy")), allow_pickle=False)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> None:
    with writing_archive(path) as add:
        for name in sorted(arrays):
            add(name, arrays[name])


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with Archive(path) as archive:
        return {name: archive[name] for name in archive.names}


def write_value(path: Path, value: object, **arrays: np.ndarray) -> None:
    """Store anything that JSON can hold, and arrays beside it."""
    write_arrays(path, {"value": np.frombuffer(json.dumps(value).encode(), np.uint8), **arrays})


def read_value(path: Path) -> Any:
    with Archive(path) as archive:
        return json.loads(archive["value"].tobytes())


def is_intact(path: Path) -> bool:
    try:
        with Archive(path) as archive:
            for name in archive.names:
                archive[name]
    except DamagedCacheError:
        return False
    return True


@contextmanager
def _damage_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError, PermissionError:
        raise
    except Exception as error:  # zipfile has a different exception for each header that can be hit
        raise DamagedCacheError(f"cannot read the cached {path} ({error}); delete it and run again") from error
