"""A short vector for every clip of a collection, all in one file, so that searching reads nothing else."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip
from pipeline.encoders.base import unit
from pipeline.encoders.blocks import Blocks
from pipeline.execution.process import one_thread
from pipeline.execution.progress import batches
from pipeline.settings import trust_in
from pipeline.stages.codebook import codebooks_of
from pipeline.stages.extract import Descriptors, extract, follow_subjects
from pipeline.stages.names import NameModel
from pipeline.stages.quantise import Quantised, quantise
from pipeline.stages.topics import INDEXES, Topics
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of

_TOPICS = 128  # the strongest of each block
_PRESENCE = 0.01  # stands for having a block, so that a clip at the pile's mean has a direction too
_VERSION = 2  # raise it when the same blocks would give other vectors


@dataclass(frozen=True)
class Index:
    clips: list[Clip]
    file: Path

    @cached_property
    def vectors(self) -> np.ndarray:
        """(clips, values), each of length 1, or 0 without evidence. Like clips have a high inner product."""
        return read_arrays(self.file)["vectors"].astype(np.float32)


def index_by_similarity(
    workspace: Workspace, descriptors: Descriptors, clips: list[Clip], example: Descriptors | None = None
) -> Index:
    """By the topics of `clips`. With an `example`, it is that which is indexed."""
    topics, indexed = Topics(workspace, descriptors, clips), example.clip_set.clips if example else clips
    index = Index(indexed, workspace.cache.file(INDEXES, key_of(_VERSION, topics.key, [clip.key for clip in indexed])))
    if not index.file.exists():
        rows, classifier = topics.rows_of(example, indexed) if example else topics.rows, topics.classifier
        roots = np.sqrt([*map(trust_in, descriptors.features.blocks)])[:, None]

        def vectors_of(blocks: Blocks) -> np.ndarray:
            embedded = classifier.embed(blocks.matrix)[:, : len(classifier.topic_modality_)]
            strongest = embedded.reshape(len(embedded), len(roots), -1)[:, :, :_TOPICS]
            known = blocks.presence() & classifier.trained_modalities_
            by_block = unit(np.dstack([strongest, _PRESENCE * known]))
            return unit((roots * by_block).reshape(len(embedded), -1))

        _write(workspace, index, rows, vectors_of)
    return index


def index_for_text(workspace: Workspace, descriptors: Descriptors, clips: list[Clip], model: NameModel) -> Index:
    descriptors = follow_subjects(workspace, descriptors, descriptors.clip_set.clips)
    model = replace(model, features=descriptors.features)
    key = key_of(_VERSION, [folder.name for folder in descriptors.folders.values()], [clip.key for clip in clips])
    index = Index(clips, workspace.cache.file(INDEXES, key))
    if not index.file.exists():
        _write(workspace, index, quantise(workspace, descriptors, codebooks_of(workspace, model), clips), model.embed)
    return index


def embeddings_for_text(workspace: Workspace, descriptors: Descriptors, clips: list[Clip]) -> np.ndarray | None:
    """What texts are matched with, if the features have X-CLIP."""
    if "xclip" not in descriptors.features.modalities:
        return None
    model = NameModel.of(workspace, [""], ["a video"])
    return index_for_text(workspace, extract(workspace, descriptors.clip_set, model.features), clips, model).vectors


def _write(workspace: Workspace, index: Index, rows: Quantised, vectors_of: Callable[[Blocks], np.ndarray]) -> None:
    with workspace.working(Stage.Fit), one_thread():
        parts = [vectors_of(rows.read(some)).astype(np.float16) for some in batches(index.clips, "Index")]
        write_arrays(index.file, {"vectors": np.vstack(parts)})
