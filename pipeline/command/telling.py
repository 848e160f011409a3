"""What a command prints at its end, and the status that it exits with."""

import sys
from typing import TYPE_CHECKING

from pipeline.errors import BusyError, PipelineError, cause_of
from pipeline.storage.text import escape, say
from pipeline.workflows.options import UsageError

if TYPE_CHECKING:
    from pipeline.storage.outputs import Outcome

USER_ERRORS = (PipelineError, OSError, MemoryError)  # any other is a bug, and keeps its traceback
FAILED, MISUSED, BUSY = 1, 2, 6


def tell(outcome: Outcome) -> int:
    for warning in outcome.warnings:
        print(f"warning: {escape(warning)}", file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"  # cron's is often ASCII
    for line in outcome.lines:
        print(escape(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return outcome.exit_status


def tell_error(error: Exception) -> int:
    say(f"error: {cause_of(error)}" + "; fix that and run again" * isinstance(error, OSError))
    return MISUSED if isinstance(error, UsageError) else BUSY if isinstance(error, BusyError) else FAILED
