"""Scan: list a collection, and name each video by its content."""

import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import Collection, Note
from pipeline.collection.file_names import is_media
from pipeline.collection.folders import read_folder
from pipeline.collection.reading import manifests_in, read_collection
from pipeline.collection.timecodes import Timing
from pipeline.errors import DamagedCacheError, PipelineError, UnreadableVideoError, explain
from pipeline.execution.progress import QUIET_SECONDS
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Calls
from pipeline.stages.extract import decoder_key
from pipeline.stages.following import follow
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import read_value, write_value
from pipeline.storage.files import digest_of, key_of, signature_of
from pipeline.storage.lookup import is_file, is_folder

# A file this young could change again within one tick of a coarse file system's clock, and look the same.
_SETTLING_SECONDS = 2
_SECONDS_BETWEEN_SAVES = 1
_SHARE_SPENT_SAVING = 0.02


@once
def list_collection(workspace: Workspace, path: Path) -> Collection:
    """Another tool's label file gets the command that imports it."""
    try:
        collection = read_collection(
            path, partial(_find_videos, workspace, path), lambda paths: timings_of(workspace, path, paths)[0]
        )
    except PipelineError:
        _check_not_annotations(path)
        raise
    listed = (entry.path for entry in collection.entries if entry.row)
    if is_file(collection.source) and not is_media(path) and not any(map(os.path.exists, listed)):
        _check_not_annotations(path)
    return collection


def list_files(workspace: Workspace, path: Path) -> Collection:
    """As `list_collection`, but a folder's labels.csv may be another tool's."""
    if is_folder(path):
        with suppress(PipelineError):
            return list_collection(workspace, path)
        return read_folder(path, partial(_find_videos, workspace, path))
    return list_collection(workspace, path)


def _check_not_annotations(path: Path) -> None:
    from pipeline.formats.annotations.reading import check_not_annotations

    for file in manifests_in(path)[:1] if is_folder(path) else [path]:
        check_not_annotations(file)


@once
def scan(workspace: Workspace, collection: Collection) -> ClipSet:
    """Hashes only the files that have changed since the last scan."""

    def identify(paths: list[Path], purpose: str) -> dict[Path, Video]:
        signatures, failures = _signatures(paths)
        file = workspace.cache.file("digests", key_of(str(collection.source), purpose))
        digests = _read_each(workspace, digest_of, signatures, file, failures)
        problems.update(failures)
        workspace.cache.sources.update({str(path): digest for path, digest in digests.items()})
        return {path: Video(digest, path, signatures[path]) for path, digest in digests.items()}

    problems: dict[Path, str] = {}
    videos = identify([entry.path for entry in collection.entries], collection.list_key)
    clips = [Clip.of(entry, videos[entry.path]) for entry in collection.entries if entry.path in videos]
    skipped = [Note(entry, problems[entry.path]) for entry in collection.entries if entry.path in problems]
    clip_set = ClipSet(collection, clips, collection.skipped + skipped)
    if any(entry.content is not None for entry in collection.entries):
        return follow(clip_set, partial(identify, purpose="moved"))
    return clip_set


def holds_video(path: Path) -> bool:
    from pipeline.media.container import open_media

    with suppress(UnreadableVideoError), open_media(path) as media:
        return not media.container.format.name.endswith("_pipe")  # FFmpeg's readers of still pictures
    return False


def timings_of(workspace: Workspace, user: Path, paths: Sequence[Path]) -> tuple[dict[Path, Timing], dict[Path, str]]:
    """Those of the readable files, and what is wrong with each other one. They are remembered for `user`."""
    signatures, problems = _signatures(list(dict.fromkeys(paths)))
    file = workspace.cache.file("probes", key_of(str(user), decoder_key(), Timing._fields))
    timings = _read_each(workspace, read_timing, signatures, file, problems)
    return {path: Timing(*values) for path, values in timings.items()}, problems


def read_timing(path: Path) -> Timing:
    from pipeline.media.clock import timed_packets
    from pipeline.media.container import open_media

    with open_media(path) as media:
        picture, seconds = media.picture, media.stated_seconds
        shown = float(picture.duration * picture.time_base) if picture and picture.duration else seconds
        if media.timestamps_may_jump or not seconds:
            last = max((timed.time for timed in timed_packets(media) if timed), default=0.0)
            shown = seconds = last + media.frame_seconds
        rate = float(picture.guessed_rate or 1 / media.frame_seconds) if picture else 0.0
        tags = [part.metadata.get("timecode", "") for part in (media.container, *media.container.streams)]
        return Timing(seconds, rate, round(shown * rate), max(tags), bool(media.sound))


def _find_videos(workspace: Workspace, source: Path, paths: Sequence[Path]) -> set[Path]:
    """A file that cannot be looked into stays in, to be skipped with its reason."""
    signatures, problems = _signatures(paths)
    file = workspace.cache.file("probes", key_of(str(source), decoder_key()))
    answers = _read_each(workspace, holds_video, signatures, file, problems)
    return {path for path in signatures if answers.get(path, True)}


def _signatures(paths: Sequence[Path]) -> tuple[dict[Path, str], dict[Path, str]]:
    """Those of the regular files, and what is wrong with each other path."""
    signatures, problems = {}, {}
    for path in paths:
        try:
            status = path.stat()
        except OSError as error:
            problems[path] = explain(error)
        else:
            if stat.S_ISREG(status.st_mode):
                signatures[path] = signature_of(status)
            else:
                problems[path] = "not a regular file"
    return signatures, problems


def _read_each(
    workspace: Workspace,
    read: Callable[[Path], Any],
    signatures: dict[Path, str],
    file: Path,
    problems: dict[Path, str],
) -> dict[Path, Any]:
    """What `read` gives for each path, which `file` remembers until the path changes. Failures join `problems`."""

    def key(path: Path) -> str:
        return f"{signatures[path]}:{path}"

    settled = {}
    with suppress(DamagedCacheError):
        settled = read_value(file)
    results = {path: settled[path_key] for path in signatures if (path_key := key(path)) in settled}
    if len(results) == len(signatures):
        return results
    settled.clear()  # of files that have changed or gone
    settled.update((key(path), result) for path, result in results.items())
    calls = Calls([path for path in signatures if path not in results], lambda path: Call((read, path), (path,)))
    next_save = 0.0
    with workspace.working(Stage.Scan):
        for path, future in workspace.workers.map("Scan", _with_age, calls, quiet_seconds=QUIET_SECONDS):
            if error := future.exception():
                problems[path] = explain(error)
                continue
            age, results[path] = future.result()
            if abs(age) > _SETTLING_SECONDS:
                settled[key(path)] = results[path]
            if (start := time.monotonic()) > next_save:  # so that a kill loses little
                write_value(file, settled)
                next_save = start + max(_SECONDS_BETWEEN_SAVES, (time.monotonic() - start) / _SHARE_SPENT_SAVING)
        write_value(file, settled)
    return results


def _with_age(read: Callable[[Path], Any], path: Path) -> tuple[float, Any]:
    return time.time() - path.stat().st_mtime, read(path)
