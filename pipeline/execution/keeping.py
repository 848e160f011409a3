"""Workers that outlast a call from Python, since starting them costs more than a short clip does."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Timer

from pipeline.execution.workers import Workers

_IDLE_SECONDS = 300
# Whoever pops an entry has it alone, so threads need no lock.
_idle: dict[Timer, tuple[object, Workers]] = {}


@contextmanager
def kept_or(fresh: Workers) -> Iterator[Workers]:
    """Those of an earlier call, if they are free and were started as these would be."""
    alike = (_take(timer) for timer, (started_as, _) in _idle.copy().items() if started_as == _conditions(fresh))
    if not (workers := next(filter(None, alike), None)):
        stop_idle_workers()
        workers = fresh
    try:
        yield workers
    except BaseException:
        workers.close()
        raise
    timer = Timer(_IDLE_SECONDS, lambda: _stop(timer))
    timer.daemon, _idle[timer] = True, (_conditions(workers), workers)
    timer.start()
    # Last, so that it runs before multiprocessing waits for them; and here, since a forked child loses its handlers.
    atexit.unregister(stop_idle_workers)
    atexit.register(stop_idle_workers)


def stop_idle_workers() -> None:
    for timer in _idle.copy():
        _stop(timer)


def _conditions(workers: Workers) -> object:
    """They are noted after a call, since libraries set variables as they are imported."""
    return workers.jobs, dict(os.environ)


def _stop(timer: Timer) -> None:
    if workers := _take(timer):
        workers.close()


def _take(timer: Timer) -> Workers | None:
    timer.cancel()
    with suppress(KeyError):
        return _idle.pop(timer)[1]
    return None


if hasattr(os, "register_at_fork"):  # a child has none of the threads that serve them
    os.register_at_fork(after_in_child=_idle.clear)
