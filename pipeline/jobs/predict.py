"""Predict: label a collection with a model file alone."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.video import Video
from pipeline.errors import PipelineError, name_some
from pipeline.jobs.base import Job
from pipeline.prediction import NO_EVIDENCE, Predictions, probabilities_of, write_predictions, write_skipped
from pipeline.settings import Features
from pipeline.stages.quantise import Quantise
from pipeline.storage.model_file import ModelFile
from pipeline.storage.outputs import Outcome

_VIDEOS_AT_ONCE = 256


class Predict(Job):
    files = ("predictions.csv", "skipped.csv")

    @cached_property
    def model(self) -> ModelFile:
        if self.options.model is None:
            raise PipelineError("Predict needs --model: a model.h5 from Train, Evaluate or Retrain")
        return ModelFile(self.options.model)

    @property
    def features(self) -> Features:
        return self.model.features

    def check(self, videos: Sequence[Video]) -> None:
        """Any labels will do: they are only copied to the results."""

    @cached_property
    def counters(self) -> list[Quantise]:
        return [self.video_source.counter_of(self.model, self.options.window)]

    def inputs(self) -> list[object]:
        return [*super().inputs(), self.model.checksum]

    def predict(self) -> Predictions:
        counter, videos = self.counters[0], self.source.videos
        step = 1 if self.options.window else _VIDEOS_AT_ONCE
        batches = (counter.read(videos[start : start + step]) for start in range(0, len(videos), step))
        probabilities = np.vstack([probabilities_of(self.model, counts) for counts in batches])
        if not self.options.window:
            return Predictions(videos, self.model.classes, probabilities)
        rows = [(video, window) for video in videos for window in counter.windows(video)]
        return Predictions([video for video, _ in rows], self.model.classes, probabilities, [span for _, span in rows])

    def write(self, folder: Path) -> Outcome:
        predictions = self.predict()
        write_predictions(folder / "predictions.csv", predictions)
        write_skipped(folder / "skipped.csv", self.source.skipped)
        tally = Counter(name or NO_EVIDENCE for name in predictions.predicted).most_common()
        windows = f"{len(predictions.videos)} windows of " if self.options.window else ""
        lines = [
            f"Labelled {windows}{len(self.source.videos)} video(s): {name_some([f'{name} {n}' for name, n in tally])}"
        ]
        return Outcome(lines, self.warnings())
