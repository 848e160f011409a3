"""The words and the help of `video-rtm`: a sub-command for each task."""

from pathlib import Path
from typing import Any

import click

from pipeline.command.catalogue import TASKS, Task
from pipeline.presets import PRESETS, purpose_of
from pipeline.workflows.options import Flag, UsageError

PROGRAM = "video-rtm"
_ANY_PATH = click.Path(readable=False)  # a shell completes it, and the workflows say what is wrong with it
_SETTINGS: dict[str, Any] = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 120,
    "token_normalize_func": str.lower,  # messages spell a task as Luigi does
}


class _Subcommand(click.Command):
    def __init__(self, task: Task) -> None:
        self.task = task
        parameters: list[click.Parameter] = [_option(flag, text) for flag, text in task.flags.items()]
        if task.reads_collection:
            text = next(text for flag, text in task.flags.items() if flag.name == "collection")
            metavar = "[COLLECTION]" if task.has_demo else "COLLECTION"
            parameters.append(click.Argument(["path"], required=False, type=_ANY_PATH, metavar=metavar, help=text))
        super().__init__(task.name.lower(), params=parameters, help=task.summary, callback=self._read)

    def _read(self, path: str | None = None, **given: tuple[Any, ...]) -> tuple[Task, dict[str, Any]]:
        if path is not None:
            if not path.strip():
                raise UsageError("COLLECTION is empty; give a folder of videos or a CSV manifest")
            given["collection"] += (path,)
        return self.task, {flag.name: flag.read(given[flag.name]) for flag in self.task.flags}

    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        if any(flag.name == "config" for flag in self.task.flags):
            with formatter.section("Presets for --config"):
                formatter.write_dl([(name, purpose_of(name)) for name in PRESETS])
        with formatter.section("Example"):
            formatter.write(f"  {PROGRAM} {self.name} {self.task.example}\n")


class _Program(click.Group):
    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """In the order in which users meet them, and with their summaries whole."""
        for title, is_stage in ("Commands", False), ("Stages, which the commands run as needed", True):
            with formatter.section(title):
                formatter.write_dl([(task.name.lower(), task.summary) for task in TASKS if task.is_stage == is_stage])


def _option(flag: Flag, text: str) -> click.Option:
    """It keeps every occurrence, for `Flag.read` to judge."""
    settings: dict[str, Any] = {"is_flag": True}
    if flag.kind is not bool:
        # Without a value it is empty. Click would otherwise take the next flag for one, as after an unset variable.
        settings = {"is_flag": False, "flag_value": "", "type": _ANY_PATH if flag.kind is Path else str}
    is_hidden = flag.name == "collection"  # it is the first argument, as Luigi and some messages spell it
    return click.Option([flag.spelling], help=text, metavar=flag.metavar, multiple=True, hidden=is_hidden, **settings)


@click.group(
    cls=_Program,
    commands=[_Subcommand(task) for task in TASKS],
    context_settings=_SETTINGS,
    epilog=f"Try `{PROGRAM} evaluate` for a demo. `{PROGRAM} COMMAND --help` gives a command's flags and an example.",
)
@click.version_option(package_name="video-rtm", message="%(prog)s %(version)s")
def _program() -> None:
    """Turn a folder of videos with a few labels into a classifier."""


def help_for(task: Task) -> str:
    return click.Context(_Subcommand(task), info_name=f"{PROGRAM} {task.name.lower()}", **_SETTINGS).get_help()


def parse() -> tuple[Task, dict[str, Any]]:
    """The task that the command line asks for, and its flags. It exits once it has given help."""
    try:
        asked = _program.main(prog_name=PROGRAM, standalone_mode=False, windows_expand_args=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        asked = error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else PROGRAM
        raise UsageError(f"{error.format_message()} See `{command} --help`.") from None
    if isinstance(asked, int):
        raise SystemExit(asked)
    return asked
