"""Which video of a pile a row of a manifest is about, wherever that video lies now."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pipeline.collection.clips import Clip, size_in_content
from pipeline.collection.entries import Entry
from pipeline.storage.lookup import exists


class PileIndex:
    """Paths are normalised texts."""

    def __init__(self, clips: Sequence[Clip], source: Path) -> None:
        self.contents = {os.path.normpath(clip.path): clip.video.content for clip in clips}
        self._source, self._claimed = source, set[str]()
        self._paths = defaultdict[str, list[str]](list)
        for path, content in self.contents.items():
            self._paths[content].append(path)

    def claim(self, entries: Sequence[Entry]) -> None:
        """Note the videos that these rows name rightly, so that a row that has lost its own prefers another copy."""
        named = ((os.path.normpath(entry.path), entry.content) for entry in entries)
        self._claimed = {path for path, content in named if not content or content == self.contents.get(path)}

    def paths_of(self, video: str) -> list[str]:
        """Given its content, or its path."""
        return self._paths.get(video) or [video] * Path(video).is_absolute()

    def find(self, path: str, content: str | None) -> str | None:
        if content:
            copies = self._paths.get(content, [])
            return path if path in copies else min(copies, key=self._claimed.__contains__, default=None)
        if path in self.contents or not self.contents:
            return path if self.contents else None
        return self._by_real_path.get(os.path.realpath(path)) or self._moved_with_the_pile(Path(path))

    def may_still_hold(self, path: str, video: str) -> bool:
        """Whether a path outside the pile is another way to that video of it, as when the pile is made of links."""
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            return path not in self.contents and Path(path).stat().st_size == size_in_content(self.contents[video])
        return False

    @cached_property
    def _by_real_path(self) -> dict[str, str]:
        return {os.path.realpath(path): path for path in self.contents}

    def _moved_with_the_pile(self, path: Path) -> str | None:
        """A row with no content can go only by names: its pile's, which is no longer there, and all below that."""
        for old in path.parents:
            with suppress(PermissionError):
                if old.name == self._source.name and not exists(old):
                    new = str(self._source / path.relative_to(old))
                    return new if new in self.contents and new not in self._claimed else None
        return None
