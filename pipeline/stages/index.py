"""A short vector for every clip of a collection, all in one file, so that searching and labelling read nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, distinct
from pipeline.encoders.base import Arrays, unit
from pipeline.encoders.blocks import Blocks
from pipeline.execution.process import one_thread
from pipeline.execution.progress import batches
from pipeline.stages.codebook import codebooks_of, fit_codebooks
from pipeline.stages.extract import Descriptors
from pipeline.stages.names import NameModel
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import FITTING, releases

AXES = 128  # of each block
_VERSION = 1  # raise it when the same blocks would give other vectors
_FITTED_ROWS = 2000


@dataclass(frozen=True)
class Index:
    clips: list[Clip]
    file: Path

    @cached_property
    def vectors(self) -> np.ndarray:
        """(clips, values), each of length 1, or 0 without evidence. Like clips have a high inner product."""
        return read_arrays(self.file)["vectors"].astype(np.float32)


def index_by_likeness(
    workspace: Workspace, descriptors: Descriptors, clips: list[Clip], example: Descriptors | None = None
) -> Index:
    """Each block's leading principal components among `clips`. With an `example`, it is that which is indexed."""
    features, seed = descriptors.features, workspace.settings.seed
    recipes = [(descriptors.folders[name].name, encoder.identity()) for name, encoder in features.blocks.values()]
    key = key_of(_VERSION, releases(*FITTING), recipes, features.trust, seed, sorted({clip.key for clip in clips}))
    axes_file = workspace.cache.file("indexes", key)
    own, indexed = (example, example.clip_set.clips) if example else (descriptors, clips)
    index = Index(indexed, workspace.cache.file("indexes", key_of(key, [clip.key for clip in indexed])))
    if not index.file.exists():
        codebooks = fit_codebooks(workspace, descriptors, clips)
        if not axes_file.exists():
            rows = quantise(workspace, descriptors, codebooks, clips)
            with workspace.working(Stage.Fit):
                fitted = distinct(clips)
                write_arrays(axes_file, _fit_axes(rows.read(fitted[:: 1 + len(fitted) // _FITTED_ROWS]), seed))
        axes = read_arrays(axes_file)
        _write(
            workspace, index, quantise(workspace, own, codebooks, indexed), lambda b: _project(b, axes, features.trust)
        )
    return index


def index_for_text(workspace: Workspace, descriptors: Descriptors, clips: list[Clip], model: NameModel) -> Index:
    key = key_of(_VERSION, descriptors.folders["xclip"].name, [clip.key for clip in clips])
    index = Index(clips, workspace.cache.file("indexes", key))
    if not index.file.exists():
        _write(workspace, index, quantise(workspace, descriptors, codebooks_of(workspace, model), clips), model.topics)
    return index


def index_by_neighbours(workspace: Workspace, index: Index) -> Index:
    """Each clip as its neighbourhood looks, so that a label reaches all of a cluster."""
    smoothed = Index(index.clips, workspace.cache.file("indexes", key_of(index.file.name, "neighbours")))
    if not smoothed.file.exists():
        with workspace.working(Stage.Fit):
            from rtm.neighbours import smooth_rows

            rows = smooth_rows(index.vectors, np.arange(len(index.clips)))
            write_arrays(smoothed.file, {"vectors": unit(rows - rows.mean(axis=0)).astype(np.float16)})
    return smoothed


def _write(workspace: Workspace, index: Index, rows: Quantised, vectors_of: Callable[[Blocks], np.ndarray]) -> None:
    with workspace.working(Stage.Fit), one_thread():
        parts = [vectors_of(rows.read(some)).astype(np.float16) for some in batches(index.clips, "Index")]
        write_arrays(index.file, {"vectors": np.vstack(parts)})


def _unit_rows(blocks: Blocks, name: str) -> np.ndarray:
    values = blocks.block(name).matrix
    return unit(values if name in blocks.dense else np.sqrt(values))


def _fit_axes(blocks: Blocks, seed: int) -> Arrays:
    from sklearn.utils.extmath import randomized_svd

    fitted: Arrays = {}
    for name, width in blocks.widths.items():
        rows = _unit_rows(blocks, name)
        rows, axes = rows[rows.any(axis=1)], np.zeros((width, AXES), np.float32)
        # One row more, of zeros, keeps the mean off the rows themselves when there are very few.
        fitted[f"{name} mean"] = mean = rows.sum(axis=0) / (len(rows) + 1)
        if len(rows):
            with one_thread():
                found = randomized_svd(rows - mean, min(AXES, *rows.shape), n_iter=3, random_state=seed)[2]
            axes[:, : len(found)] = found.T
        fitted[f"{name} axes"] = axes
    return fitted


def _project(blocks: Blocks, fitted: Arrays, trust: Sequence[float]) -> np.ndarray:
    parts = []
    for name, weight in zip(blocks.widths, trust, strict=True):
        rows = _unit_rows(blocks, name)
        centred = (rows - fitted[f"{name} mean"]) * rows.any(axis=1, keepdims=True)
        parts.append(weight**0.5 * unit(centred @ fitted[f"{name} axes"]))
    return unit(np.hstack(parts))
