"""One video's descriptors of one modality, with their times, written and read a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pipeline.modalities.base import Emit
from pipeline.storage.archive import Archive, writing_archive

_BLOCK_ROWS = 8192


@contextmanager
def writing_descriptors(path: Path) -> Iterator[Emit]:
    held: list[tuple[np.ndarray, np.ndarray]] = []
    sizes: list[int] = []

    def write_block() -> None:
        times, descriptors = map(np.concatenate, zip(*held, strict=True))
        add(f"times{len(sizes)}", times.astype(np.float32))
        add(f"descriptors{len(sizes)}", descriptors)
        sizes.append(len(times))
        held.clear()

    def emit(times: np.ndarray, descriptors: np.ndarray) -> None:
        if len(times):
            held.append((times, descriptors))
        if sum(len(times) for times, _ in held) >= _BLOCK_ROWS:
            write_block()

    with writing_archive(path) as add:
        yield emit
        if held:
            write_block()
        add("sizes", np.array(sizes, np.int64))


def count_descriptors(path: Path) -> int:
    with Archive(path) as archive:
        return int(archive["sizes"].sum())


def read_descriptors(path: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of (seconds, descriptors), in order of time."""
    with Archive(path) as archive:
        for block in range(len(archive["sizes"])):
            yield archive[f"times{block}"], archive[f"descriptors{block}"]
