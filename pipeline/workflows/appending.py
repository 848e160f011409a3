"""How a run of `Predict` follows earlier ones: what is new in it, what it replaces, and what is still to export."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.formats.answers import Run
from pipeline.formats.predictions import Judged
from pipeline.stages.describing import is_unchanged
from pipeline.stages.export import BY_PATH, BY_VIDEO, Limits
from pipeline.storage.files import digest_of, size_in

_UNFILLED_BYTES = 2048  # of zeros at the end. Windows gives a copy its full size, and then fills it.


class Earlier:
    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self._clips = [item.clip for run in runs for item in run.judged]
        self.keys = {clip.key for clip in self._clips}

    def followed_by(self, run: Run, present: ClipSet, *, afresh: bool) -> Run:
        """It replaces the answer for a file that was still being copied and, `afresh`, those that it gives again."""
        run = run if afresh else run.without(self.keys)
        unfinished = self.unfinished(present)
        replaced = {item.clip.key for item in run.judged} & self.keys
        replaced.update(clip.key for clip in self._clips if clip.video in unfinished)
        videos = {item.clip.video for item in run.judged}
        beginnings = {video.digest: beginning for video in videos if (beginning := _before_zeros(video))}
        return replace(run, replaces=sorted(replaced), beginnings=beginnings)

    def unfinished(self, present: ClipSet) -> set[Video]:
        """Those that have since grown into the video that is now at their path."""
        last_at = {clip.path: clip.video for clip in self._clips}
        beginnings = {digest: beginning for run in self.runs for digest, beginning in run.beginnings.items()}
        changed = {(c.path, old) for c in present.clips if (old := last_at.get(c.path, c.video)) != c.video}
        return {
            old
            for path, old in changed
            for size, digest in [beginnings.get(old.digest, (size_in(old.signature), old.digest))]
            if _begins_with(path, size, digest)
        }

    def lacks(self, run: Run) -> bool:
        """Whether it has anything to record."""
        known = {(note.entry.path, note.reason) for earlier in self.runs for note in earlier.predictions.skipped}
        skipped = {(note.entry.path, note.reason) for note in run.predictions.skipped}
        is_first = not any(earlier.is_appended for earlier in self.runs)
        return bool(is_first or run.judged or run.replaces or any(run.exported.values()) or skipped - known)


def due_for_export(
    runs: Sequence[Run], kind: str, present: ClipSet, only: Sequence[str] = ()
) -> tuple[list[Judged], Limits]:
    """All answers for each video of the collection that lacks some of that export. A link must follow its video.

    A video is limited to the classes that it lacks, if `only` some are wanted, or if it has had some already.
    """
    clips_by_path = defaultdict[Video, dict[Path, Clip]](dict)
    for clip in present.clips:
        clips_by_path[clip.video][clip.path] = clip

    def at_present_path(clip: Clip) -> Clip:
        now = clips_by_path[clip.video].get(clip.path) or next(iter(clips_by_path[clip.video].values()))
        return replace(now, span=clip.span)

    def is_exported(clip: Clip, name: str | None = None) -> bool:
        paths = exported.get((export_key(kind, name), clip.key))
        return paths is not None and (kind not in BY_PATH or str(clip.path) in paths)

    if kind == "timeline":  # it is made afresh, of all videos that can still be found
        every = [item for run in runs for item in run.judged]
        found = [
            item._replace(clip=at_present_path(item.clip)) if item.clip.video in clips_by_path else item
            for item in every
            if item.clip.video in clips_by_path or is_unchanged(item.clip.video)
        ]
        return found, {item.clip.video: only for item in found if only}
    judged = [
        item._replace(clip=at_present_path(item.clip))
        for run in runs
        for item in run.judged
        if item.clip.video in clips_by_path
    ]
    exported = {
        (what, key): paths for run in runs for what, keys in run.exported.items() for key, paths in keys.items()
    }
    lacking, begun = defaultdict[Video, set[str]](set), set[Video]()
    for item in (item for item in judged if not is_exported(item.clip)):
        names = {name for span in item.spans for name in span.classes if not only or name in only}
        done = {name for name in names if is_exported(item.clip, name)}
        if not only or names - done:
            lacking[item.clip.video] |= names - done
        if done:
            begun.add(item.clip.video)
    limits: Limits = {video: names for video, names in lacking.items() if only or video in begun}
    if kind in BY_VIDEO:
        limits = dict.fromkeys(lacking, only) if only else {}
    return [item for item in judged if item.clip.video in lacking], limits


def export_key(kind: str, name: str | None = None) -> str:
    """Under which a run notes that kind of export, of whole videos or of one class."""
    return kind if name is None else f"{kind}/{name}"


def _before_zeros(video: Video) -> tuple[int, str] | None:
    with suppress(OSError), video.path.open("rb") as file:
        size = end = size_in(video.signature)
        for start in reversed(range(0, size, _UNFILLED_BYTES)):
            file.seek(start)
            if (end := start + len(file.read(_UNFILLED_BYTES).rstrip(b"\0"))) > start:
                break
        return (end, digest_of(video.path, end)) if 0 < end <= size - _UNFILLED_BYTES else None
    return None


def _begins_with(path: Path, size: int, digest: str) -> bool:
    with suppress(OSError):
        return digest_of(path, size) == digest
    return False
