"""Predict: label a collection with a model file alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.video import Video
from pipeline.counts import Counts
from pipeline.errors import PipelineError, name_some
from pipeline.jobs.base import Job
from pipeline.prediction import NO_EVIDENCE, Predictions, probabilities_of, write_predictions, write_skipped
from pipeline.settings import Features
from pipeline.stages.quantise import Quantise
from pipeline.storage.model_file import ModelFile
from pipeline.storage.outputs import Outcome
from pipeline.suggestions import suggest, write_suggestions

_VIDEOS_AT_ONCE = 256


class Predict(Job):
    files = ("predictions.csv", "skipped.csv", "to_label.csv", "report.html")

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
        if not self.options.window:
            return self._predict_whole()
        probabilities = self._probabilities(counter.read([video]) for video in videos)
        rows = [(video, window) for video in videos for window in counter.windows(video)]
        return Predictions([video for video, _ in rows], self.model.classes, probabilities, [span for _, span in rows])

    def write(self, folder: Path) -> Outcome:
        predictions = self.predict()
        write_predictions(folder / "predictions.csv", predictions)
        write_skipped(folder / "skipped.csv", self.source.skipped)
        self.write_report(folder, predictions)
        tally = Counter(name or NO_EVIDENCE for name in predictions.predicted).most_common()
        windows = f"{len(predictions.videos)} windows of " if self.options.window else ""
        classes = f": {name_some([f'{name} {n}' for name, n in tally])}" if tally else ""
        lines = [f"Labelled {windows}{len(self.source.videos)} video(s){classes}"]
        return Outcome(lines, self.warnings())

    def write_report(self, folder: Path, predictions: Predictions) -> None:
        from pipeline.report.prediction_page import write_prediction_page

        whole = self._predict_whole() if self.options.window else predictions
        suggested = suggest(whole, self._topics_of)
        write_suggestions(folder / "to_label.csv", suggested)
        write_prediction_page(
            folder / "report.html",
            title=self.collection_path.name,
            whole=whole,
            windows=predictions,
            suggested=suggested,
            skipped=self.source.skipped,
            thumbnails=self.source.thumbnails,
        )

    def _predict_whole(self) -> Predictions:
        videos = self.source.videos
        return Predictions(videos, self.model.classes, self._probabilities(self._batches(videos)))

    def _probabilities(self, batches: Iterator[Counts]) -> np.ndarray:
        no_rows = np.empty((0, len(self.model.classes)))
        return np.vstack([no_rows, *(probabilities_of(self.model, counts) for counts in batches)])

    def _topics_of(self, videos: Sequence[Video]) -> np.ndarray:
        return np.vstack([self.model.classifier.transform(counts.matrix) for counts in self._batches(videos)])

    def _batches(self, videos: Sequence[Video]) -> Iterator[Counts]:
        """A row per video: with windows, the sum of theirs."""
        from scipy import sparse

        counter = self.counters[0]
        for start in range(0, len(videos), _VIDEOS_AT_ONCE):
            batch = videos[start : start + _VIDEOS_AT_ONCE]
            if self.options.window:
                sums = np.vstack([counter.read([video]).matrix.sum(axis=0) for video in batch])
                yield Counts(sparse.csr_array(sums), {name: kind.width for name, kind in self.features.active.items()})
            else:
                yield counter.read(batch)
