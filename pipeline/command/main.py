"""`video-rtm predict pile --model model.h5`"""

from contextlib import closing

from pipeline.command.stopping import stop_on_signals


def main() -> int:
    stop_on_signals()  # before the imports, which take long enough for a Ctrl-C

    from pipeline.command.parsing import parse
    from pipeline.command.telling import USER_ERRORS, tell, tell_error

    try:
        task, given = parse()

        from pipeline.workflows.running import open_workspace

        workspace = open_workspace(options := task.options(given))
        with closing(workspace.workers):
            return tell(task.perform(workspace, options))
    except USER_ERRORS as error:
        return tell_error(error)
