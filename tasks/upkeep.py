"""Tasks that look after a registry and the cache."""

from contextlib import closing
from pathlib import Path

import luigi

from pipeline.errors import PipelineError
from pipeline.storage.outputs import Outcome
from tasks.base import BaseTask
from tasks.boundary import tell, user_boundary
from tasks.parameters import Flag


class Command(BaseTask):
    """Runs each time that it is asked for."""

    _succeeded = False

    def complete(self) -> bool:
        return self._succeeded

    def run(self) -> None:
        with user_boundary():
            tell(self.carry_out())
        self._succeeded = True

    def carry_out(self) -> Outcome:
        raise NotImplementedError


class Retrain(Command):
    """Train a candidate if anything has changed, and promote it if it is good enough.

    It runs its stages itself, since it must hold the registry's lock from the first to the last.
    """

    registry = Flag(Path, "The folder that keeps every version and current.h5")

    def carry_out(self) -> Outcome:
        from pipeline.jobs import retrain

        with closing(retrain.Retrain(self.options())) as job:
            return job.finish()


class Clean(Command):
    """Show the cache's size, and remove what no collection still in use needs."""

    dry_run = luigi.BoolParameter(default=False, description="Only say what would be removed")

    def carry_out(self) -> Outcome:
        from pipeline.storage.cleaning import clean

        if self.collection:
            raise PipelineError("Clean looks at every collection that uses the cache; leave --collection out")
        return clean(self.workdir, dry_run=self.dry_run)


class Rollback(Command):
    """Make an earlier version, or any that you name, the registry's current model."""

    registry = Flag(Path, "The folder that Retrain keeps")
    version = Flag(int, "Default: the version that was current before this one")

    def carry_out(self) -> Outcome:
        from pipeline.storage.registry import Registry

        return Registry(self.registry).roll_back(self.version)
