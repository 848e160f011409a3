"""The Luigi tasks: `luigi --module tasks Evaluate`. Importing them changes none of Luigi's settings."""

from pipeline.command.stopping import stop_on_signals
from tasks.arguments import check_task, is_our_command

if is_our_command():  # before the imports, which take long enough for a Ctrl-C
    stop_on_signals()

from pipeline.command.catalogue import TASKS
from tasks.base import task_class

globals().update({task.name: task_class(task) for task in TASKS})
__all__ = [task.name for task in TASKS]

if is_our_command():  # Luigi has no later hook than our import for a mistyped task
    check_task()
