"""How a run of `Predict` follows earlier ones: what is new in it, what it replaces, and what is still to export."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.formats.answers import Run
from pipeline.formats.predictions import Judged
from pipeline.storage.files import size_in

_CHUNK_BYTES = 2**20


class Earlier:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        clips = [own.clip for run in runs for own in run.judged]
        self.keys = {clip.key for clip in clips}
        self._videos = {clip.video for clip in clips}
        self._last_at = {clip.path: clip.video for clip in clips}

    def followed_by(self, run: Run) -> Run:
        """Without what is judged already. It replaces the answer for a file that was still being copied then."""
        unjudged = {own.clip.video.digest for own in run.judged if own.clip.key not in self.keys}
        run = run.without({own.clip.video.digest for own in run.judged} - unjudged)
        clips = [own.clip for own in run.judged if own.clip.video not in self._videos]
        begun = [old for clip in clips if (old := self._last_at.get(clip.path)) and _begins_with(clip.path, old)]
        return replace(run, replaces=sorted({video.digest for video in (*begun, *(clip.video for clip in clips))}))

    def lacks(self, run: Run) -> bool:
        """Whether it has anything to record."""
        known = {(note.entry.path, note.reason) for own in self.runs for note in own.predictions.skipped}
        skipped = {(note.entry.path, note.reason) for note in run.predictions.skipped}
        is_first = not any(own.is_appended for own in self.runs)
        return bool(is_first or run.judged or any(run.exported.values()) or skipped - known)


def due_for_export(runs: Sequence[Run], kind: str, present: ClipSet) -> list[Judged]:
    """All answers for each video that is in the collection and lacks some of that export, wherever it lies now."""
    places = defaultdict[Video, dict[Path, Clip]](dict)
    for clip in present.clips:
        places[clip.video][clip.path] = clip
    judged = [own for run in runs for own in run.judged if own.clip.video in places]
    exported = {key for run in runs for key in run.exported.get(kind, ())}
    due = {own.clip.video for own in judged if own.clip.key not in exported}

    def in_place(clip: Clip) -> Clip:
        return places[clip.video].get(clip.path) or next(iter(places[clip.video].values()))

    return [own._replace(clip=in_place(own.clip)) for own in judged if own.clip.video in due]


def _begins_with(path: Path, start: Video) -> bool:
    digest, left = hashlib.sha256(), size_in(start.signature)
    with suppress(OSError), path.open("rb") as file:
        while chunk := file.read(min(left, _CHUNK_BYTES)):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest().startswith(start.digest)
