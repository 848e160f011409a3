"""Ctrl-C and SIGTERM: one line, and the status by which a shell tells the signal."""

import atexit
import signal
import sys
from multiprocessing import current_process, parent_process
from types import TracebackType

from pipeline.storage.text import say

_SIGNALS = signal.SIGINT, signal.SIGTERM


class _Stopped(SystemExit, KeyboardInterrupt):
    """Luigi lets a `KeyboardInterrupt` through, and its child processes end quietly on a `SystemExit`."""


def stop_on_signals() -> None:
    """A child leaves Ctrl-C to its parent, which ends it with SIGTERM."""
    is_starting = current_process().name != "MainProcess" and not parent_process()  # a child learns its name first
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
