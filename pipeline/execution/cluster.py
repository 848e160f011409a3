"""Per-video work on Dask distributed, over a shared file system. No fault of the cluster is put down to a video."""

import logging
import pickle
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pipeline.errors import PipelineError
from pipeline.execution.process import set_kernel_cache
from pipeline.execution.sandbox import Call, Sandboxes, Setup
from pipeline.storage.releases import EXTRACTING, FITTING, NETWORKS, SEARCHING, releases
from pipeline.storage.text import say

_CONNECT_SECONDS, _ANSWER_SECONDS = 15, 120
_INSTALL = 'install the same release on every machine, with: pip install ".[cluster]"'
_ALIKE_EVERYWHERE = "video-rtm", *EXTRACTING, *NETWORKS, *FITTING, *SEARCHING  # or the cache's keys would lie
_sandboxes = Sandboxes()  # one set per Dask worker
_setting_up = threading.Lock()


class Cluster:
    def __init__(self, address: str, cache_root: Path, patience: float) -> None:
        """It waits `patience` seconds for a scheduler that has no workers."""
        try:
            from distributed import Client
        except ImportError:
            raise PipelineError('--cluster needs Dask; install the extra with: pip install ".[cluster]"') from None
        for name in ("distributed.client", "distributed.batched"):  # they log a lost connection with tracebacks
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PipelineError(f"no Dask scheduler answers at {address} ({error}); start `dask scheduler`") from None
        self._address, self._cache_root, self._patience = address, cache_root, patience
        self._executor = self._client.get_executor(pure=False)
        self._empty_since: float | None = None

    def submit(self, function: Callable[..., Any], call: Call) -> Future[Any]:
        work = pickle.dumps(_RunsWhenLoaded((function, call, self._cache_root, releases(*_ALIKE_EVERYWHERE))))
        try:
            return self._executor.submit(pickle.loads, work)
        except Exception as error:  # Dask has several for a closed connection
            raise self._lost() from error

    def outcome(self, future: Future[Any]) -> Future[Any]:
        """What the call itself gave or raised. If it never ran to its end, the run stops."""
        from distributed import KilledWorker

        self._empty_since = None
        if future.cancelled() or self._client.status != "running":
            raise self._lost()
        if isinstance(error := future.exception(), KilledWorker):
            raise PipelineError(
                f"several Dask workers of {self._address} died while at work; see their logs, "
                "and give them more memory or time"
            )
        if isinstance(error, PipelineError):
            raise error
        if error:
            cause = f"{type(error).__name__}: {str(error.__cause__ or error).partition('\n')[0]}"
            raise PipelineError(f"the Dask cluster at {self._address} cannot run this program ({cause}); {_INSTALL}")
        local: Future[Any] = Future()
        value, error = future.result()
        local.set_exception(error) if error else local.set_result(value)
        return local

    def check(self) -> None:
        """Called while nothing finishes."""
        try:
            has_workers = bool(self._client.sync(self._client.scheduler.ncores, callback_timeout=_ANSWER_SECONDS))
        except Exception as error:
            raise self._lost() from error
        if has_workers:
            self._empty_since = None
        elif self._empty_since is None:
            self._empty_since = time.monotonic()
            say(f"{self._address} has no workers; waiting up to {self._patience:g} s for `dask worker {self._address}`")
        elif time.monotonic() - self._empty_since > self._patience:
            raise PipelineError(
                f"{self._address} has had no workers for {self._patience:g} s; start some and run again, "
                "or raise videos.wait_for_workers"
            )

    def close(self) -> None:
        with suppress(TimeoutError):  # the scheduler no longer answers
            self._client.close()

    def _lost(self) -> PipelineError:
        return PipelineError(f"lost the Dask scheduler at {self._address}; start it and run again")


@dataclass(frozen=True)
class _RunsWhenLoaded:
    """A worker that cannot unpickle its task dies. Sent as bytes, a missing module is an error of the task."""

    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_on_worker, self.arguments


def _run_on_worker(
    function: Callable[..., Any], call: Call, cache_root: Path, wanted: dict[str, str]
) -> tuple[Any, Any]:
    """The call's own exception is returned, so that it cannot be taken for one of Dask's."""
    worker = f"the Dask worker on {socket.gethostname()}"
    installed = releases(*_ALIKE_EVERYWHERE)
    if others := [
        f"{name} {installed[name]}, not {wanted[name]}"
        for name in installed
        if installed[name] != wanted.get(name, installed[name])
    ]:
        raise PipelineError(f"{worker} has {', and '.join(others)}; install the same releases everywhere")
    for path in (cache_root, *call.reads):
        try:
            path.stat()
        except OSError as error:
            raise PipelineError(
                f"{worker} cannot see {path} ({error.strerror}); "
                "mount the collection and --workdir at the same paths on every machine, and open them to its account"
            ) from None
    set_kernel_cache(cache_root)
    if call.setup:
        try:
            with _setting_up:
                _set_up_once(call.setup)
        except Exception as error:
            cause = error if isinstance(error, PipelineError) else repr(error)
            raise PipelineError(f"{worker} cannot prepare for its videos: {cause}") from None
    try:
        return _sandboxes.run(function, call), None
    except Exception as error:
        return None, error


@cache
def _set_up_once(setup: Setup) -> None:
    _sandboxes.run(setup.function, Call(()))
