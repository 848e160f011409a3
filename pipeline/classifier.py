"""A trained model for use from Python, without Luigi."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.collection.video import Collection, Video
from pipeline.errors import PipelineError, name_some
from pipeline.jobs.base import Options
from pipeline.jobs.predict import Predict
from pipeline.prediction import Predictions
from pipeline.storage.model_file import ModelFile

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class VideoClassifier:
    """Labels videos as the `Predict` task does, with the same cache. An unreadable video raises `PipelineError`."""

    model: ModelFile
    workdir: Path | None = None
    jobs: int | None = None

    @classmethod
    def load(cls, path: PathLike, *, workdir: PathLike | None = None, jobs: int | None = None) -> "VideoClassifier":
        return cls(ModelFile(Path(path)), None if workdir is None else Path(workdir), jobs)

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    def predict(self, videos: Iterable[PathLike]) -> list[str | None]:
        """Each video's class, or None where it has no usable evidence."""
        return [name or None for name in self._predict(videos).predicted]

    def predict_proba(self, videos: Iterable[PathLike]) -> np.ndarray:
        """(videos, classes), with a row of NaN where a video has no usable evidence."""
        return self._predict(videos).probabilities

    def predict_windows(self, video: PathLike, seconds: float) -> list[tuple[float, float, str | None]]:
        """The start, end and class of each window of one video."""
        predictions = self._predict([video], seconds)
        spans = predictions.windows or []
        return [(start, end, name or None) for (start, end), name in zip(spans, predictions.predicted, strict=True)]

    def _predict(self, videos: Iterable[PathLike], window: float | None = None) -> Predictions:
        if isinstance(videos, str | os.PathLike):
            raise TypeError(f"give a list of videos, such as [{videos!r}]")
        entries = [Video(os.fspath(path), Path(path).absolute()) for path in videos]
        if not entries:
            return Predictions([], self.classes, np.zeros((0, len(self.classes))))
        options = Options(entries[0].path, self.workdir, jobs=self.jobs, model=self.model.path, window=window)
        with closing(_PredictListed(options, self.model, entries)) as job:
            return job.mending(job.predict_all)


class _PredictListed(Predict):
    def __init__(self, options: Options, model: ModelFile, videos: list[Video]) -> None:
        super().__init__(options)
        self._model = model
        self._videos = videos

    @property
    def model(self) -> ModelFile:
        return self._model

    def read_collection(self) -> Collection:
        return Collection(self.collection_path, self._videos)

    def predict_all(self) -> Predictions:
        self.run_stages()
        if skipped := self.source.skipped:
            raise PipelineError(f"cannot read {name_some(skipped)}")
        return self.predict()
