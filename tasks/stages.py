"""The stages under every job. Run by name, they do their part of `Evaluate`."""

from contextlib import suppress

import luigi
from luigi.parameter import ParameterVisibility

from tasks.base import JobTask
from tasks.boundary import USER_ERRORS


class StageTask(JobTask):
    # Keeps the stages of different jobs apart under a central scheduler.
    needed_by = luigi.Parameter(default="", visibility=ParameterVisibility.HIDDEN)

    @property
    def job_name(self) -> str:
        # Features has Evaluate's stages up to Fit, and needs no labels for them.
        return "Features" if self.collection and not isinstance(self, Fit) else "Evaluate"

    def complete(self) -> bool:
        with suppress(*USER_ERRORS):  # `run` meets it again, and tells the user
            return self.job.is_done(self.task_family)
        return False

    def run(self) -> None:
        with self.working():
            self.job.run(self.task_family)


class Scan(StageTask):
    """List and hash the videos."""


class Extract(StageTask):
    """Decode each video once, and cache its descriptors."""

    follows = Scan


class Codebook(StageTask):
    """Fit each modality's codebook on the training videos."""

    follows = Extract


class Quantise(StageTask):
    """Turn descriptors into counts."""

    follows = Codebook


class Fit(StageTask):
    """Train the Relevance Topic Model."""

    follows = Quantise
