"""The pile's videos by name, folder, day and camera."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path

from pipeline.collection.clips import Clip
from pipeline.collection.labels import plain
from pipeline.storage.files import common_folder

_STAMP = re.compile(r"\d{4}[\d\W_]*")  # a date and a time, or a counter


class Catalogue:
    def __init__(self, clips: Sequence[Clip], starts: Mapping[Path, datetime]) -> None:
        """Each copy of a video is listed, since any of them may be the one that is looked for."""
        videos = {clip.path: replace(clip, span=None) for clip in clips}
        self._names = {path: plain(video.name) for path, video in videos.items()}
        self._videos = sorted(videos.values(), key=lambda video: _in_counting_order(self._names[video.path]))
        self._starts = {path: start.replace(tzinfo=None) for path, start in starts.items()}
        self._folders = _folders_below_their_root({path.parent for path in videos})

    @property
    def folders(self) -> list[str]:
        return sorted(
            {above.as_posix() for folder in self._folders.values() for above in (folder, *folder.parents)} - {"."}
        )

    @property
    def days(self) -> list[str]:
        """The first and the last, if any video tells its time."""
        return [end(self._starts.values()).date().isoformat() for end in (min, max) if self._starts]

    def plain_name(self, video: Clip) -> str:
        return self._names[video.path]

    def time_of(self, clip: Clip) -> datetime | None:
        start = self._starts.get(clip.path)
        return start and start + timedelta(seconds=clip.span.start if clip.span else 0)

    def select(self, folder: str, since: date | None, until: date | None) -> list[Clip]:
        """Those in or below a folder that began on some days, by name."""
        inside = {parent for parent, name in self._folders.items() if name.is_relative_to(folder)}
        videos = [video for video in self._videos if not folder or video.path.parent in inside]
        if not since and not until:
            return videos
        first, last = since or date.min, until or date.max
        return [v for v in videos if v.path in self._starts and first <= self._starts[v.path].date() <= last]

    def days_of_camera(self, clip: Clip) -> dict[date, list[Clip]]:
        """In order of time, the videos of the camera that made `clip`, if that tells its time."""
        if clip.path not in self._starts:
            return {}
        camera, days = _camera_of(clip), dict[date, list[Clip]]()
        videos = [video for video in self._videos if video.path in self._starts and _camera_of(video) == camera]
        for video in sorted(videos, key=lambda video: self._starts[video.path]):
            days.setdefault(self._starts[video.path].date(), []).append(video)
        return days


def _camera_of(clip: Clip) -> tuple[object, ...]:
    """One camera's paths differ only in their times and counters."""
    return _STAMP.sub("", str(clip.path)), clip.sites


def _in_counting_order(name: str) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _folders_below_their_root(folders: set[Path]) -> dict[Path, Path]:
    root = common_folder(folders)
    return {folder: folder.relative_to(root) if root else folder for folder in folders}
