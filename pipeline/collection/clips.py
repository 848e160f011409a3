"""Videos, which are content, and clips, which are the rows of everything after the scan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.collection.dividing import divide
from pipeline.collection.entries import Collection, Entry, Note, Span
from pipeline.storage.files import size_in

MOMENT_SECONDS = 6.0


@dataclass(frozen=True, slots=True)
class Video:
    """Content, known by its digest: copies are equal, wherever they lie."""

    digest: str
    path: Path = field(default=Path(), compare=False)
    signature: str = field(default="", compare=False)  # of the file when it was hashed

    def __str__(self) -> str:
        return str(self.path)

    @property
    def content(self) -> str:
        """As a manifest names it. The size tells which files to hash, when it has moved."""
        return f"{size_in(self.signature)}-{self.digest}"


def size_in_content(content: str) -> int:
    size = content.partition("-")[0]
    return int(size) if size.isdecimal() else -1


@dataclass(frozen=True, slots=True, kw_only=True)
class Clip(Entry):
    """A span of a video, with all that the collection says of it."""

    video: Video
    stretch: str = ""  # its part of the only labelled video, which has to serve both sides of a split

    @classmethod
    def of(cls, entry: Entry, video: Video) -> Self:
        return cls(**{column.name: getattr(entry, column.name) for column in fields(Entry)}, video=video)

    @property
    def key(self) -> str:
        """Equal for clips of the same content."""
        return (
            self.video.digest if self.span is None else f"{self.video.digest} {self.span.start:.6f} {self.span.end:.6f}"
        )

    @property
    def recording(self) -> str:
        """What no split divides."""
        return f"{self.video.digest}@{self.stretch}" if self.stretch else self.video.digest


class Link(NamedTuple):
    """Two videos, by their digests, that seem to come from one recording."""

    one: str
    other: str
    found_by: str  # picture or sound
    is_copy: bool  # they hold the same moments, and not just the same scene


@dataclass(frozen=True, eq=False)
class ClipSet:
    """What is usable of a collection, and what is not."""

    collection: Collection
    clips: list[Clip]
    skipped: list[Note]
    links: Sequence[Link] = ()
    too_alike: bool = False  # the links would leave no recordings to test on, so they tie nothing
    loose_copies: Sequence[Link] = ()  # they join no take, since a split takes them for a camera's or a soundtrack's

    def without(self, failures: Mapping[Video, str]) -> ClipSet:
        notes = [Note(clip, failures[clip.video]) for clip in self.clips if clip.video in failures]
        skipped = sorted(self.skipped + notes, key=lambda note: (note.entry.row or 0, note.entry.name))
        return replace(self, clips=[clip for clip in self.clips if clip.video not in failures], skipped=skipped)

    def identity(self) -> list[object]:
        """JSON values that tell these clips from any others."""
        clips = [(c.name, c.key, c.label, c.group, c.take, c.split, c.attributes, c.tags, c.sites) for c in self.clips]
        return [str(self.collection.source), clips, self.warnings()]

    def warnings(self) -> list[str]:
        return self.collection.warnings + [f"skipped {note}" for note in self.skipped]


def distinct(clips: Iterable[Clip]) -> list[Clip]:
    """One of each set of identical clips, a labelled one if any is, in an order that names have no part in."""
    ranked = sorted(clips, key=lambda clip: (clip.key, clip.label, clip.group))
    return list({clip.key: clip for clip in ranked}.values())


def windows_of(clip: Clip, seconds: float, window: float) -> list[Clip]:
    """A clip of a video of that many `seconds`, in windows that take no notice of cuts."""
    return [replace(clip, span=span) for span in divide(clip.span or Span(0, seconds), window)]


def moments_of(clip: Clip, seconds: float, cuts: Sequence[float]) -> list[Clip]:
    """A clip of a long video of that many `seconds`, in parts of about `MOMENT_SECONDS` that end at its `cuts`.

    Times are rounded as a labels file rounds them, so that a moment that is read back from one is the same clip.
    """
    spans = divide(clip.span or Span(0.0, round(seconds, 3)), MOMENT_SECONDS, cuts)
    return [replace(clip, span=Span(round(start, 3), round(end, 3))) for start, end in spans]
