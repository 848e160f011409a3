"""Videos, which are content, and clips, which are the rows of everything after the scan."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from pipeline.collection.entries import Collection, Entry, Note


@dataclass(frozen=True, slots=True)
class Video:
    """Content, known by its digest: copies are equal, wherever they lie."""

    digest: str
    path: Path = field(default=Path(), compare=False)
    signature: str = field(default="", compare=False)  # of the file when it was hashed

    def __str__(self) -> str:
        return str(self.path)


class Span(NamedTuple):
    start: float  # seconds
    end: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Clip(Entry):
    """A span of a video, with all that the collection says of it."""

    video: Video
    span: Span | None = None  # None is the whole video

    @classmethod
    def of(cls, entry: Entry, video: Video) -> Self:
        return cls(
            entry.name, entry.path, entry.label, entry.group, entry.split, entry.attributes, entry.row, video=video
        )

    @property
    def key(self) -> str:
        """Equal for clips of the same content."""
        return self.video.digest if self.span is None else f"{self.video.digest} {self.span.start} {self.span.end}"


@dataclass(frozen=True, eq=False)
class ClipSet:
    """What is usable of a collection, and what is not."""

    collection: Collection
    clips: list[Clip]
    skipped: list[Note]

    def without(self, failures: Mapping[Video, str]) -> "ClipSet":
        notes = [Note(clip, failures[clip.video]) for clip in self.clips if clip.video in failures]
        skipped = sorted(self.skipped + notes, key=lambda note: (note.entry.row or 0, note.entry.name))
        return replace(self, clips=[clip for clip in self.clips if clip.video not in failures], skipped=skipped)

    def identity(self) -> list[object]:
        """JSON values that tell these clips from any others."""
        clips = [(clip.name, clip.key, clip.label, clip.group, clip.split, clip.attributes) for clip in self.clips]
        return [str(self.collection.source), clips, self.warnings()]

    def warnings(self) -> list[str]:
        return self.collection.warnings + [f"skipped {note}" for note in self.skipped]


def distinct(clips: Iterable[Clip]) -> list[Clip]:
    """One of each set of identical clips, a labelled one if any is, in an order that names have no part in."""
    ranked = sorted(clips, key=lambda clip: (clip.key, clip.label, clip.group))
    return list({clip.key: clip for clip in ranked}.values())


def windows_of(clip: Clip, seconds: float, window: float) -> list[Clip]:
    """Cut a whole video of that many `seconds`. A remainder of under half a window joins the last one."""
    starts = [index * window for index in range(max(1, int(seconds / window + 0.5)))]
    return [replace(clip, span=span) for span in map(Span, starts, [*starts[1:], seconds])]
