"""Quantise: turn the descriptors of each clip into its blocks."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import ALL_TIME, Span
from pipeline.collection.long_ranges import named
from pipeline.encoders.base import Arrays, Encode, Encoder
from pipeline.encoders.blocks import Blocks
from pipeline.errors import DamagedCacheError
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Calls
from pipeline.settings import Features
from pipeline.stages.codebook import Codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import digests_in, entry_in
from pipeline.storage.descriptors import reading_descriptors
from pipeline.storage.files import digest_of, key_of

_WHOLE_VIDEOS_KEPT = 500
_ENTRY = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f4")])
type Spans = tuple[Span | None, ...]  # of one video's clips, in the order of their rows in its files
_WHOLE: Spans = (None,)


class Recipe(NamedTuple):
    """How one block is made, for any video."""

    encoder: Encoder
    codebook: Path
    descriptors: Path
    blocks: Path

    def target(self, digest: str, spans: Spans) -> Path:
        if spans == _WHOLE:
            return entry_in(self.blocks, digest)
        return entry_in(self.blocks.parent, key_of(self.blocks.name, digest, spans))


@dataclass(frozen=True, eq=False)
class Quantised:
    """The cached blocks of some clips."""

    key: str  # of all that determines a clip's blocks, apart from the clip
    descriptors: Descriptors
    recipes: dict[str, Recipe]  # by block
    spans: dict[Video, Spans]

    @property
    def features(self) -> Features:
        return self.descriptors.features

    def usual_seconds(self, clips: Sequence[Clip]) -> float:
        """Of the events, and not of the gaps between them."""
        return median(end - start for start, end in map(self.descriptors.span, named(clips) or clips))

    def read(self, clips: Sequence[Clip]) -> Blocks:
        widths = {name: recipe.encoder.width for name, recipe in self.recipes.items()}
        dense = frozenset(name for name, recipe in self.recipes.items() if recipe.encoder.kind == "dense")
        blocks = Blocks(np.zeros((len(clips), sum(widths.values())), np.float32), widths, dense)
        tables = [blocks.block(name).matrix for name in widths]
        # Video by video, since one file holds all of a video's clips and is read whole.
        for row, clip in sorted(enumerate(clips), key=lambda item: item[1].video.digest):
            spans = self.spans[clip.video]
            index = bisect_left(spans, _in_time(clip.span), key=_in_time)
            for table, entries in zip(tables, self._readers[len(spans) > 1](clip.video), strict=True):
                cells = entries[bisect_left(entries["row"], index) : bisect_left(entries["row"], index + 1)]
                table[row, cells["column"]] = cells["value"]
        return blocks

    def storage_order(self, clips: Sequence[Clip]) -> None:
        """There is none to give: `read` brings each video's clips together."""

    @cached_property
    def _readers(self) -> list[Callable[[Video], list[np.ndarray]]]:
        """The fit, the baselines and the scoring each read the same videos. One with many clips can be large."""
        recipes, spans = self.recipes.values(), self.spans

        def read(video: Video) -> list[np.ndarray]:
            return [read_arrays(recipe.target(video.digest, spans[video]))["entries"] for recipe in recipes]

        return [lru_cache(_WHOLE_VIDEOS_KEPT)(read), lru_cache(2)(read)]

    def with_only(self, clip: Clip) -> Quantised:
        """The blocks of any one clip of these videos, made in this process if they are not cached."""
        recipes, digest, spans = list(self.recipes.values()), clip.video.digest, (clip.span,)
        quantise_video([recipe for recipe in recipes if not recipe.target(digest, spans).exists()], digest, spans)
        return replace(self, spans={clip.video: spans})

    def encoders(self) -> dict[str, Arrays]:
        return {name: read_arrays(recipe.codebook) for name, recipe in self.recipes.items()}


