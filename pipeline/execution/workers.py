"""Mapping one function over many videos."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from loky import cpu_count

from pipeline.errors import PipelineError, WorkerLostError
from pipeline.execution.cluster import Submit, connect
from pipeline.execution.progress import progress_bar
from pipeline.execution.sandbox import Call, Sandboxes

Key = TypeVar("Key")


class Workers:
    """Starts nothing until there is work, and keeps what it started until `close`."""

    def __init__(self, cache_root: Path, jobs: int | None = None, cluster: str | None = None) -> None:
        self.jobs: int = jobs or cpu_count()  # it heeds affinity and container quotas
        self._cache_root = cache_root
        self._cluster = cluster
        self._started = ExitStack()
        self._submit: Submit | None = None

    def map(
        self, title: str, function: Callable[..., Any], calls: Mapping[Key, Call], *, quiet_seconds: float = 0
    ) -> Iterator[tuple[Key, Future[Any]]]:
        """Each call's key and finished future, as they finish. Each process uses one thread."""
        if not calls:
            return
        submit = self._submit = self._submit or self._start()
        keys = {submit(function, calls[key]): key for key in sorted(calls, key=lambda key: -calls[key].cost)}
        steps = {key: round(1000 * call.cost) + 1 for key, call in calls.items()}  # whole, so they add up exactly
        try:
            with progress_bar(title, sum(steps.values()), delay=quiet_seconds) as bar:
                for future in as_completed(keys):
                    if future.cancelled():
                        raise PipelineError(f"lost the Dask scheduler at {self._cluster}; start it and run again")
                    yield keys[future], future
                    bar.update(steps[keys[future]])
        except BaseException:
            self.close()  # the caller gave up, so queued calls must not go on
            raise

    def run_all(self, title: str, function: Callable[..., Any], calls: Mapping[Key, Call]) -> dict[Key, Any]:
        """The results of calls of which none may fail."""
        results = {}
        for key, future in self.map(title, function, calls):
            try:
                results[key] = future.result()
            except WorkerLostError as error:
                raise PipelineError(f"{key}: {error}; free some memory or lower --jobs, and run again") from None
        return results

    def close(self) -> None:
        self._submit = None
        self._started.close()

    def _start(self) -> Submit:
        if self._cluster:
            return self._started.enter_context(connect(self._cluster, self._cache_root))
        threads, sandboxes = ThreadPoolExecutor(self.jobs), Sandboxes()
        self._started.callback(sandboxes.close)
        self._started.callback(threads.shutdown, wait=False, cancel_futures=True)
        return lambda function, call: threads.submit(sandboxes.run, function, call)
