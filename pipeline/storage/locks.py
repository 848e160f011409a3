"""Locks between runs, which the system drops when their process dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from pipeline.errors import PipelineError

_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP


@contextmanager
def locked(path: Path, *, patience: float = -1) -> Iterator[None]:
    """Raises `TimeoutError` after `patience` seconds, if that is given."""
    with ExitStack() as held:
        try:  # A marker file in a lock's place would outlive a killed run, and the next one would wait for ever.
            held.enter_context(FileLock(path, patience, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            raise PipelineError(
                f"{path.parent} is on a file system without locks ({error.strerror}); "
                "mount it with locks, or use a folder on another"
            ) from None
        yield
