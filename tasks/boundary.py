"""Where errors, signals and outcomes become one line and an exit status."""

import atexit
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from luigi.cmdline_parser import CmdlineParser
from luigi.retcodes import retcode

from pipeline.errors import BusyError, PipelineError
from pipeline.progress import say
from pipeline.storage.outputs import Outcome
from pipeline.storage.text import escape

USER_ERRORS = (PipelineError, OSError)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Stopped(SystemExit, KeyboardInterrupt):
    """Luigi lets a `KeyboardInterrupt` through, and Python ends quietly on a `SystemExit`."""


class _NotSuccessError(PipelineError):
    """An outcome that has been told, and that Luigi must count as a failure."""


def stop_on_signals() -> None:
    if CmdlineParser.get_instance():  # a program that calls `luigi.build` keeps its own handlers
        for number in _STOP_SIGNALS:
            signal.signal(number, _stop)


@contextmanager
def user_boundary() -> Iterator[None]:
    """Tracebacks are for bugs."""
    try:
        yield
    except _NotSuccessError:
        raise
    except USER_ERRORS as error:
        say(f"error: {error}" if isinstance(error, PipelineError) else f"error: {error}; mend that and run again")
        if isinstance(error, BusyError):
            retcode().task_failed = retcode().already_running
        raise


def tell(outcome: Outcome) -> None:
    for warning in outcome.warnings:
        say(f"warning: {escape(warning)}")
    encoding = sys.stdout.encoding or "utf-8"  # cron's is often ASCII
    for line in outcome.lines:
        print(escape(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if outcome.exit_status:
        retcode().task_failed = outcome.exit_status
        raise _NotSuccessError(outcome.lines[0])


def _stop(number: int, _: object) -> None:
    for each in _STOP_SIGNALS:
        signal.signal(each, signal.SIG_DFL)  # a second signal ends the process at once
    atexit.register(say, "Stopped. The same command resumes from here.")
    raise _Stopped(128 + number)


def _is_news(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], USER_ERRORS))


logging.getLogger("luigi-interface").addFilter(_is_news)
