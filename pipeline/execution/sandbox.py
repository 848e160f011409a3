"""Worker processes in which a crash or a hang costs one call."""

import math
import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID, uuid4

from loky.backend.context import LokyContext
from pebble import ProcessExpired, ProcessPool

from pipeline.errors import WorkerLostError
from pipeline.execution.process import one_thread_permanently

_TICK_SECONDS = 0.25


@dataclass(frozen=True)
class Setup:
    """What the caller has done on its own machine, and each of a cluster's workers must do once, with no time limit."""

    function: Callable[[], object] = field(compare=False)
    id: UUID = field(default_factory=uuid4)  # its copies on a worker are equal


@dataclass(frozen=True)
class Call:
    arguments: tuple[Any, ...]
    reads: tuple[Path, ...] = ()  # what a cluster's worker must be able to see, apart from the cache
    cost: float = 1.0  # relative; the dearest calls start first, so that none is left running alone at the end
    seconds: float = math.inf  # time limit
    setup: Setup | None = None


class Sandboxes:
    """One process for each thread that calls `run` at the same time. Each is kept, so imports are paid once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[ProcessPool] = []
        self._busy: dict[ProcessPool, Future[Any]] = {}
        self._closed = False

    def run(self, function: Callable[..., Any], call: Call) -> Any:
        """A crash gets a second try, since the cause may lie outside: the system short of memory, say."""
        with suppress(ProcessExpired, BrokenExecutor):
            return self._run_once(function, call)
        try:
            return self._run_once(function, call)
        except (ProcessExpired, BrokenExecutor) as error:
            raise WorkerLostError(f"its worker crashed twice (status {getattr(error, 'exitcode', '?')})") from None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            pools = [*self._idle, *self._busy]
            for future in self._busy.values():
                future.cancel()
        for pool in pools:
            pool.stop()
        for pool in pools:
            pool.join()

    def _run_once(self, function: Callable[..., Any], call: Call) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            pool = self._idle.pop() if self._idle else _start_pool()
            try:
                self._busy[pool] = future = pool.schedule(function, call.arguments)
            except RuntimeError as error:  # its process was killed while idle
                raise BrokenExecutor from error
        try:
            return _wait_for(future, call.seconds)
        finally:
            with self._lock:
                del self._busy[pool]
                if pool.active:
                    self._idle.append(pool)


def _wait_for(future: Future[Any], seconds: float) -> Any:
    """Counts ticks and reads no clock, so that a laptop's sleep or a suspended run costs one tick."""
    finished, waited = threading.Event(), 0.0
    future.add_done_callback(lambda _: finished.set())
    while not finished.wait(_TICK_SECONDS):
        waited += _TICK_SECONDS
        if waited >= seconds and future.cancel():  # which stops its process
            raise WorkerLostError(f"it did not finish within its time limit of {seconds:.0f} s")
    return future.result()


def _start_pool() -> ProcessPool:
    # Dask marks its workers as daemons, which may have no children; ours watch their parent instead.
    multiprocessing.current_process().daemon = False
    # loky starts a fresh interpreter without running the caller's script again, as "spawn" would.
    return ProcessPool(1, initializer=_prepare_worker, initargs=(os.getpid(),), context=LokyContext())


def _prepare_worker(parent: int) -> None:
    one_thread_permanently()
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    """On Windows, an orphan keeps its parent's number."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while os.getppid() == parent and process.is_running():
            time.sleep(0.5)
    os._exit(1)
