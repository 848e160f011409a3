"""One fold's model on every clip, in a single pass over their blocks."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.analysis.doubts import Doubt, rank_doubts
from pipeline.collection.clips import Clip, distinct
from pipeline.collection.long_ranges import rows_by_range
from pipeline.collection.splitting import Split
from pipeline.execution.progress import batches
from pipeline.formats.predictions import Predictions
from pipeline.stages.fit import Rows, read_fitted, read_held_out
from pipeline.storage.archive import read_arrays

BASELINES = {"hellinger_svm": "Hellinger SVM", "chi2_svm": "chi-squared SVM"}


class Fold(NamedTuple):
    """A split, with the blocks by codebooks that saw only its training side, and where its fits are cached."""

    split: Split
    rows: Rows
    model: Path
    baselines: Path


class FoldResults:
    """It holds the clips' topics, and none of their blocks."""

    def __init__(self, fold: Fold, with_baselines: bool) -> None:
        self.split, self.model, clips = fold.split, read_fitted(fold.model), fold.split.clips
        self.baselines = read_arrays(fold.baselines) if with_baselines else {}
        self.blocks = list(fold.rows.read([]).widths)
        self._row_of = {clip.key: row for row, clip in enumerate(clips)}
        self._topics = np.empty((len(clips), len(self.model.classifier.topic_modality_)), np.float32)
        self.present = np.empty((len(clips), len(self.blocks)), bool)
        tested, trained = _among(clips, self.split.test), _among(clips, [c for c in self.split.train if c.label])
        self._held_out = np.empty((len(clips), len(self.model.classes)), np.float32)
        parts, test_scores, train_total = [], [], np.zeros((len(self.blocks), len(self.model.classes)))
        for rows in batches(range(len(clips)), "Evaluate"):
            blocks = fold.rows.read(some := [clips[row] for row in rows])
            predictions, described = self.model.describe(some, blocks)
            self._topics[rows], self.present[rows] = described.topics, blocks.presence()
            self._held_out[rows] = predictions.probabilities
            parts.append(predictions.rows(np.flatnonzero(tested[rows])))
            test_scores.append(described.modality_scores[tested[rows]].astype(np.float32))
            train_total += described.modality_scores[trained[rows]].sum(axis=0)
        self._held_out[self._rows([clip for clip in self.split.train if clip.label])] = read_held_out(fold.model)
        self.predictions, self._test_present = Predictions.joined(parts, self.model.classes), self.present[tested]
        # The blocks' parts of the scores carry offsets that cancel only in their sum, so each is taken from its mean.
        offsets = train_total / np.maximum(self.present[trained].sum(axis=0), 1)[:, None]
        self._alone = np.vstack([(scores - offsets).argmax(axis=2) for scores in test_scores])

    def topics(self, clips: Sequence[Clip]) -> np.ndarray:
        return self._topics[self._rows(clips)]

    def doubts(self) -> list[Doubt]:
        """Of every clip with a class. Neither a test clip nor a held-out training clip is judged by its own label.

        A long range is one label, so only its most doubtful part is given.
        """
        labelled, classifier = [clip for clip in distinct(self.split.clips) if clip.classes], self.model.classifier
        threshold = classifier.threshold_ if classifier.has_tags_ else None
        doubts = rank_doubts(labelled, self.model.classes, self._held_out[self._rows(labelled)], threshold)
        return [doubts[rows[0]] for rows in rows_by_range([doubt.clip for doubt in doubts])]

    def _rows(self, clips: Sequence[Clip]) -> list[int]:
        return [self._row_of[clip.key] for clip in clips]

    def hits(self) -> Iterator[tuple[Any, list[bool]]]:
        """For each method, and each on one block: whether its likeliest class is right, for the clips that have one."""
        test, classes, every = self.split.test, self.model.classes, range(len(self.split.test))

        def among(answers: Sequence[str], rows: Any, block: int | None = None) -> list[bool]:
            return [
                name in test[row].classes
                for name, row in zip(answers, rows, strict=True)
                if test[row].classes and (block is None or self._test_present[row, block])
            ]

        yield "rtm", among(self.predictions.likeliest, every)
        for block, name in enumerate(self.blocks):
            yield ("rtm", name), among([classes[number] for number in self._alone[:, block]], every, block)
        if svms := self.baselines:
            yield from ((name, among(svms[name].tolist(), svms["asked"])) for name in BASELINES)
            for block, name in enumerate(self.blocks):
                yield ("svm", name), among(svms["alone"][block].tolist(), svms["asked"], block)


def _among(clips: Sequence[Clip], chosen: Sequence[Clip]) -> np.ndarray:
    """By identity, since a copy of a chosen clip may equal it."""
    return np.isin(list(map(id, clips)), list(map(id, chosen)))
