"""Words beside videos: the classes' names as a hint for training, and as a model that needs no labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Self

import numpy as np

from pipeline.activity.events import NO_DECLINES
from pipeline.collection.clips import Clip
from pipeline.collection.labels import other_of, plain
from pipeline.encoders.base import Arrays, unit
from pipeline.encoders.blocks import Blocks
from pipeline.errors import name_some
from pipeline.formats.predictions import Predictions
from pipeline.modalities.pretrained.xclip import XClip
from pipeline.settings import Features, trust_in
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import NETWORKS, releases
from pipeline.storage.text import say

_VERSION = 1  # raise it when the same texts would give other vectors or answers
_SHARPNESS = 100  # X-CLIP's factor from cosines to scores
# Familiarity is ½ at this many standard deviations above everyday things, and 0.05 at two.
_FAMILIAR, _FAMILIARITY_WIDTH = 4.5, 0.85


def in_words(name: str) -> str:
    """`BandMarching` and `band_marching` both become "band marching"."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower().split())


def text_vectors(workspace: Workspace, xclip: XClip, texts: Sequence[str]) -> np.ndarray:
    file = workspace.cache.file("texts", key_of(_VERSION, releases(*NETWORKS), xclip.digest, texts))
    if not file.exists():
        with workspace.working(Stage.Scan, "Texts"):
            write_arrays(file, {"vectors": xclip.embed_texts(texts)})
    return read_arrays(file)["vectors"]


def texts_of(workspace: Workspace, classes: Sequence[str]) -> list[str]:
    """Each class's description, or else its name."""
    described = {plain(name): text for name, text in workspace.settings.classes.descriptions}
    return [described.get(plain(name)) or in_words(name) for name in classes]


def hinted_block(workspace: Workspace, features: Features | None) -> int | None:
    """The index of the block that class names are compared with, if they are."""
    if features is None or not workspace.settings.classes.use_names:
        return None
    names = _xclip_blocks(features)
    return list(features.blocks).index(max(names, key=trust_in)) if names else None


def _xclip_blocks(features: Features) -> list[str]:
    return [name for name, modality in features.active.items() if isinstance(modality, XClip)]


def name_hint(workspace: Workspace, features: Features | None, classes: Sequence[str]) -> tuple[int, np.ndarray] | None:
    """That block, and in it each class's direction from everyday things. A mixed bag has none."""
    known = set(map(plain, classes))
    if strays := [name for name, _ in workspace.settings.classes.descriptions if plain(name) not in known]:
        say(f"warning: classes.descriptions names {name_some(strays)}, which no training video has")
    if (block := hinted_block(workspace, features)) is None:
        return None
    names = NameModel.of(workspace, list(classes), texts_of(workspace, classes))
    return block, names.vectors - names.everyday.mean(axis=0)


@dataclass(frozen=True, eq=False)
class NameModel:
    """Stands for a `Model`. Each clip is judged alone, so neither the collection's size nor its mix matters."""

    classes: list[str]
    features: Features
    checksum: str
    vectors: np.ndarray  # of each class's text
    everyday: np.ndarray  # of things that any video may show
    clip_seconds = 5.0  # about what X-CLIP was trained on
    has_tags, declines = False, NO_DECLINES

    @classmethod
    def of(cls, workspace: Workspace, classes: list[str], texts: list[str]) -> Self:
        settings = workspace.settings
        features = Features(modalities=("xclip",), xclip=settings.xclip, activity=settings.activity).resolved()
        things = files("pipeline.modalities.pretrained").joinpath("everyday.txt").read_text("utf-8").splitlines()
        vectors, everyday = (text_vectors(workspace, features.xclip, some) for some in (texts, things))
        if other := other_of(classes):
            vectors[classes.index(other)] = everyday.mean(axis=0)
        return cls(classes, features, key_of(_VERSION, classes, texts, things), vectors, everyday)

    @property
    def encoders(self) -> dict[str, Arrays]:
        return {name: block.encoder.standalone() or {} for name, block in self.features.blocks.items()}

    def match(self, embeddings: np.ndarray) -> np.ndarray:
        """(clips, classes): by how many standard deviations each text fits a clip better than everyday things do.

        Some clips are near every text, so a plain cosine would rank those first for any query.
        """
        usual = embeddings @ self.everyday.T
        return (embeddings @ self.vectors.T - usual.mean(axis=1, keepdims=True)) / (
            usual.std(axis=1, keepdims=True) + 1e-9
        )

    def classify(self, clips: Sequence[Clip], blocks: Blocks) -> Predictions:
        embeddings = self.embed(blocks).astype(float)
        embeddings[~embeddings.any(axis=1)] = np.nan
        scores = _SHARPNESS * embeddings @ self.vectors.T
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        familiarity = 1 / (1 + np.exp((_FAMILIAR - self.match(embeddings).max(axis=1)) / _FAMILIARITY_WIDTH))
        return Predictions(clips, self.classes, odds / odds.sum(axis=1, keepdims=True), familiarity)

    def embed(self, blocks: Blocks) -> np.ndarray:
        """Of the frame and, before a fixed camera, mostly of the subject."""
        return unit(np.sum([trust_in(name) * blocks.block(name).matrix for name in _xclip_blocks(self.features)], 0))
