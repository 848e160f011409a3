"""What a modality is: settings, a consumer that makes descriptors, and the encoders that make blocks of them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from pipeline.activity.events import Event
from pipeline.encoders.base import Encoder, Permutation
from pipeline.encoders.fisher import Fisher
from pipeline.encoders.words import Words
from pipeline.media.consumers import Consumer
from pipeline.storage.releases import EXTRACTING

if TYPE_CHECKING:
    from pipeline.media.excerpts import Crop

type Emit = Callable[[np.ndarray, np.ndarray], None]  # seconds (n,), never decreasing, and descriptors (n, d)
Device = Literal["auto", "cpu", "cuda"]
_SUBJECT_WORDS = 1000
_FISHER_SAMPLE = 20_000  # hundreds for each Gaussian


class Section(BaseModel):
    """A table of the settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Modality(Section):
    title: ClassVar[str] = ""  # what people call this kind of evidence
    trust: ClassVar[float] = 1.0  # how much its blocks count beside others, until labels say otherwise
    version: ClassVar[int] = 1  # raise it when the same settings would give other descriptors
    libraries: ClassVar[tuple[str, ...]] = EXTRACTING  # another release of one may give other descriptors
    encoder_settings: ClassVar[frozenset[str]] = frozenset({"sample"})  # changing these needs no decoding

    sees: ClassVar[bool] = False  # whether it describes pictures, and so can describe a subject
    skips_stillness_from: ClassVar[float | None] = None  # seconds of video, from which empty stretches cost too much

    sample: int = Field(60_000, ge=1, le=10_000_000)
    subject: bool = False  # it describes the crop that follows each event, in place of the frame

    @field_validator("subject")
    @classmethod
    def _only_of_pictures(cls, subject: bool) -> bool:
        if subject and not cls.sees:
            raise ValueError("only a modality that describes pictures can follow a subject; leave it out")
        return subject

    @abstractmethod
    def consumer(self, emit: Emit) -> Consumer:
        """A consumer for one video, which hands its descriptors to `emit` as it goes."""

    @property
    @abstractmethod
    def encoders(self) -> dict[str, Encoder]:
        """Each makes a block. The first block has the modality's name, and the others are `<modality>.<key>`."""

    def for_subjects(self) -> Self:
        return self.model_copy(update={"subject": True})

    def crop_of(self, event: Event) -> Crop:
        """What it is shown of an event, if it describes subjects."""
        return event.crop_at

    def resolved(self) -> Self:
        """These settings with whatever they refer to pinned down. Called before any key is made, so keep it quick."""
        return self

    def prepared(self, device: Device) -> Self:
        """These settings as the workers get them. Called only when there are videos to decode, so it may be slow."""
        return self

    def identity(self) -> list[Any]:
        """All that determines a video's descriptors."""
        return [type(self).__name__, self.version, self.model_dump(exclude=set(self.encoder_settings))]


class CodebookModality(Modality):
    """A modality whose local descriptors vote for the words of a k-means codebook, and can give a Fisher vector."""

    encoder_settings = frozenset(
        {"sample", "words", "dimensions", "iterations", "neighbours", "candidates", "gaussians"}
    )
    standardise: ClassVar[bool] = False

    words: int = Field(5000, ge=1, le=100_000)
    dimensions: int = Field(48, ge=1)
    iterations: int = Field(2, ge=1, le=1000)
    neighbours: int = Field(4, ge=1, le=100)
    candidates: int = Field(512, ge=0)
    gaussians: int = Field(0, ge=0, le=1024)

    @property
    def encoders(self) -> dict[str, Encoder]:
        shared: dict[str, Any] = {
            "dimensions": self.dimensions,
            "standardise": self.standardise,
            "mirror": self.mirror_order(),
        }
        search = self.model_dump(include={"iterations", "neighbours", "candidates"})
        encoders: dict[str, Encoder] = {"words": Words(self.words, self.sample, **search, **shared)}
        if self.gaussians:
            encoders["fisher"] = Fisher(self.gaussians, min(self.sample, _FISHER_SAMPLE), **shared)
        return encoders

    def for_subjects(self) -> Self:
        """Crops give far fewer descriptors than frames do."""
        return self.model_copy(update={"subject": True, "words": min(self.words, _SUBJECT_WORDS)})

    def mirror_order(self) -> Permutation:
        """The order of a descriptor's values in a mirrored video, if that is to get the same blocks."""
        return ()


def mirrored_cells(shape: tuple[int, ...], bins: Sequence[int], first: int = 0) -> Permutation:
    """The order for a grid of histograms, (…, columns), from `first` on. A mirror takes bin i to `bins[i]`."""
    order = first + np.arange(np.prod(shape) * len(bins)).reshape(*shape, len(bins))
    return tuple(order[..., ::-1, bins].ravel().tolist())
