"""Quantise: turn the descriptors of each clip into its blocks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import ALL_TIME, Span
from pipeline.encoders.base import Arrays, Encode, Encoder
from pipeline.encoders.blocks import Blocks
from pipeline.errors import DamagedCacheError
from pipeline.execution.sandbox import Call
from pipeline.settings import Features
from pipeline.stages.codebook import Codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import digests_in, entry_in
from pipeline.storage.descriptors import reading_descriptors
from pipeline.storage.files import digest_of, key_of

_VIDEOS_KEPT = 500
_ENTRY = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f4")])


@dataclass(frozen=True)
class Quantised:
    """The cached blocks of some clips."""

    key: str  # of all that determines a clip's blocks, apart from the clip
    descriptors: Descriptors
    codebooks: Codebooks
    rows: dict[Video, dict[Span | None, int]]  # each clip's row in its video's files
    files: dict[Video, list[Path]]  # one for each block

    @property
    def features(self) -> Features:
        return self.descriptors.features

    @property
    def trust(self) -> tuple[float, ...]:
        return self.features.trust

    def usual_seconds(self, clips: Sequence[Clip]) -> float:
        return median(end - start for start, end in map(self.descriptors.span, clips))

    def read(self, clips: Sequence[Clip]) -> Blocks:
        from scipy import sparse

        encoders = {name: block.encoder for name, block in self.features.blocks.items()}
        offsets = np.cumsum([0, *(encoder.width for encoder in encoders.values())], dtype=np.int32)
        dense = frozenset(name for name, encoder in encoders.items() if encoder.kind == "dense")
        lengths, columns, values = [0], [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for video, own in groupby(clips, lambda clip: clip.video):
            parts = self._stored(video)
            for clip in own:
                chosen = [_entries_of(self.rows[video][clip.span], part) for part in parts]
                columns += [part["column"] + offset for part, offset in zip(chosen, offsets, strict=False)]
                values += [part["value"].copy() for part in chosen]
                lengths.append(sum(map(len, chosen)))
        ends = np.cumsum(lengths)
        if ends[-1] < 2**31:
            ends = ends.astype(np.int32)  # or SciPy widens every index, and liblinear refuses those
        matrix = sparse.csr_array((np.concatenate(values), np.concatenate(columns), ends), (len(clips), offsets[-1]))
        return Blocks(matrix, {name: encoder.width for name, encoder in encoders.items()}, dense)

    @cached_property
    def _stored(self) -> Callable[[Video], list[np.ndarray]]:
        """The fit, the baselines and the scoring each read the same videos."""
        files = self.files
        return lru_cache(_VIDEOS_KEPT)(lambda video: [read_arrays(file)["entries"] for file in files[video]])

    def encoders(self) -> dict[str, Arrays]:
        return {name: read_arrays(file) for name, file in self.codebooks.items()}


def quantise(workspace: Workspace, descriptors: Descriptors, codebooks: Codebooks, clips: Sequence[Clip]) -> Quantised:
    blocks = descriptors.features.blocks
    try:  # By the codebook's bytes, so that a model reuses the blocks of the run that trained it.
        keys = [
            key_of(descriptors.folders[modality].name, encoder.identity(), digest_of(codebooks[name]))
            for name, (modality, encoder) in blocks.items()
        ]
    except FileNotFoundError as error:
        raise DamagedCacheError(f"{error.filename} was removed during the run; run again") from error
    wanted = defaultdict(set)
    for clip in clips:
        wanted[clip.video].add(clip.span)
    rows = {
        video: {span: row for row, span in enumerate(sorted(spans, key=lambda span: span or ALL_TIME))}
        for video, spans in wanted.items()
    }
    folders, calls = [workspace.cache.folder("counts", key) for key in keys], {}
    done, files = list(map(digests_in, folders)), {}
    for video, spans in rows.items():
        if list(spans) == [None]:
            files[video], there = (
                [entry_in(folder, video.digest) for folder in folders],
                [video.digest in own for own in done],
            )
        else:
            files[video] = [workspace.cache.file("counts", key_of(key, video.digest, list(spans))) for key in keys]
            there = [file.exists() for file in files[video]]
        targets = [
            (encoder, codebooks[name], descriptors.file(modality, video), file)
            for (name, (modality, encoder)), file, is_there in zip(blocks.items(), files[video], there, strict=True)
            if not is_there
        ]
        # One long video would otherwise leave all cores but one idle.
        for part in [[target] for target in targets] if len(rows[video]) > 1 else [targets] * bool(targets):
            megabytes = sum(source.stat().st_size for _, _, source, _ in part if source.exists()) / 1e6
            calls[_Work(video, part[0][-1])] = Call((part, [span or ALL_TIME for span in rows[video]]), cost=megabytes)
    if calls:
        with workspace.working(Stage.Quantise):
            workspace.workers.run_all("Quantise", quantise_video, calls)
    return Quantised(key_of(keys, descriptors.features.tables()), descriptors, codebooks, rows, files)


class _Work(NamedTuple):
    video: Video
    file: Path

    def __str__(self) -> str:
        return str(self.video)


def quantise_video(targets: Sequence[tuple[Encoder, Path, Path, Path]], spans: Sequence[Span]) -> None:
    """For each (encoder, its codebook, the descriptors, the file to write), store the non-zero values of each span."""
    for encoder, codebook, source, target in targets:
        encode, entries = _load(encoder, codebook), []
        with reading_descriptors(source) as between:
            if encoder.kind == "counts":
                blocks = _count_once(encode, between, spans, encoder.width)
            else:
                blocks = (encode(between(*span)) for span in spans)
            for row, block in enumerate(blocks):
                columns = np.flatnonzero(values := block.astype(np.float32))
                entries.append(np.rec.fromarrays([np.full(len(columns), row), columns, values[columns]], dtype=_ENTRY))
        write_arrays(target, {"entries": np.concatenate(entries)})


def _count_once(encode: Encode, between: Callable[..., Any], spans: Sequence[Span], width: int) -> Iterator[np.ndarray]:
    """Counts add up, so spans that overlap share the work on the pieces between their edges."""
    edges = np.unique(spans).tolist()

    @cache
    def piece(start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        words = np.flatnonzero(counts := encode(between(start, end)))
        return words, counts[words]

    for span in spans:
        own = edges[bisect_left(edges, span.start) : bisect_left(edges, span.end) + 1]
        total = np.zeros(width)
        for words, counts in (piece(*pair) for pair in pairwise(own)):
            total[words] += counts
        yield total


def _entries_of(row: int, entries: np.ndarray) -> np.ndarray:
    return entries[bisect_left(entries["row"], row) : bisect_left(entries["row"], row + 1)]


@lru_cache(maxsize=40)  # blocks are used in turn, so with more than this every video loads them all again
def _load(encoder: Encoder, codebook: Path) -> Encode:
    fitted = read_arrays(codebook)
    return encoder.load(fitted) if fitted else lambda _: np.zeros(encoder.width)
