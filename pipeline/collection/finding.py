"""Finding a collection's video by the name that a label file has for it, which may be from another machine."""

import base64
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from pipeline.collection.file_names import is_media, is_sound

# What tools and people add to a video's name. Anything else, such as _day2, may tell it from another video.
_ADDED = (
    r"labels?|label[-_ ]track|annotations?|annotated|selections?|table|segments|proj|events|aggregated|tabular|export"
    "|frames|audacity|boris|elan|raven|final"
)
_AFTER = re.compile(rf"(?:[-_ ]+(?:{_ADDED})|\.table\.\d+|\.[^\W\d][^.]*)$", re.IGNORECASE)
_BEFORE = re.compile(rf"^(?:{_ADDED})[-_ ]+", re.IGNORECASE)
_LONGEST = 4096  # characters of a path


class Found(NamedTuple):
    videos: list[Path]  # several, if nothing tells them apart
    folders: int = 0  # how many of the folders above it, within the collection, the name agrees on
    name: str = ""
    is_namesake: bool = False  # the name puts it in another of the collection's folders


class VideoFinder:
    def __init__(self, root: Path, videos: Sequence[Path]) -> None:
        self._root = root
        self._by_name, self._by_stem = defaultdict[str, list[Path]](list), defaultdict[str, list[Path]](list)
        for video in sorted(set(videos)):
            for index, name in (self._by_name, video.name), (self._by_stem, video.stem):
                for key in {_folded(name), _as_uploaded(name)}:
                    index[key].append(video)
        folders = {folder for parent in {video.parent for video in videos} for folder in (parent, *parent.parents)}
        self._folders = {(folder.parent, _folded(folder.name)) for folder in folders if root in folder.parents}

    def find(self, names: Sequence[str], label_file: Path) -> Found:
        """By a whole name, or else without its suffix, since videos get converted."""
        paths = [(name, path) for name in names if len(name) < _LONGEST for path in _paths_in(name)]
        for index in self._by_name, self._by_stem:
            for name, path in paths:
                key = path.stem if index is self._by_stem and is_media(Path(path.name)) else path.name
                if videos := index.get(_folded(key)):
                    return self._nearest(videos, path, label_file)._replace(name=name)
        return Found([])

    def find_by_own_name(self, label_file: Path) -> Found:
        name, shorter = "", label_file.name
        while shorter != name:
            name = shorter
            if (found := self.find([name, _BEFORE.sub("", name)], label_file)).videos:
                return found
            shorter = _AFTER.sub("", name)
        return Found([])

    def _nearest(self, videos: list[Path], path: PurePosixPath, label_file: Path) -> Found:
        """By the folders that the name gives, and then by those of the label file."""
        beside = label_file.parent.parts
        stated = path.parent.parts or beside

        def rank(video: Path) -> tuple[int, ...]:
            folders = video.parent.parts
            is_exact = path.name in (video.name, video.stem) or path.stem == video.stem
            return is_exact, _shared_end(stated, folders), _shared_end(beside, folders), not is_sound(video)

        best = max(map(rank, videos))
        nearest = [video for video in videos if rank(video) == best]
        shared, above = best[1], nearest[0].parents[1:]
        is_namesake = (
            shared < min(len(stated), len(above)) and (above[shared], _folded(stated[-1 - shared])) in self._folders
        )
        return Found(nearest, min(shared, len(nearest[0].parts) - len(self._root.parts) - 1), is_namesake=is_namesake)


def _paths_in(name: str) -> Iterator[PurePosixPath]:
    """As it stands, and as an address. Label Studio keeps the path in the query."""
    spellings = [name, unquote(name)]
    with suppress(ValueError):
        query = parse_qs((address := urlsplit(name)).query)
        spellings = [*query.get("d", ()), *spellings, unquote(address.path)]
        spellings += [base64.urlsafe_b64decode(text).decode() for text in query.get("fileuri", ())]
    return (PurePosixPath(spelling.replace("\\", "/")) for spelling in dict.fromkeys(spellings))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip().replace(" ", "_")


def _as_uploaded(name: str) -> str:
    """Label Studio drops signs from a video's name. They stay in a name that is looked for, or 1(2) would find 12."""
    return re.sub(r"[^-\w.]", "", _folded(name)) or _folded(name)


def _shared_end(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = zip(reversed(one), reversed(other), strict=False)
    return len(list(takewhile(lambda pair: _folded(pair[0]) == _folded(pair[1]), pairs)))
