"""Collections that come as ready counts."""

from pathlib import Path

from pipeline.collection.video import Collection
from pipeline.counts import Counts
from pipeline.storage.files import digest_of

_COUNTS_SUFFIXES = {".h5", ".hdf5"}


def holds_ready_counts(path: Path) -> bool:
    return path.suffix.lower() in _COUNTS_SUFFIXES and path.is_file()


def read_ready_counts(path: Path) -> tuple[Collection, Counts, str]:
    """The collection, a row of counts for each of its videos, and a key of the content."""
    from pipeline.storage.bow_file import read_bow

    return *read_bow(path), digest_of(path)
