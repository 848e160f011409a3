"""In place of the stages before Fit: a bow.h5, USAA's input.mat, or a folder of CCV's text files."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import TEST, TRAIN, Collection, Note
from pipeline.encoders.base import Arrays
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.execution.progress import batches
from pipeline.formats.bow import StoredBlocks, read_bow
from pipeline.formats.ccv import ccv_files, read_ccv
from pipeline.formats.usaa import read_usaa
from pipeline.storage.files import key_of
from pipeline.storage.lookup import is_file, is_folder

_READERS: dict[str, Callable[[Path], tuple[Collection, Blocks | StoredBlocks]]] = {
    ".h5": read_bow,
    ".hdf5": read_bow,
    ".mat": read_usaa,
}


@dataclass(frozen=True, eq=False)
class ReadyCounts:
    """Stands for the results of Extract and of Quantise."""

    clip_set: ClipSet
    blocks: Blocks | StoredBlocks
    rows: dict[Video, int]
    features = None

    def usual_seconds(self, clips: Sequence[Clip]) -> None:
        return None

    @property
    def key(self) -> str:
        return key_of(list(self.blocks.widths.items()), sorted(self.blocks.dense))

    def read(self, clips: Sequence[Clip]) -> Blocks:
        return self.blocks.rows(self.storage_order(clips))

    def storage_order(self, clips: Sequence[Clip]) -> np.ndarray:
        """Clips are read fastest in the order of these."""
        return np.array([self.rows[clip.video] for clip in clips], int)

    def encoders(self) -> dict[str, Arrays]:
        return {}

    def thumbnail(self, clip: Clip) -> bytes:
        return b""

    @property
    def partial(self) -> list[Note]:
        return []


def holds_ready_counts(path: Path) -> bool:
    return bool(ccv_files(path)) if is_folder(path) else path.suffix.lower() in _READERS and is_file(path)


def read_ready_counts(path: Path, check: Callable[[Collection, dict[str, int]], None] | None = None) -> ReadyCounts:
    """`check` is given the labels and the blocks' widths, before the rows are read."""
    collection, blocks = (read_ccv if is_folder(path) else _READERS[path.suffix.lower()])(path)
    if check:
        check(collection, blocks.widths)
    return identify_rows(collection, blocks)


def identify_rows(collection: Collection, blocks: Blocks | StoredBlocks) -> ReadyCounts:
    """Rows with the same values are copies of one video, unless they are empty or their labels differ."""
    contents = [digest or f"empty row {row}" for row, digest in enumerate(_digests(collection, blocks))]
    rows = list(zip(collection.entries, contents, strict=True))
    labels = {content: entry.label for entry, content in rows if entry.label}
    clips = [Clip.of(entry, Video(key_of(content, entry.label or labels.get(content)))) for entry, content in rows]
    # Its maker may no longer have the videos to split them again, so a copy on both sides is no error.
    tested = {clip.video for clip in clips if clip.split == TEST}
    leaks = {row for row, clip in enumerate(clips) if clip.split == TRAIN and clip.video in tested}
    skipped = [Note(clips[row], "it is marked train, and is a copy of a test row") for row in sorted(leaks)]
    clip_set = ClipSet(collection, [clip for row, clip in enumerate(clips) if row not in leaks], skipped)
    return ReadyCounts(clip_set, blocks, {clip.video: row for row, clip in enumerate(clips)})


def _digests(collection: Collection, blocks: Blocks | StoredBlocks) -> Iterator[str]:
    is_count = np.repeat([name not in blocks.dense for name in blocks.widths], list(blocks.widths.values()))
    for rows in batches(range(len(collection.entries)), "Scan"):
        matrix = blocks.rows(rows).matrix
        if not np.isfinite(matrix).all() or (matrix.min(axis=0)[is_count] < 0).any():
            raise PipelineError(f"{collection.source} holds negative, infinite or NaN counts; fix those values")
        for row, used in zip(matrix, map(np.flatnonzero, matrix != 0), strict=True):
            yield hashlib.sha256(used.astype("<i4").tobytes() + row[used].tobytes()).hexdigest() if len(used) else ""
