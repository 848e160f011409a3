"""What `model.h5` and `bow.h5` have in common: a named, versioned format, and strings."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pipeline.errors import PipelineError
from pipeline.storage.text import escape, unescape


@contextmanager
def reading_hdf5(source: Path | BinaryIO, path: Path, kind: str, newest_version: int) -> Iterator[Any]:
    """Any failure to find what the format promises becomes an error that names `path`."""
    import h5py

    try:
        with h5py.File(source, "r", locking=False if isinstance(source, Path) else None) as file:
            version = int(file.attrs.get("format_version", 1))
            if file.attrs.get("format", kind) != kind:
                raise PipelineError(f"{path} is not a {kind} file but a {file.attrs['format']} file; check the path")
            if version > newest_version:
                raise PipelineError(
                    f"{path} has format {version}, and this release reads up to {newest_version}; upgrade video-rtm"
                )
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise PipelineError(
            f"{path} is truncated, damaged or not a {kind} file ({cause}); make or copy it again"
        ) from error


@contextmanager
def writing_hdf5(target: BinaryIO, kind: str, version: int) -> Iterator[Any]:
    """To memory, or to a `DeferringFile`."""
    import h5py

    with h5py.File(target, "w") as file:
        file.attrs.update(format=kind, format_version=version)
        yield file


class DeferringFile(io.FileIO):
    """HDF5 cannot close a file once a write has failed, so a full disk is hidden from it and raised by `check`."""

    _error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        while rest:
            rest = rest[self._deferring(super().write, rest) or len(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        return self._deferring(super().truncate, size)

    def abandon(self) -> None:
        self._error = InterruptedError()

    def check(self) -> None:
        if self._error:
            raise self._error

    def _deferring(self, action: Callable[[Any], int], argument: Any) -> int:
        try:
            return action(argument)
        except OSError as error:
            self._error = self._error or error
            return 0


def write_strings(group: Any, name: str, values: Iterable[str]) -> None:
    import h5py

    group.create_dataset(name, data=np.array([escape(value) for value in values], object), dtype=h5py.string_dtype())


def read_strings(group: Any, name: str) -> list[str]:
    return [unescape(value) for value in group[name].asstr("utf-8")[:]]
