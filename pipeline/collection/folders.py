"""Collections whose folders say what their videos are."""

import os
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pipeline.collection.video import SPLIT_NAMES, TEST, TRAIN, Collection, Video
from pipeline.errors import PipelineError
from pipeline.limits import MAX_VIDEOS
from pipeline.storage.cache import FOLDER_NAME

_VIDEO_SUFFIXES = (
    "3g2 3gp 3gpp asf avi divx dv f4v flv gif h264 h265 hevc insv m2t m2ts m2v m4v mjpeg mkv mod mov mp4 mpe mpeg "
    "mpg mts mxf nut ogm ogv qt rm rmvb tod ts vob webm wmv wtv y4m"
)
_SOUND_SUFFIXES = "aac ac3 aif aiff amr flac m4a mka mp3 oga ogg opus wav wma"
_SUFFIXES = tuple(f".{suffix}" for suffix in f"{_VIDEO_SUFFIXES} {_SOUND_SUFFIXES}".split())
_IGNORED_FOLDERS = {
    FOLDER_NAME,
    "__MACOSX",
    "@eaDir",
    "#recycle",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
}
_UNLABELLED_FOLDERS = {"unlabelled", "unlabeled"}


def read_folder(root: Path) -> Collection:
    found = list(islice(_walk(root, (), (root.resolve(),), set()), MAX_VIDEOS + 1))
    if not found:
        raise PipelineError(f"{root} holds no videos; put them in one sub-folder per class, or add a labels.csv")
    if len(found) > MAX_VIDEOS:
        raise PipelineError(f"{root} holds more than the limit of {MAX_VIDEOS:,} videos; divide it")
    tops = {parts[0].casefold() for parts in found if len(parts) > 1} - _UNLABELLED_FOLDERS
    # Beside "car" and "plane", "train" is a class.
    is_split = tops <= SPLIT_NAMES.keys() or {SPLIT_NAMES.get(top) for top in tops} >= {TRAIN, TEST}
    return Collection(root, [_place(root, parts, is_split=is_split) for parts in found])


def _place(root: Path, parts: tuple[str, ...], *, is_split: bool) -> Video:
    folders = list(parts[:-1])
    split = (
        SPLIT_NAMES[folders.pop(0).casefold()] if is_split and folders and folders[0].casefold() in SPLIT_NAMES else ""
    )
    label = folders[0] if folders and folders[0].casefold() not in _UNLABELLED_FOLDERS else ""
    name = "/".join(parts)
    return Video(name, root / name, unicodedata.normalize("NFC", label.strip()), split=split)


def _walk(
    folder: Path, parts: tuple[str, ...], trail: tuple[Path, ...], seen: set[tuple[tuple[str, ...], Path]]
) -> Iterator[tuple[str, ...]]:
    """Follows links, but none that leads back up `trail` or to a place already `seen` under the same class."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _IGNORED_FOLDERS:
            continue
        here = (*parts, entry.name)
        if os.path.isdir(entry):  # noqa: PTH112 - unlike entry.is_dir, it is false for a link to itself
            real = Path(entry).resolve()
            if (here[:2], real) not in seen and not any(place.is_relative_to(real) for place in trail):
                seen.add((here[:2], real))
                yield from _walk(Path(entry), here, (*trail, real), seen)
        elif entry.name.lower().endswith(_SUFFIXES):
            yield here
