"""Where counts come from: videos that go through the stages, or a file of ready counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.collection.video import Collection, Note, Video
from pipeline.counts import Counts
from pipeline.errors import PipelineError
from pipeline.modalities.base import Arrays
from pipeline.settings import Features
from pipeline.stages.base import Stage, Workspace
from pipeline.stages.codebook import Codebook, stored_codebooks
from pipeline.stages.extract import Extract
from pipeline.stages.quantise import Quantise
from pipeline.stages.scan import Scan

if TYPE_CHECKING:
    from pipeline.storage.model_file import ModelFile


class VideoSource:
    def __init__(self, workspace: Workspace, collection: Collection, features: Features) -> None:
        self.collection = collection
        self.scan = Scan(workspace, collection)
        self.extract = Extract(workspace, self.scan, features)
        self._workspace = workspace

    @property
    def videos(self) -> list[Video]:
        return self.extract.videos

    @property
    def skipped(self) -> list[Note]:
        return self.extract.skipped

    def partial(self) -> list[Note]:
        """The videos of which only a part could be decoded."""
        return [Note(video, damage) for video in self.videos if (damage := self.extract.summary(video).damage)]

    def thumbnails(self, video: Video) -> list[bytes]:
        return self.extract.thumbnails(video)

    def stages(self, name: str) -> list[Stage]:
        return [self.scan if name == "Scan" else self.extract]

    def counter(self, train: Sequence[Video]) -> Quantise:
        """Counts by codebooks that are fitted on `train` alone."""
        names = self.extract.features.modalities
        return Quantise(
            self._workspace, self.extract, {n: Codebook(self._workspace, self.extract, n, train) for n in names}
        )

    def counter_of(self, model: "ModelFile", window: float | None = None) -> Quantise:
        """Counts by a model's own codebooks."""
        return Quantise(self._workspace, self.extract, stored_codebooks(self._workspace, model), window)


class ReadyCounts:
    """Both a source and its own counter, with nothing left to do."""

    features = None

    def __init__(self, collection: Collection, counts: Counts, key: str) -> None:
        if not (counts.matrix.data >= 0).all() or not (counts.matrix.data < float("inf")).all():
            raise PipelineError(f"{collection.source} holds negative, infinite or NaN counts; mend those values")
        self.collection = collection
        self.key = key
        self.videos = [replace(video, digest=f"{row:09}") for row, video in enumerate(collection.videos)]
        self.skipped: list[Note] = []
        self.codebooks: dict[str, Codebook] = {}
        self._counts = counts

    def partial(self) -> list[Note]:
        return []

    def thumbnails(self, video: Video) -> list[bytes]:
        return []

    def stages(self, name: str) -> list[Stage]:
        return []

    def counter(self, train: Sequence[Video]) -> "ReadyCounts":
        return self

    def read(self, videos: Sequence[Video]) -> Counts:
        return self._counts.rows([int(video.digest) for video in videos])

    def encoders(self) -> dict[str, Arrays]:
        return {}


Source = VideoSource | ReadyCounts
Counter = Quantise | ReadyCounts
