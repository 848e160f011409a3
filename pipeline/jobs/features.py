"""Features: counts alone, for use with other tools or a later `Evaluate`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import settings
from pipeline.collection.labels import check_labels, check_not_empty
from pipeline.collection.splitting import Split, single_split
from pipeline.collection.video import Video
from pipeline.errors import PipelineError
from pipeline.jobs.base import Job
from pipeline.stages.quantise import Quantise
from pipeline.storage.outputs import Outcome

if TYPE_CHECKING:
    from pipeline.storage.model_file import ModelFile


class Features(Job):
    files = ("bow.h5",)
    uses_classifier = False

    @cached_property
    def model(self) -> "ModelFile | None":
        from pipeline.storage.model_file import ModelFile

        return ModelFile(self.options.model) if self.options.model else None

    @property
    def features(self) -> settings.Features:
        return self.model.features if self.model else self.settings

    def check(self, videos: Sequence[Video]) -> None:
        check_not_empty(self.collection_path, videos)
        self._divide(videos)

    @cached_property
    def split(self) -> Split:
        return self._divide(self.source.videos)

    @cached_property
    def counters(self) -> list[Quantise]:
        source = self.video_source
        return [source.counter_of(self.model) if self.model else source.counter(self.split.train)]

    def write(self, folder: Path) -> Outcome:
        from pipeline.storage.bow_file import write_bow

        counts = self.counters[0].read(self.split.videos)
        write_bow(folder / "bow.h5", self.split.videos, counts, self.source.collection.attribute_names)
        widths = ", ".join(f"{name} {width}" for name, width in counts.widths.items())
        return Outcome([f"Counted the words of {len(self.split.videos)} videos: {widths}"], self.warnings())

    def _divide(self, videos: Sequence[Video]) -> Split:
        """`Evaluate`'s split, so that the codebooks never see a video which it would test on."""
        if self.model:
            return Split(list(videos))
        check_labels(self.collection_path, videos)
        share = self.settings.evaluation.test_share
        split = single_split(self.collection_path, videos, test_share=share, seed=self.settings.seed)
        if not split.train:
            raise PipelineError(f"{self.collection_path} has only test videos to fit codebooks on; give a --model")
        return split
