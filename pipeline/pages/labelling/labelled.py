"""One version of the labels, as far as they are about the pile."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import ALL_TIME
from pipeline.formats.label_file import Key
from pipeline.pages.labelling.labels import Snapshot

MOSTLY = 0.5  # of a clip, from which a range labels it


class Labelled:
    def __init__(self, now: Snapshot, clip_of: Callable[[Key], Clip | None]) -> None:
        self.now = now
        self._rows = {clip.key: (key, clip) for key in now.marks if (clip := clip_of(key))}
        self.clips: dict[Key, Clip] = dict(self._rows.values())  # one for all copies of a clip, the latest last

    def row_of(self, clip: Clip) -> Key | None:
        """One that was typed by hand may spell the same range otherwise, such as with no end."""
        return self._rows[clip.key][0] if clip.key in self._rows else None

    def names_of(self, clip: Clip) -> list[str] | None:
        """The classes of its own label, if it has one."""
        return self.now.names_in(self.now.marks[key].label) if (key := self.row_of(clip)) else None

    def names_over(self, clip: Clip) -> list[str] | None:
        """Those of its own label, or else of the shortest that covers most of it."""
        if self.row_of(clip) or not clip.span:
            return self.names_of(clip)
        covering = [c for c in self.within(clip.video) if seconds_shared(c, clip) >= MOSTLY * seconds_of(clip)]
        return self.names_of(min(covering, key=seconds_of)) if covering else None

    def within(self, video: Video) -> list[Clip]:
        return self._by_video.get(video, [])

    @cached_property
    def sizes(self) -> Counter[str]:
        """The number of labels of each class, and of none under ""."""
        sizes = Counter[str]()
        for label, size in Counter(self.now.marks[key].label for key in self.clips).items():
            sizes.update(dict.fromkeys(self.now.names_in(label) or [""], size))
        return sizes

    @cached_property
    def _by_video(self) -> dict[Video, list[Clip]]:
        by_video = defaultdict(list)
        for clip in self.clips.values():
            by_video[clip.video].append(clip)
        return by_video


def seconds_of(clip: Clip) -> float:
    """A whole video counts as endless."""
    return seconds_shared(clip, clip)


def seconds_shared(one: Clip, other: Clip) -> float:
    first, second = one.span or ALL_TIME, other.span or ALL_TIME
    return max(0, min(first.end, second.end) - max(first.start, second.start))
