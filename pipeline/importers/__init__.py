"""Collections that come as ready counts: a bow.h5, USAA's input.mat, or a folder of CCV's text files."""

from pathlib import Path

from pipeline.collection.video import Collection
from pipeline.counts import Counts
from pipeline.importers.ccv import ccv_files, read_ccv
from pipeline.storage.files import digest_of, key_of

_BOW_SUFFIXES = {".h5", ".hdf5"}
_MATLAB_SUFFIX = ".mat"


def holds_ready_counts(path: Path) -> bool:
    if path.is_dir():
        return bool(ccv_files(path))
    return path.suffix.lower() in {*_BOW_SUFFIXES, _MATLAB_SUFFIX} and path.is_file()


def read_ready_counts(path: Path) -> tuple[Collection, Counts, str]:
    """The collection, a row of counts for each of its videos, and a key of the content."""
    from pipeline.importers.usaa import read_usaa
    from pipeline.storage.bow_file import read_bow

    if path.is_dir():
        return *read_ccv(path), key_of({file.name: digest_of(file) for file in ccv_files(path)})
    read = read_usaa if path.suffix.lower() == _MATLAB_SUFFIX else read_bow
    return *read(path), digest_of(path)
