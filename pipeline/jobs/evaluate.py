"""Evaluate: train on one part of a collection and score on the rest."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pipeline import demo
from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split, fold_splits, single_split
from pipeline.collection.video import Video
from pipeline.errors import PipelineError
from pipeline.jobs.base import Job
from pipeline.stages.base import Stage
from pipeline.stages.fit import Fit
from pipeline.stages.sources import Counter
from pipeline.storage.files import write_json
from pipeline.storage.outputs import Outcome

if TYPE_CHECKING:
    from pipeline.evaluation import Assessment


class Evaluate(Job):
    files: ClassVar[tuple[str, ...]] = ("metrics.json", "predictions.csv", "bow.h5", "model.h5", "report.html")
    takes_ready_counts = True

    @property
    def is_demo(self) -> bool:
        return self.options.collection is None

    @property
    def collection_path(self) -> Path:
        return self.options.collection or self.workspace.cache.root / demo.FOLDER_NAME

    def stages(self, name: str) -> Sequence[Stage]:
        if name == "Scan" and self.is_demo and not (generator := demo.Demo(self.collection_path)).is_done():
            return [generator]
        return super().stages(name)

    def check(self, videos: Sequence[Video]) -> None:
        self._divide(videos)

    @cached_property
    def splits(self) -> list[Split]:
        """One, or one per fold."""
        return self._divide(self.source.videos)

    @cached_property
    def counters(self) -> list[Counter]:
        return [self.source.counter(split.train) for split in self.splits]

    @cached_property
    def fits(self) -> list[Fit]:
        return [
            Fit(self.workspace, counter, split.train) for counter, split in zip(self.counters, self.splits, strict=True)
        ]

    def write(self, folder: Path) -> Outcome:
        from pipeline.evaluation import assess, describe
        from pipeline.prediction import write_predictions
        from pipeline.storage.bow_file import write_bow

        with self.workspace.timing("Evaluate"):
            assessment = assess(self.splits, self.fits)
            write_predictions(folder / "predictions.csv", assessment.predictions)
            write_bow(
                folder / "bow.h5", self.splits[0].videos, assessment.counts, self.source.collection.attribute_names
            )
            (folder / "model.h5").write_bytes(self.fits[0].model.content)
        notes = {"skipped": self.source.skipped, "partial": self.source.partial()}
        metrics = assessment.metrics | {
            "synthetic": self.is_demo,
            **{kind: [{"path": n.video.name, "reason": n.reason} for n in notes[kind]] for kind in notes},
            "seconds": {stage: round(seconds, 2) for stage, seconds in self.workspace.seconds.items()},
            "settings": self.settings.model_dump(mode="json"),
        }
        write_json(folder / "metrics.json", metrics)
        self.write_report(folder / "report.html", metrics, assessment)
        return Outcome(([demo.NOTICE] if self.is_demo else []) + describe(metrics), self.warnings())

    def write_report(self, path: Path, metrics: dict[str, Any], assessment: "Assessment") -> None:
        from pipeline.report.evaluation_page import write_evaluation_page

        write_evaluation_page(
            path,
            title=self.collection_path.name,
            metrics=metrics,
            assessment=assessment,
            videos=self.splits[0].videos,
            fit=self.fits[0],
            thumbnails=self.source.thumbnails,
        )

    def _divide(self, videos: Sequence[Video]) -> list[Split]:
        source, evaluation, seed = self.collection_path, self.settings.evaluation, self.settings.seed
        self.check_trainable(videos)
        if evaluation.folds > 1:
            splits = fold_splits(source, videos, folds=evaluation.folds, seed=seed)
        else:
            splits = [single_split(source, videos, test_share=evaluation.test_share, seed=seed)]
        for split in splits:
            if not split.test or len(classes_of(split.train)) < 2:
                raise PipelineError(
                    f"{source} has too few labels to train and test on; give each class at least two videos "
                    "in different groups, or use Train"
                )
        return splits
