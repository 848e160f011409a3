"""The functions that workers run, one call per video. They import the media libraries; their callers need not."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from pipeline.errors import UnreadableVideoError
from pipeline.media.consumers import Consumer
from pipeline.modalities.base import Encoder, Modality
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.descriptors import read_descriptors, writing_descriptors
from pipeline.storage.files import signature_of
from pipeline.storage.summary import Summary, write_summary

COUNT_ENTRY = np.dtype([("window", "<i4"), ("word", "<i4"), ("count", "<f4")])


def measure_video(path: Path) -> tuple[float, int]:
    """The seconds and pixels per frame that a file states, without decoding it."""
    from pipeline.media.container import open_media

    with open_media(path) as media:
        return media.stated_seconds, media.pixels


def extract_video(
    path: Path, signature: str, targets: Sequence[tuple[Modality, Path]], summary_file: Path | None
) -> None:
    """Decode once, and write each modality's descriptors to its file. Nothing is written if the video changes."""
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode
    from pipeline.media.thumbnails import Thumbnails

    with open_media(path) as media, ExitStack() as files:
        consumers: list[Consumer] = [
            modality.consumer(files.enter_context(writing_descriptors(file))) for modality, file in targets
        ]
        thumbnails = Thumbnails(media.stated_seconds)
        # A summary covers both streams, whichever of them these modalities want.
        decoded = decode(
            media, [*consumers, thumbnails] if summary_file else consumers, both_streams=bool(summary_file)
        )
        if signature_of(path) != signature:
            raise OSError(0, "it changed while being read")
        if summary_file:
            if decoded.seconds == 0:
                raise UnreadableVideoError("none of its frames could be decoded")
            write_summary(summary_file, Summary(decoded.seconds, decoded.damage), thumbnails.jpegs)


def quantise_video(targets: Sequence[tuple[Modality, Path, Path, Path]], window_starts: Sequence[float]) -> None:
    """For each (modality, encoder file, descriptor file, counts file), write each window's non-zero counts."""
    for modality, encoder_file, descriptor_file, counts_file in targets:
        encode = _load_encoder(modality, encoder_file)
        entries = [np.zeros(0, COUNT_ENTRY)]
        for window, pieces in groupby(_cut(descriptor_file, window_starts), key=lambda piece: piece[0]):
            counts = encode(descriptors for _, descriptors in pieces)
            words = np.flatnonzero(counts)
            entries.append(np.rec.fromarrays([np.full(len(words), window), words, counts[words]], dtype=COUNT_ENTRY))
        write_arrays(counts_file, {"entries": np.concatenate(entries)})


def _cut(descriptor_file: Path, window_starts: Sequence[float]) -> Iterator[tuple[int, np.ndarray]]:
    later_starts = np.asarray(window_starts[1:], np.float32)
    for times, descriptors in read_descriptors(descriptor_file):
        windows, firsts = np.unique(np.searchsorted(later_starts, times, side="right"), return_index=True)
        yield from zip(windows.tolist(), np.split(descriptors, firsts[1:]), strict=True)


@lru_cache(maxsize=8)
def _load_encoder(modality: Modality, file: Path) -> Encoder:
    return modality.encoder(read_arrays(file))
