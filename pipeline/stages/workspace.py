"""What every stage is given: the settings, the cache, the workers, and how far the run may go."""

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from functools import wraps
from typing import Any, Concatenate

from pipeline.collection.clips import Video
from pipeline.execution.workers import Workers
from pipeline.settings import Settings
from pipeline.storage.cache import Cache

Stage = IntEnum("Stage", ["Scan", "Extract", "Codebook", "Quantise", "Fit", "Results"])


class Pending(Exception):
    """A stage has work to do, but may not run. All before it are cached, and nothing was changed."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage


@dataclass(frozen=True)
class Workspace:
    """It lasts for one run. Copies with another `until` share the rest."""

    settings: Settings
    cache: Cache
    workers: Workers
    until: Stage | None = Stage.Results  # the last stage that may work; with None, a workflow only looks
    seconds: dict[str, float] = field(default_factory=lambda: {stage.name: 0.0 for stage in list(Stage)[:-1]})
    results: dict[Hashable, Any] = field(default_factory=dict)  # what it remembers
    failures: dict[Video, str] = field(default_factory=dict)  # no fault of the videos, so never cached

    @contextmanager
    def working(self, stage: Stage, title: str = "") -> Iterator[None]:
        """A stage changes nothing outside this block, which is timed."""
        if self.until is None or stage > self.until:
            raise Pending(stage)
        start, title = time.perf_counter(), title or stage.name
        yield
        self.seconds[title] = self.seconds.get(title, 0) + time.perf_counter() - start

    def remember[**Inputs, Result](
        self, function: Callable[Inputs, Result], /, *args: Inputs.args, **kwargs: Inputs.kwargs
    ) -> Result:
        """Each task of a chain calls the workflow again, to take it a stage further. They all see the same files."""
        key = (function, *(argument for argument in args if argument is not self), *kwargs.items())
        if key not in self.results:
            self.results[key] = function(*args, **kwargs)
        return self.results[key]


def once[**Inputs, Result](
    stage: Callable[Concatenate[Workspace, Inputs], Result],
) -> Callable[Concatenate[Workspace, Inputs], Result]:
    return wraps(stage)(lambda workspace, *args, **kwargs: workspace.remember(stage, workspace, *args, **kwargs))
