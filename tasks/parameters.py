"""The flags as Luigi's parameters."""

import socket
from multiprocessing import current_process, parent_process
from pathlib import Path
from typing import Any

from luigi import BoolParameter, Parameter

from pipeline.storage.files import absolute
from pipeline.workflows.options import Flag


def parameter_for(flag: Flag, description: str) -> Parameter[Any]:
    if flag.kind is bool:
        return BoolParameter(description=description, significant=flag.affects_results)
    return _OptionalValue(flag, description)


class _OptionalValue(Parameter):
    def __init__(self, flag: Flag, description: str) -> None:
        self._convert = absolute if flag.kind is Path else flag.kind
        super().__init__(default=None, description=description, significant=flag.affects_results)  # type: ignore[arg-type]

    def parse(self, text: str) -> Any:
        """It is converted later, by when a command's flags have been checked."""
        return text or None

    def serialize(self, value: Any) -> str:
        return "" if value is None else str(value)

    def normalize(self, value: Any) -> Any:
        return None if value is None else self._convert(value)


class ProgramId(Parameter):
    """Makes a task a new one in each program, or luigid would hold an earlier success, failure or kill against it."""

    def task_value(self, task_name: str, param_name: str) -> str:
        return f"{socket.gethostname()}-{(parent_process() or current_process()).pid}"
