"""The `luigi` command, when it asks for one of these tasks: flags, help, messages and exit statuses."""

import argparse
import difflib
import logging
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from configparser import ConfigParser
from contextlib import contextmanager
from inspect import isabstract
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.configuration import get_config
from luigi.retcodes import retcode
from luigi.task_register import Register

from pipeline.errors import BusyError, PipelineError, cause_of
from pipeline.settings import CONFIG_FOLDER, PRESETS
from pipeline.storage.files import absolute
from pipeline.storage.outputs import Outcome
from pipeline.storage.text import escape, say
from tasks.stopping import is_our_command, stop_on_signals

USER_ERRORS = (PipelineError, OSError, MemoryError)
_KILLED = 128  # statuses from here up tell of a signal
_COMMAND = "luigi --module tasks"
_SCHEDULER_OPTIONS = ("scheduler_url", "scheduler_host", "scheduler_port")
_statuses: retcode | None = None  # those that the command will exit by, once it is taken over


class _Once(argparse.Action):
    """Luigi takes an empty value, such as cron's unset variable, for the default, and keeps only the last of two."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: str | None = None) -> None:
        if not value.strip():
            parser.exit(2, f"error: {flag} is empty; give it a value or leave it out\n")
        if getattr(namespace, self.dest) is not None:
            parser.exit(2, f"error: {flag} is given twice; keep one\n")
        try:
            self.const(value)
        except ValueError:
            parser.exit(2, f"error: {flag} is {value!r}; give a {'whole ' * (self.const is int)}number\n")
        setattr(namespace, self.dest, value)


class Flag[Value](luigi.Parameter):
    """An optional value of one type."""

    def __init__(self, kind: Callable[[Any], Value], description: str, *, significant: bool = True) -> None:
        self._kind = kind
        super().__init__(default=None, description=description, significant=significant)  # type: ignore[arg-type]

    def parse(self, text: str) -> Any:
        return self.normalize(text) if text else None

    def serialize(self, value: Any) -> str:
        return "" if value is None else str(value)

    def normalize(self, value: Any) -> Any:
        if value is None:
            return None
        return absolute(value) if self._kind is Path else self._kind(value)

    def _warn_on_wrong_param_type(self, param_name: str, param_value: Any) -> None:
        """`normalize` has converted it."""

    def _parser_kwargs(self, param_name: str, task_name: str | None = None) -> dict[str, Any]:  # type: ignore[override]
        return super()._parser_kwargs(param_name, task_name) | {"action": _Once, "const": self._kind}


def answer_questions(program: str, words: Sequence[str], tasks: Sequence[Any]) -> None:
    """Exit with help, or with one line for a mistyped task. Luigi has no later hook than our import for either."""
    if not is_our_command(program, words):
        return
    asked, others = CmdlineParser._build_parser().parse_known_args(words)
    by_name, wants_help = {task.task_family: task for task in tasks}, asked.core_help or "-h" in others
    if asked.core_help_all:
        return
    if asked.root_task is None:
        listing = "".join(f"\n  {name:10}{task.__doc__}" for name, task in by_name.items())
        print(f"usage: {_COMMAND} TASK [flags]\n{listing}\n\n`{_COMMAND} TASK --help` gives a task's flags.")
        sys.exit(0 if wants_help else 2)
    if asked.root_task not in Register.task_names() or isabstract(Register.get_task_cls(asked.root_task)):
        close = difflib.get_close_matches(asked.root_task.capitalize(), by_name, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the tasks are {', '.join(by_name)}"
        hint = "put the task before its flags" if by_name.keys() & others else hint
        say(f"error: there is no task {asked.root_task}; {hint}")
        sys.exit(2)
    if wants_help and asked.root_task in by_name:
        print(_help_for(by_name[asked.root_task]))
        sys.exit(0)


def _help_for(task: Any) -> str:
    flags = {name: flag.description for name, flag in task.get_params() if name in (task.own_flags or [name])}
    presets = {name: file.read_text().partition("\n")[0].lstrip("# ") for name, file in PRESETS.items()}
    lines = [f"usage: {_COMMAND} {task.task_family} [flags]\n\n{task.__doc__}\n\nflags:"]
    lines += [f"  --{name.replace('_', '-'):14}{purpose}" for name, purpose in flags.items() if purpose]
    if "config" in flags:
        lines += ["\npresets for --config:", *(f"  {name:16}{purpose}" for name, purpose in presets.items())]
    example = f"{_COMMAND} {task.task_family} {task.example}"
    return "\n".join([*lines, f"\nexample:\n  {example}\n\n--help-all lists Luigi's own flags."])


def asked_for() -> type[luigi.Task]:
    """The task that the command line names, or with no command line, any task."""
    command = CmdlineParser.get_instance()
    return Register.get_task_cls(command.known_args.root_task) if command else luigi.Task


def take_over(*, has_other_tasks: bool) -> None:
    """Fill in the shipped Luigi settings wherever the user's leave them out, and handle signals."""
    global _statuses
    flags, config, shipped = vars(CmdlineParser.get_instance().known_args), get_config(), ConfigParser()
    shipped.read(CONFIG_FOLDER / "luigi.cfg")
    spellings = [s for o in _SCHEDULER_OPTIONS for s in (o, o.replace("_", "-"), f"default-{o.replace('_', '-')}")]
    if any(flags[f"core_{o}"] for o in _SCHEDULER_OPTIONS) or any(config.has_option("core", s) for s in spellings):
        shipped.remove_option("core", "local_scheduler")
    _statuses = retcode()  # the command has made this instance already
    for section in shipped.sections():
        for option, value in shipped.items(section):
            if not config.has_option(section, option) and not config.has_option(section, option.replace("_", "-")):
                config.set(section, option, value)
    vars(_statuses).update(retcode().param_kwargs)
    if not has_other_tasks:
        flags["core_workers"] = "1"  # each stage uses every core
    stop_on_signals()
    logging.getLogger("luigi-interface").addFilter(_is_unexpected)


def pass_status_to_parent() -> None:
    """Of a failed child process, Luigi keeps nothing but an exit status."""
    if _statuses and parent_process() and _statuses.task_failed != retcode().param_kwargs["task_failed"]:
        os._exit(_statuses.task_failed)


def take_status_from_child(message: str) -> None:
    status = int(message.rpartition(" ")[2])  # "… died unexpectedly with exit code 3"
    if _statuses and 0 < status < _KILLED:
        _statuses.task_failed = status


@contextmanager
def user_boundary() -> Iterator[None]:
    """Tracebacks are for bugs."""
    try:
        yield
    except _OutcomeError:
        raise
    except USER_ERRORS as error:
        say(f"error: {cause_of(error)}" + "; fix that and run again" * isinstance(error, OSError))
        if _statuses and isinstance(error, BusyError):
            _statuses.task_failed = _statuses.already_running
        raise


def tell(outcome: Outcome) -> None:
    for warning in outcome.warnings:
        print(f"warning: {escape(warning)}", file=sys.stderr)
    encoding = sys.stdout.encoding or "utf-8"  # cron's is often ASCII
    for line in outcome.lines:
        print(escape(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if outcome.exit_status:
        if _statuses:
            _statuses.task_failed = outcome.exit_status
        raise _OutcomeError(outcome.lines[0])


class _OutcomeError(PipelineError):
    """An outcome that has been told, and that Luigi must count as a failure."""


def _is_unexpected(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], USER_ERRORS))
