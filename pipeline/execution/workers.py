"""Mapping one function over many videos."""

import signal
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from loky import cpu_count

from pipeline.errors import PipelineError, WorkerLostError
from pipeline.execution.cluster import Cluster
from pipeline.execution.progress import progress_bar
from pipeline.execution.sandbox import Call, Sandboxes

_CALLS_IN_FLIGHT = 5000  # enough for a large cluster; each costs memory here and in Dask's scheduler
_SECONDS_BETWEEN_CHECKS = 2


class Calls[Key](Mapping[Key, Call]):
    """Each is made whenever it is asked for, since a million calls with their paths would take gigabytes."""

    def __init__(self, keys: Collection[Key], make: Callable[[Key], Call]) -> None:
        self._keys, self._make = keys, make

    def __getitem__(self, key: Key) -> Call:
        return self._make(key)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


class _ThisMachine:
    """As `Cluster`, with a thread and a process for each core."""

    def __init__(self, jobs: int) -> None:
        self._threads, self._sandboxes = ThreadPoolExecutor(jobs, initializer=_leave_ctrl_c), Sandboxes()

    def submit(self, function: Callable[..., Any], call: Call) -> Future[Any]:
        return self._threads.submit(self._sandboxes.run, function, call)

    def outcome(self, future: Future[Any]) -> Future[Any]:
        return future

    def check(self) -> None:
        """Each call has its own time limit, and nothing else can hold it up."""

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._sandboxes.close()


class Workers:
    """Starts nothing until there is work, and keeps what it started until `close`."""

    def __init__(
        self, cache_root: Path, jobs: int | None = None, cluster: str | None = None, patience: float = 60
    ) -> None:
        self.jobs: int = jobs or cpu_count()  # it heeds affinity and container quotas
        self._start = lambda: Cluster(cluster, cache_root, patience) if cluster else _ThisMachine(self.jobs)
        self._started: Cluster | _ThisMachine | None = None

    def map[Key](
        self, title: str, function: Callable[..., Any], calls: Mapping[Key, Call], *, quiet_seconds: float = 0
    ) -> Generator[tuple[Key, Future[Any]]]:
        """Each call's key and finished future, as they finish. Each process uses one thread."""
        if not calls:
            return
        executor = self._started = self._started or self._start()
        steps = {key: round(1000 * call.cost) + 1 for key, call in calls.items()}  # whole, so they add up exactly
        waiting = iter(sorted(steps, key=steps.__getitem__, reverse=True))
        running: dict[Future[Any], Key] = {}
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        try:
            with progress_bar(title, sum(steps.values()), delay=quiet_seconds) as bar:
                for _ in calls:
                    for key in islice(waiting, _CALLS_IN_FLIGHT - len(running)):
                        running[future := executor.submit(function, calls[key])] = key
                        future.add_done_callback(finished.put)
                    key = running.pop(future := _next_finished(finished, executor.check))
                    yield key, executor.outcome(future)
                    bar.update(steps[key])
        except BaseException:
            self.close()  # the caller gave up, so queued calls must not go on
            raise

    def run_all[Key](self, title: str, function: Callable[..., Any], calls: Mapping[Key, Call]) -> dict[Key, Any]:
        """The results of calls of which none may fail."""
        results = {}
        for key, future in self.map(title, function, calls):
            try:
                results[key] = future.result()
            except WorkerLostError as error:
                raise PipelineError(f"{key}: {error}; free some memory or lower --jobs, and run again") from None
        return results

    def close(self) -> None:
        started, self._started = self._started, None
        if started:
            started.close()


def _leave_ctrl_c() -> None:
    """To the main thread. The processes that this one starts inherit that, before they could ignore it themselves."""
    if hasattr(signal, "pthread_sigmask"):  # Windows has no such thing
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])


def _next_finished(finished: SimpleQueue[Future[Any]], check: Callable[[], None]) -> Future[Any]:
    while True:
        try:
            return finished.get(timeout=_SECONDS_BETWEEN_CHECKS)
        except Empty:
            check()
