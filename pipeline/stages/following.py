"""The rows of a manifest that names its videos' content: each follows its video, and passes to no other."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import Clip, ClipSet, Video, size_in_content
from pipeline.collection.columns import CONTENT_COLUMN
from pipeline.collection.entries import Entry
from pipeline.collection.labels import classes_of
from pipeline.errors import MISSING, PipelineError, name_some
from pipeline.formats.label_history import LabelHistory
from pipeline.storage.files import common_folder, path_from


def follow(clip_set: ClipSet, identify: Callable[[list[Path]], Mapping[Path, Video]]) -> ClipSet:
    """A row whose video is nowhere to be found is left out, and not held against the collection."""
    source = clip_set.collection.source
    missing = [note.entry for note in clip_set.skipped if note.reason == MISSING and note.entry.content is not None]
    displaced = [*missing, *(clip for clip in clip_set.clips if clip.content and clip.content != clip.video.content)]
    sizes = {size_in_content(entry.content) for entry in displaced if entry.content}
    candidates = identify(list(_files_of_sizes(_folder_of(clip_set.collection.entries), sizes))) if sizes else {}
    found = {video.content: video for video in candidates.values()}

    def moved(entry: Entry, video: Video) -> Clip:
        return replace(Clip.of(entry, video), name=path_from(source.parent, video.path), path=video.path)

    rows = {entry.row for entry in displaced}
    kept = [clip for clip in clip_set.clips if clip.row not in rows]
    # A row that was copied in a spreadsheet, and given another path, must not be turned back.
    labelled = {(clip.video.content, clip.span) for clip in kept if clip.label}
    copied = {entry.row for entry in displaced if isinstance(entry, Clip) and (entry.content, entry.span) in labelled}
    lost = [entry for entry in displaced if entry.content not in found or entry.row in copied]
    followed = [moved(e, found[e.content]) for e in displaced if e.content in found and e.row not in copied]
    # Each file has a row, or else is one unlabelled video, also one that has taken a row's name.
    clips = sorted([*(clip for clip in kept if clip.row), *followed], key=lambda clip: clip.row or 0)
    others = {
        entry.path: Clip(entry.name, entry.path, video=entry.video) for entry in displaced if isinstance(entry, Clip)
    }
    others |= {clip.path: clip for clip in kept if not clip.row}
    listed = {os.path.normpath(clip.path) for clip in clips}
    clips += [clip for path, clip in others.items() if os.path.normpath(path) not in listed]
    if not clips and missing:
        raise PipelineError(
            f"{source}: none of its videos is there; mount their drive or, if they have moved, run Label on them "
            "with this file as --labels"
        )
    history = LabelHistory(source.resolve())
    gone = sorted(set(classes_of(lost)) - set(classes_of(clips)))
    notes: dict[str, Sequence[object]] = {
        "{} label(s) are left out, as their videos are gone or changed: {}; if they have moved, run Label on them, "
        f"and if the file at that path is the one meant, empty its {CONTENT_COLUMN}": [e for e in lost if e.label],
        "{} class(es) have no video left: {}": gone,
        "{} label(s) are back to what they were before they were changed on the page: {}; if an older copy was "
        "saved over it, Label puts them back": _reverted(history, clips),
    }
    warnings = [f"{source}: {text.format(len(items), name_some(items))}" for text, items in notes.items() if items]
    return ClipSet(
        replace(clip_set.collection, warnings=clip_set.collection.warnings + warnings),
        clips,
        [note for note in clip_set.skipped if note.entry.row not in rows],
    )


def _reverted(history: LabelHistory, clips: list[Clip]) -> list[str]:
    names = {clip.video.content: clip.name for clip in clips}
    labels = {(clip.video.content, clip.span): clip.label for clip in sorted(clips, key=lambda clip: clip.label)}
    return [
        names[subject[0]]
        for subject in history.latest
        if subject[0] in names and history.is_reverted(subject, labels.get(subject, ""))
    ]


def _folder_of(entries: list[Entry]) -> Path:
    """The nearest that is there and held them all."""
    folders = [Path(os.path.normpath(entry.path.parent)) for entry in entries]
    common = common_folder(folders) or Path(folders[0].anchor)
    return next((folder for folder in (common, *common.parents) if folder.is_dir()), common)


def _files_of_sizes(root: Path, sizes: Collection[int]) -> Iterator[Path]:
    """It will not search a whole machine."""
    for folder, folders, names in root.walk() if root.parent != root else ():
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (folder / name for name in sorted(names)):
            with suppress(OSError):
                if path.stat().st_size in sizes:
                    yield path
