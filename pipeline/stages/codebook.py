"""Codebook: fit one modality's encoder on a sample of the training videos' descriptors."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.collection.video import Video
from pipeline.modalities.base import Arrays
from pipeline.progress import progress_bar
from pipeline.stages.base import Workspace
from pipeline.stages.extract import Extract
from pipeline.storage.archive import write_arrays
from pipeline.storage.descriptors import count_descriptors, read_descriptors
from pipeline.storage.files import key_of

if TYPE_CHECKING:
    from pipeline.storage.model_file import ModelFile

_MEDIANS_PER_VIDEO_AT_MOST = 4


class Codebook:
    def __init__(self, workspace: Workspace, extract: Extract, name: str, train: Sequence[Video]) -> None:
        self._workspace = workspace
        self._name = name
        self._modality = extract.features.active[name]
        self._digests = sorted({video.digest for video in train})
        self._descriptor_files = extract.descriptor_files[name]
        key = key_of(extract.keys[name], self._modality.identity(), workspace.settings.seed, self._digests)
        self.file = workspace.cache.file("codebooks", key)

    def is_done(self) -> bool:
        return self.file.exists()

    def run(self) -> None:
        from threadpoolctl import threadpool_limits

        seed = self._workspace.settings.seed
        with progress_bar(f"Codebook {self._name}", 2) as bar:
            files = [self._descriptor_files.of(digest) for digest in self._digests]
            sample = sample_descriptors(files, self._modality.sample, np.random.default_rng(seed))
            bar.update()
            with threadpool_limits(1), ThreadPoolExecutor(self._workspace.workers.jobs) as threads:
                write_arrays(self.file, self._modality.fit(sample, seed=seed, threads=threads))
            bar.update()


class StoredCodebook:
    """A model's own encoder, put in the cache where workers can load it."""

    def __init__(self, workspace: Workspace, arrays: Arrays, key: str) -> None:
        self._arrays = arrays
        self.file = workspace.cache.file("codebooks", key)

    def is_done(self) -> bool:
        return self.file.exists()

    def run(self) -> None:
        write_arrays(self.file, self._arrays)


def stored_codebooks(workspace: Workspace, model: "ModelFile") -> dict[str, StoredCodebook]:
    return {
        name: StoredCodebook(workspace, arrays, key_of(model.checksum, name)) for name, arrays in model.encoders.items()
    }


def sample_descriptors(files: Sequence[Path], size: int, rng: np.random.Generator) -> np.ndarray:
    counts = np.array([count_descriptors(file) for file in files], int)
    picked = []
    for file, count, quota in zip(files, counts, fair_quotas(counts, size, rng), strict=True):
        rows = np.sort(rng.choice(count, quota, replace=False))
        for _, block in read_descriptors(file) if quota else ():
            picked.append(block[rows[(rows >= 0) & (rows < len(block))]])
            rows -= len(block)
    return np.concatenate(picked) if picked else np.zeros((0, 0))


def fair_quotas(counts: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Equal shares of `size`. Long videos make up for short ones, but only to a few times the usual length."""
    if not counts.any():
        return counts
    room = np.minimum(counts, int(_MEDIANS_PER_VIDEO_AT_MOST * np.median(counts[counts > 0])))
    shuffled = rng.permutation(len(counts))
    quotas = np.zeros_like(counts)
    for served, video in enumerate(shuffled[np.argsort(room[shuffled], kind="stable")]):
        quotas[video] = min(room[video], size // (len(counts) - served))
        size -= quotas[video]
    return quotas
