"""Mapping one function over many videos."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pipeline.errors import PipelineError
from pipeline.progress import progress_bar

Key = TypeVar("Key")
Submit = Callable[[Callable[..., Any], "Call"], "Future[Any]"]


@dataclass(frozen=True)
class Call:
    arguments: tuple[Any, ...]
    reads: tuple[Path, ...] = ()  # what a cluster's worker must be able to see
    cost: float = 1.0  # relative; the dearest calls start first, so that none is left running alone at the end
    seconds: float | None = None  # time limit


class Workers:
    """Starts nothing until there is work, and keeps what it started until `close`."""

    def __init__(self, jobs: int | None = None, cluster: str | None = None) -> None:
        self._jobs = jobs
        self._cluster = cluster
        self._started = ExitStack()
        self._submit: Submit | None = None

    @property
    def jobs(self) -> int:
        from loky import cpu_count  # it heeds affinity and container quotas

        return self._jobs or cpu_count()

    def map(
        self, title: str, function: Callable[..., Any], calls: Mapping[Key, Call]
    ) -> Iterator[tuple[Key, Future[Any]]]:
        """Each call's key and finished future, as they finish. Each process uses one thread."""
        if not calls:
            return
        submit = self._submit = self._submit or self._start()
        keys = {submit(function, calls[key]): key for key in sorted(calls, key=lambda key: -calls[key].cost)}
        steps = {key: round(1000 * call.cost) + 1 for key, call in calls.items()}  # whole, so they add up exactly
        try:
            with progress_bar(title, sum(steps.values())) as bar:
                for future in as_completed(keys):
                    if future.cancelled():
                        raise PipelineError(f"lost the Dask scheduler at {self._cluster}; start it and run again")
                    yield keys[future], future
                    bar.update(steps[keys[future]])
        except BaseException:
            self.close()  # the caller gave up, so queued calls must not go on
            raise

    def close(self) -> None:
        self._submit = None
        self._started.close()

    def _start(self) -> Submit:
        if self._cluster:
            from pipeline.execution.cluster import connect

            return self._started.enter_context(connect(self._cluster))
        from pipeline.execution.sandbox import Sandboxes

        threads, sandboxes = ThreadPoolExecutor(self.jobs), Sandboxes()
        self._started.callback(sandboxes.close)
        self._started.callback(threads.shutdown, wait=False, cancel_futures=True)
        return lambda function, call: threads.submit(sandboxes.run, function, call.arguments, call.seconds)
