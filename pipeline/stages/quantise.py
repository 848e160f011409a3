"""Quantise: turn the descriptors of each clip into its blocks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, Span, Video
from pipeline.encoders.base import Arrays, Encode, Encoder
from pipeline.encoders.blocks import Blocks
from pipeline.errors import DamagedCacheError
from pipeline.execution.sandbox import Call
from pipeline.settings import Features
from pipeline.stages.codebook import Codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import entry_in, missing
from pipeline.storage.descriptors import reading_descriptors
from pipeline.storage.files import digest_of, key_of

_VIDEOS_KEPT = 500
_ENTRY = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f4")])
_WHOLE = -1  # the row of a dense block of the whole video, beside those of its spans


@dataclass(frozen=True)
class Quantised:
    """The cached blocks of some clips."""

    key: str  # of all that determines a clip's blocks, apart from the clip
    features: Features
    codebooks: Codebooks
    rows: dict[Video, dict[Span | None, int]]  # each clip's row in its video's files
    files: dict[Video, list[Path]]  # one for each block

    def read(self, clips: Sequence[Clip]) -> Blocks:
        """A whole video that was quantised in windows gets the sum of their counts, and dense blocks of its own."""
        from scipy import sparse

        encoders = {name: block.encoder for name, block in self.features.blocks.items()}
        offsets = np.cumsum([0, *(encoder.width for encoder in encoders.values())], dtype=np.int32)
        dense = frozenset(name for name, encoder in encoders.items() if encoder.kind == "dense")
        lengths, columns, values = [0], [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for video, own in groupby(clips, lambda clip: clip.video):
            parts = self._stored(video)
            for clip in own:
                row = self.rows[video].get(clip.span, _WHOLE)
                chosen = [
                    part if row == _WHOLE and name not in dense else _entries_of(row, part)
                    for name, part in zip(encoders, parts, strict=True)
                ]
                columns += [part["column"] + offset for part, offset in zip(chosen, offsets, strict=False)]
                values += [part["value"].copy() for part in chosen]
                lengths.append(sum(map(len, chosen)))
        ends = np.cumsum(lengths)
        if ends[-1] < 2**31:
            ends = ends.astype(np.int32)  # or SciPy widens every index, and liblinear refuses those
        matrix = sparse.csr_array((np.concatenate(values), np.concatenate(columns), ends), (len(clips), offsets[-1]))
        matrix.sum_duplicates()
        return Blocks(matrix, {name: encoder.width for name, encoder in encoders.items()}, dense)

    @cached_property
    def _stored(self) -> Callable[[Video], list[np.ndarray]]:
        """The fit, the baselines and the scoring each read the same videos."""
        files = self.files
        return lru_cache(_VIDEOS_KEPT)(lambda video: [read_arrays(file)["entries"] for file in files[video]])

    def encoders(self) -> dict[str, Arrays]:
        return {name: read_arrays(file) for name, file in self.codebooks.items()}


def quantise(workspace: Workspace, descriptors: Descriptors, codebooks: Codebooks, clips: Sequence[Clip]) -> Quantised:
    blocks, cache = descriptors.features.blocks, workspace.cache
    try:  # By the codebook's bytes, so that a model reuses the blocks of the run that trained it.
        keys = [
            key_of(descriptors.folders[modality].name, encoder.identity(), digest_of(codebooks[name]))
            for name, (modality, encoder) in blocks.items()
        ]
    except FileNotFoundError as error:
        raise DamagedCacheError(f"{error.filename} was removed during the run; run again") from error
    rows: dict[Video, dict[Span | None, int]] = defaultdict(dict)
    for clip in clips:
        rows[clip.video].setdefault(clip.span, len(rows[clip.video]))
    folders = [cache.folder("counts", key) for key in keys]
    files = {
        video: [entry_in(folder, video.digest) for folder in folders]
        if list(spans) == [None]
        else [cache.file("counts", key_of(key, video.digest, list(spans), _WHOLE)) for key in keys]
        for video, spans in rows.items()
    }
    absent, calls = missing(file for own in files.values() for file in own), {}
    for video, own in files.items():
        targets = [
            (encoder, codebooks[name], descriptors.file(modality, video), file)
            for (name, (modality, encoder)), file in zip(blocks.items(), own, strict=True)
            if file in absent
        ]
        if targets:
            megabytes = sum(source.stat().st_size for _, _, source, _ in targets if source.exists()) / 1e6
            calls[video] = Call((targets, list(rows[video])), cost=megabytes)
    if calls:
        with workspace.working(Stage.Quantise):
            workspace.workers.run_all("Quantise", quantise_video, calls)
    return Quantised(key_of(keys, descriptors.features.tables()), descriptors.features, codebooks, rows, files)


def quantise_video(targets: Sequence[tuple[Encoder, Path, Path, Path]], spans: Sequence[Span | None]) -> None:
    """For each (encoder, its codebook, the descriptors, the file to write), store the non-zero values of each span."""
    for encoder, codebook, source, target in targets:
        encode, entries = _load(encoder, codebook), []
        # Dense blocks are normalised, so those of the parts do not add up to that of the whole.
        whole = [(_WHOLE, None)] if encoder.kind == "dense" and None not in spans else []
        with reading_descriptors(source) as between:
            for row, span in [*whole, *enumerate(spans)]:
                block = encode(between(*span or ())).astype(np.float32)
                columns = np.flatnonzero(block)
                entries.append(np.rec.fromarrays([np.full(len(columns), row), columns, block[columns]], dtype=_ENTRY))
        write_arrays(target, {"entries": np.concatenate(entries)})


def _entries_of(row: int, entries: np.ndarray) -> np.ndarray:
    return entries[bisect_left(entries["row"], row) : bisect_left(entries["row"], row + 1)]


@lru_cache(maxsize=40)  # blocks are used in turn, so with more than this every video loads them all again
def _load(encoder: Encoder, codebook: Path) -> Encode:
    fitted = read_arrays(codebook)
    return encoder.load(fitted) if fitted else lambda _: np.zeros(encoder.width)