def quantise(workspace: Workspace, descriptors: Descriptors, codebooks: Codebooks, clips: Sequence[Clip]) -> Quantised:
    blocks, cache = descriptors.features.blocks, workspace.cache
    try:  # By the codebook's bytes, so that a model reuses the blocks of the run that trained it.
        keys = {
            name: key_of(descriptors.folders[modality].name, encoder.identity(), digest_of(codebooks[name]))
            for name, (modality, encoder) in blocks.items()
        }
    except FileNotFoundError as error:
        raise DamagedCacheError(f"{error.filename} was removed during the run; run again") from error
    recipes = {
        name: Recipe(encoder, codebooks[name], descriptors.folders[modality], cache.folder("counts", keys[name]))
        for name, (modality, encoder) in blocks.items()
    }
    wanted = defaultdict(list)
    for clip in clips:
        wanted[clip.video].append(clip.span)
    spans = {video: tuple(sorted(set(video_spans), key=_in_time)) for video, video_spans in wanted.items()}
    missing, digests = defaultdict(list), [video.digest for video in spans]
    for recipe in recipes.values():
        done = digests_in(recipe.blocks, digests)
        for video, video_spans in spans.items():
            if video_spans == _WHOLE:
                is_there = video.digest in done
            else:
                is_there = cache.file("counts", recipe.target(video.digest, video_spans).stem).exists()
            if not is_there:
                # One long video would otherwise leave all cores but one idle.
                missing[_Work(video, recipe.blocks if len(video_spans) > 1 else None)].append(recipe)

    def call(work: _Work) -> Call:
        video, due = work.video, missing[work]
        return Call((due, video.digest, spans[video]), cost=_megabytes(due, video))

    if missing:
        with workspace.working(Stage.Quantise):
            workspace.workers.run_all("Quantise", quantise_video, Calls(missing, call))
    return Quantised(key_of(list(keys.values()), descriptors.features.tables()), descriptors, recipes, spans)


class _Work(NamedTuple):
    video: Video
    block: Path | None

    def __str__(self) -> str:
        return str(self.video)


def _in_time(span: Span | None) -> Span:
    return span or ALL_TIME


def _megabytes(recipes: Sequence[Recipe], video: Video) -> float:
    sources = (entry_in(recipe.descriptors, video.digest) for recipe in recipes)
    return sum(source.stat().st_size for source in sources if source.exists()) / 1e6


def quantise_video(recipes: Sequence[Recipe], digest: str, clips: Spans) -> None:
    """Store the non-zero values of each clip, in a file for each block."""
    spans = list(map(_in_time, clips))
    for recipe in recipes:
        encoder = recipe.encoder
        encode, entries = _load(encoder, recipe.codebook), []
        with reading_descriptors(entry_in(recipe.descriptors, digest)) as between:
            if encoder.kind == "counts":
                blocks = _count_once(encode, between, spans, encoder.width)
            else:
                blocks = (encode(between(*span)) for span in spans)
            for row, block in enumerate(blocks):
                columns = np.flatnonzero(values := block.astype(np.float32))
                entries.append(np.rec.fromarrays([np.full(len(columns), row), columns, values[columns]], dtype=_ENTRY))
        write_arrays(recipe.target(digest, clips), {"entries": np.concatenate(entries)})


def _count_once(encode: Encode, between: Callable[..., Any], spans: Sequence[Span], width: int) -> Iterator[np.ndarray]:
    """Counts add up, so spans that overlap share the work on the pieces between their edges."""
    edges = np.unique(spans).tolist()

    @cache
    def piece(start: float, end: float) -> tuple[np.ndarray, np.ndarray]:
        words = np.flatnonzero(counts := encode(between(start, end)))
        return words, counts[words]

    for span in spans:
        span_edges = edges[bisect_left(edges, span.start) : bisect_left(edges, span.end) + 1]
        total = np.zeros(width)
        for words, counts in (piece(*pair) for pair in pairwise(span_edges)):
            total[words] += counts
        yield total


@lru_cache(maxsize=40)  # blocks are used in turn, so with more than this every video loads them all again
def _load(encoder: Encoder, codebook: Path) -> Encode:
    fitted = read_arrays(codebook)
    return encoder.load(fitted) if fitted else lambda _: np.zeros(encoder.width)
