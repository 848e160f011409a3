"""The `luigi` command, when it asks for one of these tasks: its settings, messages and exit statuses."""

import logging
import os
from configparser import ConfigParser
from multiprocessing import parent_process

from luigi.cmdline_parser import CmdlineParser
from luigi.configuration import get_config
from luigi.interface import core
from luigi.retcodes import retcode

from pipeline.command.stopping import stop_on_signals
from pipeline.command.telling import BUSY, FAILED, USER_ERRORS
from pipeline.presets import CONFIG_FOLDER

_KILLED = 128  # statuses from here up tell of a signal
_SCHEDULER_OPTIONS = ("scheduler_url", "scheduler_host", "scheduler_port")
_statuses: retcode | None = None  # those that the command will exit by, once it is taken over


def is_asked_for(family: str) -> bool:
    command = CmdlineParser.get_instance()
    return command is not None and command.known_args.root_task == family


def is_taken_over() -> bool:
    return _statuses is not None


def take_over(*, has_other_tasks: bool) -> None:
    """Fill in the shipped Luigi settings wherever the user's leave them out."""
    statuses = take_over_process()
    config, shipped = get_config(), ConfigParser()
    shipped.read(CONFIG_FOLDER / "luigi.cfg")
    flags = vars(CmdlineParser.get_instance().known_args)
    spellings = [prefix + option for option in _SCHEDULER_OPTIONS for prefix in ("", "default_")]
    if any(flags.get(f"core_{name}") or config.has_option("core", name) for name in spellings):
        shipped.remove_option("core", "local_scheduler")
    for section in shipped.sections():
        for option, value in shipped.items(section):
            if not config.has_option(section, option):
                config.set(section, option, value)
    for name, status in retcode().param_kwargs.items():
        setattr(statuses, name, status)
    if not has_other_tasks:
        core().workers = 1  # each stage uses every core


def take_over_process() -> retcode:
    """Handle signals, and keep errors that have been told out of Luigi's log."""
    global _statuses
    # Luigi caches instances by their parameters, so this is the one that the command has made and will exit by.
    _statuses = _statuses or retcode()
    stop_on_signals()
    logging.getLogger("luigi-interface").addFilter(_is_unexpected)
    return _statuses


def fail_with(status: int) -> None:
    """Luigi has one status for every failed task. Of a child process, it keeps only the exit code."""
    if _statuses and FAILED < status < _KILLED:
        if parent_process():
            os._exit(status)
        _statuses.task_failed = _statuses.already_running if status == BUSY else status


def _is_unexpected(record: logging.LogRecord) -> bool:
    return not (record.exc_info and isinstance(record.exc_info[1], USER_ERRORS))
