"""What every stage has, and what they share."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pipeline.execution.workers import Workers
from pipeline.settings import Settings
from pipeline.storage.cache import Cache

STAGES = ("Scan", "Extract", "Codebook", "Quantise", "Fit")


class Stage(Protocol):
    def is_done(self) -> bool:
        """Asked only once the stages before it are done. Quick, and free of numerics."""

    def run(self) -> None:
        """Do whatever is not cached yet."""


@dataclass(frozen=True)
class Workspace:
    settings: Settings
    cache: Cache
    workers: Workers
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float, dict.fromkeys(STAGES, 0.0)))

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start
