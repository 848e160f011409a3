"""What Luigi's child processes need of their parent. Only one that is forked has it anyway."""

from argparse import Namespace
from multiprocessing import current_process
from typing import Any

from luigi.cmdline_parser import CmdlineParser

_KEY = "luigi's flags"


class _Flags:
    """It arrives as a dict of the flags that were in force when the child was started."""

    def __reduce__(self) -> tuple[Any, ...]:
        command = CmdlineParser.get_instance()
        return dict, (vars(command.known_args) if command else {},)


def pass_flags_to_children() -> None:
    """A child may be started for any task, so they travel with the settings that every process hands down."""
    vars(current_process())["_config"].setdefault(_KEY, _Flags())


def take_flags_from_parent() -> None:
    flags = vars(current_process())["_config"].get(_KEY)
    if flags and isinstance(flags, dict) and not CmdlineParser.get_instance():
        command = object.__new__(CmdlineParser)
        command.known_args = Namespace(**flags)
        command._attempt_load_module(command.known_args)
        CmdlineParser._instance = command  # type: ignore[assignment]
