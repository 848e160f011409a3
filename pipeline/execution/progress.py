"""Progress, on standard error."""

import io
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.storage.text import say

QUIET_SECONDS = 3
_ROWS_AT_ONCE = 512
_SECONDS_BETWEEN_LINES = 15
_LOCK = threading.RLock()
_latest: list[tuple[str, Any]] = []


def progress_bar(title: str, total: float, *, delay: float = 0) -> Any:
    """A tqdm bar on a terminal, and an occasional plain line in a log. It shows nothing for `delay` seconds."""
    from tqdm import tqdm

    tqdm.set_lock(_LOCK)  # its own is a semaphore, which a process that ends abruptly would leak
    log: dict[str, Any] = {"file": _Lines(), "mininterval": _SECONDS_BETWEEN_LINES, "maxinterval": float("inf")}
    bar, options = (" |{bar}|", {}) if sys.stderr.isatty() else (",", log)
    layout = "{desc}: {percentage:3.0f}%" + bar + " {elapsed} so far, {remaining} left"
    made = tqdm(desc=title, total=total, bar_format=layout, smoothing=0.05, disable=not total, delay=delay, **options)
    _latest[:] = [(title, made)]
    return made


def batches[Item](rows: Sequence[Item], title: str) -> Iterator[Sequence[Item]]:
    """Few enough at a time that their blocks fit in memory, with progress if they take a while."""
    with progress_bar(title, len(rows), delay=QUIET_SECONDS) as bar:
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            yield (batch := rows[start : start + _ROWS_AT_ONCE])
            bar.update(len(batch))


def latest_progress() -> tuple[str, float]:
    """The title of the last bar that was started, and the share of it that is done."""
    return next(((title, bar.n / (bar.total or 1)) for title, bar in _latest), ("", 0.0))


class _Lines(io.StringIO):
    def write(self, text: str) -> int:
        if text.strip():
            say(text.strip())
        return len(text)
