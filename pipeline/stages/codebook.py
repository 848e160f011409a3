"""Codebook: fit each block's encoder on a sample of the training videos' descriptors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Protocol

import numpy as np

from pipeline.collection.clips import Clip, ClipSet
from pipeline.collection.entries import ALL_TIME, Span
from pipeline.collection.near_copies import recordings_by_digest
from pipeline.encoders.base import Arrays, Encoder
from pipeline.encoders.vocabulary import Vocabulary
from pipeline.execution.process import one_thread
from pipeline.execution.progress import progress_bar
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import write_arrays
from pipeline.storage.descriptors import count_descriptors, reading_descriptors
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases

type Codebooks = dict[str, Path]  # by block, the file of what its encoder has learned; it is empty if there was nothing
_MEDIANS_PER_VIDEO_AT_MOST = 4
_VIDEOS_AT_MOST = 10_000  # each is a file to open; the first by digest are a fair sample


class HasCodebooks(Protocol):
    @property
    def checksum(self) -> str: ...

    @property
    def encoders(self) -> dict[str, Arrays]: ...


def fit_codebooks(
    workspace: Workspace, descriptors: Descriptors, train: Sequence[Clip], *, standalone: bool = False
) -> Codebooks:
    """With `standalone`, an encoder that can do without training learns nothing from these clips."""
    videos = sorted({clip.video for clip in train}, key=lambda video: video.digest)[:_VIDEOS_AT_MOST]
    seed, digests, blocks = workspace.settings.seed, [video.digest for video in videos], descriptors.features.blocks
    # A video that also has test clips gives only its training spans.
    spans_of: dict[str, list[Span]] = {digest: [] for digest in digests}
    parts = sorted({(c.video.digest, *c.span) for c in train if c.stretch and c.span and c.video.digest in spans_of})
    for digest, start, end in parts:
        spans_of[digest].append(Span(start, end))
    spans = [training_spans or [ALL_TIME] for training_spans in spans_of.values()]
    has_words = any(isinstance(encoder, Vocabulary) for _, encoder in blocks.values())
    recordings = _by_recording(descriptors.clip_set, digests) if has_words else []

    def file_of(modality: str, encoder: Encoder) -> Path:
        given = digests + parts + (recordings if isinstance(encoder, Vocabulary) else [])
        key = key_of(descriptors.folders[modality].name, encoder.identity(), releases(*FITTING), seed, given)
        return workspace.cache.file("codebooks", key)

    codebooks = {name: file_of(*recipe) for name, recipe in blocks.items()}
    fixed = {name: arrays for name, (_, encoder) in blocks.items() if standalone and (arrays := encoder.standalone())}
    codebooks |= {name: workspace.cache.file("codebooks", key_of(blocks[name].encoder.identity())) for name in fixed}

    def fit_one(name: str) -> None:
        if name in fixed:
            write_arrays(codebooks[name], fixed[name])
            return
        modality, encoder = blocks[name]
        files = [descriptors.file(modality, video) for video in videos]
        if isinstance(encoder, Vocabulary):
            write_arrays(codebooks[name], encoder.fit_recordings(_read(files, spans, some) for some in recordings))
            return
        sample = sample_descriptors(files, encoder.sample, np.random.default_rng(seed), spans)
        write_arrays(codebooks[name], encoder.fit(sample, seed=seed, threads=threads) if len(sample) else {})

    if pending := [name for name, file in codebooks.items() if not file.exists()]:
        jobs = workspace.workers.jobs
        # Parts of a fit use one core, so several blocks are fitted at once. A pool's threads do not hold up Ctrl-C.
        with (
            workspace.working(Stage.Codebook),
            progress_bar("Codebook", len(pending)) as bar,
            one_thread(),
            ThreadPoolExecutor(jobs) as threads,
            ThreadPool(jobs) as pool,
        ):
            for _ in pool.imap_unordered(fit_one, pending):
                bar.update()
    return codebooks


def _by_recording(clip_set: ClipSet, digests: Sequence[str]) -> list[list[int]]:
    """The indices of each recording's videos."""
    names, recordings = recordings_by_digest(clip_set), defaultdict[str, list[int]](list)
    for index, digest in enumerate(digests):
        recordings[names[digest]].append(index)
    return list(recordings.values())


def _read(files: Sequence[Path], spans: Sequence[Sequence[Span]], indices: Sequence[int]) -> Iterator[np.ndarray]:
    for index in indices:
        with reading_descriptors(files[index]) as between:
            yield from (batch for span in spans[index] for batch in between(*span))


def codebooks_of(workspace: Workspace, model: HasCodebooks) -> Codebooks:
    """A model's own, put in the cache where workers can load them."""
    codebooks = {name: workspace.cache.file("codebooks", key_of(model.checksum, name)) for name in model.encoders}
    for name, file in codebooks.items():
        if not file.exists():
            with workspace.working(Stage.Codebook):
                write_arrays(file, model.encoders[name])
    return codebooks


def sample_descriptors(
    files: Sequence[Path], size: int, rng: np.random.Generator, spans: Sequence[Sequence[Span]] = ()
) -> np.ndarray:
    """`spans` are those of each file that may be drawn from."""
    spans = spans or [[ALL_TIME]] * len(files)
    counts = np.array([count_descriptors(file, file_spans) for file, file_spans in zip(files, spans, strict=True)], int)
    picked = []
    for file, file_spans, count, quota in zip(files, spans, counts, fair_quotas(counts, size, rng), strict=True):
        rows = np.sort(rng.choice(count, quota, replace=False))
        with reading_descriptors(file) as between:
            for batch in (batch for span in file_spans if quota for batch in between(*span)):
                picked.append(batch[rows[(rows >= 0) & (rows < len(batch))]])
                rows -= len(batch)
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
