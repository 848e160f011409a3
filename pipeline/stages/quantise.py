"""Quantise: turn each video's descriptors into counts, whole or window by window."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from pipeline.collection.video import Video
from pipeline.counts import Counts
from pipeline.errors import DamagedCacheError, PipelineError, WorkerLostError
from pipeline.execution.workers import Call
from pipeline.modalities.base import Arrays
from pipeline.stages.base import Workspace
from pipeline.stages.codebook import Codebook, StoredCodebook
from pipeline.stages.extract import Extract
from pipeline.stages.video_work import quantise_video
from pipeline.storage.archive import read_arrays
from pipeline.storage.cache import VideoFiles
from pipeline.storage.files import digest_of, key_of


class Quantise:
    def __init__(
        self,
        workspace: Workspace,
        extract: Extract,
        codebooks: Mapping[str, Codebook | StoredCodebook],
        window: float | None = None,
    ) -> None:
        self.features = extract.features
        self.codebooks = codebooks
        self._workspace = workspace
        self._extract = extract
        self._window = window

    @property
    def key(self) -> str:
        return key_of([files.folder.name for files in self._files.values()], list(self._files))

    def is_done(self) -> bool:
        digests = {video.digest for video in self._extract.videos}
        return all(digests <= files.present() for files in self._files.values())

    def run(self) -> None:
        present = {name: files.present() for name, files in self._files.items()}
        calls = {}
        for video in {video.digest: video for video in self._extract.videos}.values():
            targets = [
                (
                    modality,
                    self.codebooks[name].file,
                    self._extract.descriptor_files[name].of(video.digest),
                    self._files[name].of(video.digest),
                )
                for name, modality in self.features.active.items()
                if video.digest not in present[name]
            ]
            if targets:
                starts = [start for start, _ in self.windows(video)] if self._window else [0.0]
                megabytes = sum(target[2].stat().st_size for target in targets if target[2].exists()) / 1e6
                calls[video] = Call((targets, starts), (self._workspace.cache.root,), cost=megabytes)
        for video, future in self._workspace.workers.map("Quantise", quantise_video, calls):
            try:
                future.result()
            except WorkerLostError as error:
                raise PipelineError(f"{video}: {error}; check the free memory and run again") from None

    def windows(self, video: Video) -> list[tuple[float, float]]:
        """Start and end in seconds. A remainder of under half a window joins the last one."""
        seconds = self._extract.summary(video).seconds
        window = self._window or seconds
        starts = [index * window for index in range(max(1, int(seconds / window + 0.5)))]
        return list(zip(starts, [*starts[1:], seconds], strict=True))

    def read(self, videos: Sequence[Video]) -> Counts:
        """A row for each video, or for each of its windows in turn."""
        from scipy import sparse

        widths = {name: modality.width for name, modality in self.features.active.items()}
        offsets = np.cumsum([0, *widths.values()], dtype=np.int32)
        lengths, words, values = [np.zeros(1, int)], [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for video in videos:
            parts = [read_arrays(files.of(video.digest))["entries"] for files in self._files.values()]
            windows = np.concatenate([part["window"] for part in parts])
            order = np.argsort(windows, kind="stable")
            lengths.append(np.bincount(windows, minlength=len(self.windows(video)) if self._window else 1))
            words.append(np.concatenate([part["word"] + at for part, at in zip(parts, offsets, strict=False)])[order])
            values.append(np.concatenate([part["count"] for part in parts])[order])
        ends = np.concatenate(lengths).cumsum()
        if ends[-1] < 2**31:
            ends = ends.astype(np.int32)  # or SciPy widens every index, and liblinear refuses those
        matrix = sparse.csr_array((np.concatenate(values), np.concatenate(words), ends), (len(ends) - 1, offsets[-1]))
        return Counts(matrix, widths)

    def encoders(self) -> dict[str, Arrays]:
        return {name: read_arrays(codebook.file) for name, codebook in self.codebooks.items()}

    @cached_property
    def _files(self) -> dict[str, VideoFiles]:
        """Keyed by the encoder's bytes, so that a model reuses the counts of the run that trained it."""
        try:
            digests = {name: digest_of(codebook.file) for name, codebook in self.codebooks.items()}
        except FileNotFoundError as error:
            raise DamagedCacheError(f"{error.filename} was removed during the run; run again") from error
        return {
            name: self._workspace.cache.per_video(
                "counts", key_of(self._extract.keys[name], modality.identity(), digests[name], self._window)
            )
            for name, modality in self.features.active.items()
        }
