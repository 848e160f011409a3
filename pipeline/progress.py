"""Progress and warnings, on standard error."""

import io
import sys
from typing import Any

from pipeline.storage.text import escape

_SECONDS_BETWEEN_LINES = 15


def say(message: str) -> None:
    for line in message.split("\n"):
        print(escape(line), file=sys.stderr, flush=True)


def progress_bar(title: str, total: float) -> Any:
    """A tqdm bar on a terminal, and an occasional plain line in a log."""
    from tqdm import tqdm

    start, times = "{desc}: {percentage:3.0f}%", "{elapsed} so far, {remaining} left"
    if sys.stderr.isatty():
        return tqdm(desc=title, total=total, bar_format=f"{start} |{{bar}}| {times}", smoothing=0.05, disable=not total)
    return tqdm(
        desc=title,
        total=total,
        bar_format=f"{start}, {times}",
        smoothing=0.05,
        disable=not total,
        file=_Lines(),
        mininterval=_SECONDS_BETWEEN_LINES,
        maxinterval=float("inf"),
    )


class _Lines(io.StringIO):
    def write(self, text: str) -> int:
        if text.strip():
            say(text.strip())
        return len(text)
