"""Rows of descriptors with their times, written and read a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from pipeline.storage.archive import Archive, writing_archive

_BATCH_ROWS = 8192


@contextmanager
def writing_descriptors(path: Path) -> Iterator[Callable[[np.ndarray, np.ndarray], None]]:
    held: list[tuple[np.ndarray, np.ndarray]] = []
    sizes: list[int] = []

    def write_batch() -> None:
        times, descriptors = map(np.concatenate, zip(*held, strict=True))
        add(f"times{len(sizes)}", times.astype(np.float32))
        add(f"descriptors{len(sizes)}", descriptors)
        sizes.append(len(times))
        held.clear()

    def emit(times: np.ndarray, descriptors: np.ndarray) -> None:
        if len(times):
            held.append((times, descriptors))
        if sum(len(times) for times, _ in held) >= _BATCH_ROWS:
            write_batch()

    with writing_archive(path) as add:
        yield emit
        if held:
            write_batch()
        add("sizes", np.array(sizes, np.int64))


def count_descriptors(path: Path, spans: Sequence[tuple[float, float]] = ((-np.inf, np.inf),)) -> int:
    with Archive(path) as archive:
        sizes = archive["sizes"]
        if np.isinf(spans).all():
            return int(sizes.sum())
        times = np.concatenate([np.zeros(0, np.float32), *(archive[f"times{batch}"] for batch in range(len(sizes)))])
    return int(np.diff(np.searchsorted(times, np.array(spans, np.float32))).sum())


@contextmanager
def reading_descriptors(path: Path) -> Iterator[Callable[..., Iterator[np.ndarray]]]:
    """Gives a function from a start and an end, in seconds, to batches of the descriptors between them."""

    def between(start: float = -np.inf, end: float = np.inf) -> Iterator[np.ndarray]:
        span = np.array([start, end], np.float32)
        for batch in np.flatnonzero((lasts >= span[0]) & (firsts < span[1])):
            first, last = np.searchsorted(times[batch], span)
            if first < last:
                yield read(f"descriptors{batch}")[first:last]

    with Archive(path) as archive:
        times = [archive[f"times{batch}"] for batch in range(len(archive["sizes"]))]
        firsts, lasts = (np.array([batch_times[end] for batch_times in times]) for end in (0, -1))
        read = lru_cache(maxsize=2)(archive.__getitem__)  # neighbouring spans share a batch
        yield between


def read_timed_descriptors(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """All of them at once, with their times."""
    with Archive(path) as archive:
        batches = range(len(archive["sizes"]))
        times, rows = ([archive[f"{name}{batch}"] for batch in batches] for name in ("times", "descriptors"))
    return (np.concatenate(times), np.concatenate(rows)) if times else (np.zeros(0), np.zeros(0))
