"""The tasks that give results."""

from contextlib import suppress
from pathlib import Path

import luigi

from pipeline.storage.outputs import Outcome
from tasks.base import JobTask
from tasks.boundary import USER_ERRORS, tell
from tasks.parameters import Flag
from tasks.stages import Fit, Quantise


class ResultTask(JobTask):
    _outcome: Outcome | None = None

    def complete(self) -> bool:
        self._outcome = None
        with suppress(*USER_ERRORS):  # `run` meets it again, and tells the user
            self._outcome = self.job.outcome()
        return self._outcome is not None

    def run(self) -> None:
        with self.working():
            self._tell(self.job.finish())

    def _tell(self, outcome: Outcome) -> None:
        paths = [str(self.job.output.path / name) for name in self.job.files]
        tell(Outcome([*outcome.lines, *paths], outcome.warnings, outcome.exit_status))


@ResultTask.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _repeat_the_result(task: ResultTask) -> None:
    if task._outcome:
        task._tell(task._outcome)
    task.release()


class Evaluate(ResultTask):
    """Train on one part of a collection and score on the rest. With no collection, run the demo."""

    follows = Fit


class Features(ResultTask):
    """Write a collection's counts to bow.h5."""

    follows = Quantise
    model = Flag(Path, "Count by this model's codebooks")


class Train(ResultTask):
    """Fit a model on every labelled video."""

    follows = Fit


class Predict(ResultTask):
    """Label a folder, a manifest or one video."""

    follows = Quantise
    model = Flag(Path, "A model.h5")
    window = Flag(float, "Give a label for each span of this many seconds")


class Compare(ResultTask):
    """Run the paper's experiments on a collection."""

    follows = Quantise
