"""One vector for each clip, which depends on no other clip."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.collection.clips import Clip, windows_of
from pipeline.collection.entries import Collection
from pipeline.encoders.base import unit
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.execution.progress import batches
from pipeline.formats.model import Model
from pipeline.settings import Features, trust_in
from pipeline.stages.codebook import codebooks_of, fit_codebooks
from pipeline.stages.extract import check_readable, extract
from pipeline.stages.quantise import quantise
from pipeline.stages.scan import scan
from pipeline.stages.workspace import Workspace
from pipeline.workflows.running import warnings_of


@dataclass(frozen=True)
class Embeddings:
    """NumPy takes it for its `vectors`."""

    clips: list[Clip]  # the readable ones, in the collection's order
    vectors: np.ndarray  # (clips, values), each of length 1, or 0 without evidence

    def __len__(self) -> int:
        return len(self.clips)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.vectors, dtype, copy=copy)


def embed_clips(
    workspace: Workspace, collection: Collection, model: Model | None, window: float | None
) -> tuple[Embeddings, list[str]]:
    """With its warnings."""
    features = model.features if model else _networks_of(workspace.settings)
    descriptors = extract(workspace, scan(workspace, collection), features)
    check_readable(descriptors.clip_set, allowed=1)
    clips, lengths = descriptors.clip_set.clips, descriptors.lengths
    clips = [part for clip in clips for part in windows_of(clip, lengths[clip.video], window)] if window else clips
    codebooks = codebooks_of(workspace, model) if model else fit_codebooks(workspace, descriptors, [], standalone=True)
    rows, embed = quantise(workspace, descriptors, codebooks, clips), model.embed if model else _side_by_side
    blocks = map(rows.read, batches(clips, "Embed"))
    parts = [embed(some) * some.has_evidence()[:, None] for some in blocks] or [np.zeros((0, 0))]
    return Embeddings(clips, np.vstack(parts).astype(np.float32)), warnings_of(descriptors)


def _networks_of(features: Features) -> Features:
    """Words would come from codebooks, and so from other clips."""
    trained = {modality for modality, encoder in features.blocks.values() if not encoder.standalone()}
    if not (names := tuple(name for name in features.modalities if name not in trained)):
        raise PipelineError("these settings have no network to embed with; give a model, or the config pretrained")
    return features.model_copy(update={"modalities": names})


def _side_by_side(blocks: Blocks) -> np.ndarray:
    return unit(np.hstack([np.sqrt(trust_in(name)) * unit(blocks.block(name).matrix) for name in blocks.widths]))
