"""Worker processes in which a crash or a hang costs one call."""

import multiprocessing
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from typing import Any

from loky.backend.context import LokyContext
from pebble import ProcessExpired, ProcessPool

from pipeline.errors import WorkerLostError

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


class Sandboxes:
    """One process for each thread that calls `run` at the same time. Each is kept, so imports are paid once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[ProcessPool] = []
        self._busy: dict[ProcessPool, Future[Any]] = {}
        self._closed = False

    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float | None) -> Any:
        """A crash gets a second try, since the cause may lie outside: the system short of memory, say."""
        try:
            try:
                return self._run_once(function, arguments, seconds)
            except (ProcessExpired, BrokenExecutor):
                return self._run_once(function, arguments, seconds)
        except (ProcessExpired, BrokenExecutor) as error:
            raise WorkerLostError(f"its worker crashed twice (status {getattr(error, 'exitcode', '?')})") from None
        except TimeoutError:
            raise WorkerLostError(f"it did not finish within its time limit of {seconds:.0f} s") from None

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

    def _run_once(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float | None) -> Any:
        with self._lock:
            if self._closed:
                raise CancelledError
            pool = self._idle.pop() if self._idle else _start_pool()
            try:
                self._busy[pool] = future = pool.schedule(function, arguments, timeout=seconds)
            except RuntimeError as error:  # its process was killed while idle
                raise BrokenExecutor from error
        try:
            return future.result()
        finally:
            with self._lock:
                del self._busy[pool]
                if pool.active:
                    self._idle.append(pool)


def _start_pool() -> ProcessPool:
    # Dask marks its workers as daemons, which may have no children; ours watch their parent instead.
    multiprocessing.current_process().daemon = False
    # loky starts a fresh interpreter without running the caller's script again, as "spawn" would.
    return ProcessPool(1, initializer=_prepare_worker, initargs=(os.getpid(),), context=LokyContext())


def _prepare_worker(parent: int) -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # before any of these libraries is loaded
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
