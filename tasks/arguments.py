"""The words of the `luigi` command, read where Luigi would give a traceback, take a mistake or not pass them on."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any

from luigi import BoolParameter
from luigi.task_register import Register

from pipeline.command.catalogue import TASKS
from pipeline.command.telling import MISUSED, tell_error
from pipeline.workflows.options import FLAGS, UsageError

_SAME_FLAGS = "`luigi --module tasks {}` takes the same flags, any collection as --collection, and those of --help-all."


def is_our_command() -> bool:
    is_luigi = "luigi" in (Path(sys.argv[0]).stem, Path(sys.argv[0]).parent.name)  # the command, or `python -m luigi`
    return is_luigi and ("--module=tasks" in sys.argv or ("--module", "tasks") in pairwise(sys.argv))


def check_task() -> None:
    """Exit with help, or with one line for a mistyped task."""
    known, by_name = Register.task_names(), {task.name: task for task in TASKS}
    ours, wants_help = [flag.spelling for flag in FLAGS if flag.kind is not bool], bool({"-h", "--help"} & {*sys.argv})
    for before, word in pairwise(sys.argv):
        # Until Luigi knows the task, only its own flags take a value.
        is_value = before.startswith("--") and "=" not in before and before not in ours and word not in known
        if word.startswith("-") or is_value:
            continue
        if word in by_name and wants_help:
            from pipeline.command.parsing import help_for

            print(f"{help_for(by_name[word])}\n\n{_SAME_FLAGS.format(word)}")
            sys.exit(0)
        if word in known and Register.get_task_cls(word).__module__ != "tasks.base":
            return
        close = get_close_matches(word.capitalize(), by_name, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the tasks are {', '.join(by_name)}"
        hint = "put the task before its flags" if before in ours else hint
        sys.exit(tell_error(UsageError(f"there is no task {word}; {hint}")))
    if "--help-all" not in sys.argv:
        listing = "".join(f"\n  {task.name:10}{task.summary}" for task in TASKS)
        print(f"usage: luigi --module tasks TASK [flags]\n{listing}\n\n--help after a task gives its flags.")
        sys.exit(0 if wants_help else MISUSED)


def check_flags(parameters: Sequence[tuple[str, Any]], family: str) -> None:
    """Luigi takes an empty value for the default, and keeps only the last of two."""
    try:
        for given in _occurrences(parameters, "--"), _occurrences(parameters, f"--{family}-"):
            for flag in FLAGS:
                flag.read(given.get(flag.name, ()))
    except UsageError as error:
        sys.exit(tell_error(error))


def flags_for(parameters: Sequence[tuple[str, Any]], family: str) -> dict[str, Any]:
    """Such as `--Train-workdir`. A child process that is not forked has its parent's words, but Luigi ignores them."""
    given = _occurrences(parameters, f"--{family}-")
    return {name: parameter.parse(given[name][-1]) for name, parameter in parameters if given.get(name, [""])[-1]}


def _occurrences(parameters: Sequence[tuple[str, Any]], prefix: str) -> dict[str, list[str]]:
    parser = ArgumentParser(add_help=False)
    for name, parameter in parameters:
        is_switch = isinstance(parameter, BoolParameter) and parameter.parsing == BoolParameter.IMPLICIT_PARSING
        settings: dict[str, Any] = {"action": "append_const"} if is_switch else {"action": "append", "nargs": "?"}
        parser.add_argument(prefix + name.replace("_", "-"), dest=name, const="true", **settings)
    return {name: texts for name, texts in vars(parser.parse_known_args()[0]).items() if texts}
