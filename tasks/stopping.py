"""Ctrl-C and SIGTERM: one line, and the status by which a shell tells the signal."""

import atexit
import signal
import sys
from collections.abc import Sequence
from itertools import pairwise
from multiprocessing import current_process, parent_process
from pathlib import Path
from types import TracebackType

from pipeline.storage.text import say

_SIGNALS = signal.SIGINT, signal.SIGTERM


class _Stopped(SystemExit, KeyboardInterrupt):
    """Luigi lets a `KeyboardInterrupt` through, and its child processes end quietly on a `SystemExit`."""


def is_our_command(program: str, words: Sequence[str]) -> bool:
    is_luigi = "luigi" in (Path(program).stem, Path(program).parent.name)  # the command, or `python -m luigi`
    return is_luigi and ("--module=tasks" in words or ("--module", "tasks") in pairwise(words))


def stop_on_signals() -> None:
    """A child leaves Ctrl-C to its parent, which ends it with SIGTERM."""
    is_starting = hasattr(current_process(), "_inheriting")  # a child that does not know its parent yet
    signal.signal(signal.SIGINT, signal.SIG_IGN if is_starting or parent_process() else _stop)
    signal.signal(signal.SIGTERM, signal.SIG_DFL if is_starting else _stop)


def _stop(number: int, _: object) -> None:
    for each in _SIGNALS:
        if signal.getsignal(each) is _stop:
            signal.signal(each, signal.SIG_DFL)  # a second signal ends the process at once

    def end(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        atexit.register(say, "Stopped. The same command resumes from here.")
        sys.exit(128 + number)

    sys.excepthook = end  # or Python would print the traceback, and exit as for Ctrl-C
    raise _Stopped(128 + number)
