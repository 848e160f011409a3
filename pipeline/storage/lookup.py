"""What is at a path. Unlike pathlib's answers, these raise for a folder that may not be entered."""

import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

_NOTHING_THERE = (
    errno.ENOENT,
    errno.ENOTDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.EINVAL,
)  # the last is Windows' for a?b


def exists(path: Path, *, follow_links: bool = True) -> bool:
    return bool(_mode_of(path, follow_links))


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_mode_of(path))


def is_folder(path: Path) -> bool:
    return stat.S_ISDIR(_mode_of(path))


def names_in(folder: Path) -> list[str]:
    """Empty if there is no such folder."""
    return os.listdir(folder) if is_folder(folder) else []  # noqa: PTH208 - strings are quicker than paths


def files_under(folder: Path) -> Iterator[Path]:
    """Links are given as files, and not followed."""

    def check(error: OSError) -> None:
        if error.errno not in _NOTHING_THERE:
            raise error

    return (parent / name for parent, _, names in folder.walk(on_error=check) for name in names)


def _mode_of(path: Path, follow_links: bool = True) -> int:
    try:
        return path.stat(follow_symlinks=follow_links).st_mode
    except OSError as error:
        if error.errno not in _NOTHING_THERE:
            raise
        return 0
