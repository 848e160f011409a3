"""Which video of a pile a row of a manifest is about, wherever that video lies now."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from pipeline.collection.clips import Clip, size_in_content
from pipeline.collection.entries import Entry, Span
from pipeline.storage.files import digest_of
from pipeline.storage.lookup import exists


class PileIndex:
    """Paths are normalised texts."""

    def __init__(self, clips: Sequence[Clip], source: Path) -> None:
        self.contents = {os.path.normpath(clip.path): clip.video.content for clip in clips}
        self._source, self._claimed = source, set[tuple[str, Span | None]]()
        self._paths = defaultdict[str, list[str]](list)
        for path, content in self.contents.items():
            self._paths[content].append(path)
        self._sizes, self._digest_of = set(map(size_in_content, self._paths)), cache(digest_of)

    def claim(self, entries: Sequence[Entry]) -> None:
        """Note the videos that labelled rows name rightly, so that no other row is taken to be about them."""
        named = ((os.path.normpath(entry.path), entry) for entry in entries if entry.label)
        self._claimed = {(path, e.span) for path, e in named if e.content in (None, "", self.contents.get(path))}

    def paths_of(self, video: str) -> list[str]:
        """Given its content, or its path."""
        return self._paths.get(video) or [video] * Path(video).is_absolute()

    def find(self, entry: Entry) -> str | None:
        path = os.path.normpath(entry.path)
        if entry.content:
            if path in (copies := self._paths.get(entry.content, [])):
                return path
            free = [copy for copy in copies if (copy, entry.span) not in self._claimed]
            # A row that was copied in a spreadsheet, and given another path, must not be turned back.
            return next(iter(free if path in self.contents else [*free, *copies]), None)
        if path in self.contents or not self.contents:
            return path if self.contents else None
        return self._by_real_path.get(os.path.realpath(path)) or self._copy_of(path) or self._moved_with_the_pile(entry)

    def may_still_hold(self, path: str, video: str) -> bool:
        """Whether a path outside the pile is another way to that video of it, as when the pile is made of links."""
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return path not in self.contents and Path(path).stat().st_size == size_in_content(self.contents[video])
        return False

    @cached_property
    def _by_real_path(self) -> dict[str, str]:
        return {os.path.realpath(path): path for path in self.contents}

    def _copy_of(self, path: str) -> str | None:
        with suppress(OSError):
            if (size := Path(path).stat().st_size) in self._sizes:
                return next(iter(self._paths.get(f"{size}-{self._digest_of(Path(path))}", ())), None)
        return None

    def _moved_with_the_pile(self, entry: Entry) -> str | None:
        """A row with no content can go only by names: its pile's, which is no longer there, and all below that."""
        for old in (path := Path(os.path.normpath(entry.path))).parents:
            with suppress(PermissionError):
                if old.name == self._source.name and not exists(old):
                    new = str(self._source / path.relative_to(old))
                    return new if new in self.contents and (new, entry.span) not in self._claimed else None
        return None
