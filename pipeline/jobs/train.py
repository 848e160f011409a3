"""Train: one model from every labelled video."""

from functools import cached_property
from pathlib import Path

from pipeline.collection.labels import classes_of, distinct
from pipeline.collection.video import Video
from pipeline.jobs.base import Job
from pipeline.stages.fit import Fit
from pipeline.stages.sources import Counter
from pipeline.storage.outputs import Outcome


class Train(Job):
    files = ("model.h5",)

    @cached_property
    def train(self) -> list[Video]:
        self.check(self.source.videos)
        return distinct(self.source.videos)

    @cached_property
    def counters(self) -> list[Counter]:
        return [self.source.counter(self.train)]

    @cached_property
    def fits(self) -> list[Fit]:
        return [Fit(self.workspace, self.counters[0], self.train)]

    def write(self, folder: Path) -> Outcome:
        (folder / "model.h5").write_bytes(self.fits[0].model.content)
        labelled = sum(bool(video.label) for video in self.train)
        classes, unlabelled = len(classes_of(self.train)), len(self.train) - labelled
        line = f"Trained on {labelled} labelled videos of {classes} classes, and {unlabelled} unlabelled"
        return Outcome([line], self.warnings())
