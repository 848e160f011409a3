"""Collections that are folders: of classes, or of videos beside a manifest."""

import json
import os
import stat
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pipeline.collection.entries import SPLIT_NAMES, TEST, Collection, Entry, Note, parse_label
from pipeline.collection.file_names import auto_named_folders, is_media, is_non_media, is_system_file, proxy_files
from pipeline.errors import MAX_VIDEOS, PipelineError, name_some
from pipeline.storage.cache import FOLDER_NAME
from pipeline.storage.lookup import exists

type FindVideos = Callable[[Sequence[Path]], set[Path]]  # which of these files hold video or sound

_RESULTS_RECORD = ".rtm-results.json"


def read_folder(root: Path, find_videos: FindVideos) -> Collection:
    walk = _Walk(root)
    entries, warnings = _keep_videos(root, walk.files, [], find_videos)
    tops = {_folders_of(entry)[0] for entry in entries}
    tops = {name.casefold() for name in tops - auto_named_folders(tops) if parse_label(name)}
    if empty := sorted(walk.tops - {_folders_of(entry)[0] for entry in (*entries, *(n.entry for n in walk.skipped))}):
        warnings.append(f"{root}: no video is in {name_some([f'{name}/' for name in empty])}")
    # Beside "car" and "plane", "train" is a class. Two of train, val and test, however spelt, are a split.
    if not (tops <= SPLIT_NAMES.keys() or len({top[:2] for top in tops & SPLIT_NAMES.keys()}) > 1):
        if nested := sorted({_folders_of(entry)[0] for entry in entries if _side_of(entry) and _folders_of(entry)[1]}):
            warnings.append(f"{root}: {nested[0]}/ is one class; if its sub-folders are classes, move them up")
        entries = [replace(entry, label=parse_label(_folders_of(entry)[0])) for entry in entries]
        return Collection(root, _unlabel_automatic(root, entries, warnings), skipped=walk.skipped, warnings=warnings)
    entries = [replace(v, label=parse_label(_folders_of(v)[bool(_side_of(v))]), split=_side_of(v)) for v in entries]
    entries = _unlabel_automatic(root, entries, warnings)
    classes = {entry.label.casefold() for entry in entries if entry.split} - {""}
    if not classes and any(entry.label for entry in entries):
        warnings.append(f"{root}: train/ and test/ are sides, not classes, so their videos are unlabelled")
    if classes and (strays := sorted({v.label for v in entries if v.label and v.label.casefold() not in classes})):
        entries = [entry if entry.label.casefold() in classes else replace(entry, label="") for entry in entries]
        warnings.append(
            f"{root}: videos outside the split are unlabelled: {name_some([f'{name}/' for name in strays])}; "
            "move their classes under train or test"
        )
    return Collection(root, entries, skipped=walk.skipped, warnings=warnings)


def add_unlisted(listed: Collection, find_videos: FindVideos) -> Collection:
    """A folder's manifest, and the folder's other videos without labels."""
    root, walk = listed.source.parent, _Walk(listed.source.parent)
    paths = {entry.path for entry in listed.entries}
    others = [entry for entry in walk.files if entry.path not in paths]
    if others:  # a row can reach its file by another way
        real = set(map(os.path.realpath, paths))
        others = [entry for entry in others if os.path.realpath(entry.path) not in real]
    others, warnings = _keep_videos(root, others, listed.entries, find_videos)
    if others:
        warnings.append(
            f"{listed.source} does not list {len(others):,} of the folder's videos, so they are unlabelled; "
            "add them, or give that file as --collection to leave them out"
        )
    entries = listed.entries + _tie_to_neighbours(others, listed.entries)
    return replace(listed, entries=entries, skipped=walk.skipped, warnings=listed.warnings + warnings)


def check_link(path: Path) -> None:
    if path.is_symlink() and not exists(path):
        raise PipelineError(
            f"{path} is a link to {path.readlink()}, which is missing; mount its drive, or fix or remove the link"
        )


def _folders_of(entry: Entry) -> list[str]:
    """Its first two folders, with "" for one that it lacks."""
    return [*entry.name.split("/")[:-1], "", ""][:2]


def _side_of(entry: Entry) -> str:
    return SPLIT_NAMES.get(_folders_of(entry)[0].casefold(), "")


def _unlabel_automatic(root: Path, entries: list[Entry], warnings: list[str]) -> list[Entry]:
    if automatic := auto_named_folders({entry.label for entry in entries}):
        warnings.append(
            f"{root}: folders named for a date or by a camera are not classes, so their videos are unlabelled: "
            f"{name_some([f'{name}/' for name in sorted(automatic)])}; to use one as a class, rename it "
            f"(say, to 'class {min(automatic)}') or give its videos that label in a labels.csv; "
            "if its sub-folders are classes, move them up"
        )
    return [replace(entry, label="") if entry.label in automatic else entry for entry in entries]


def _keep_videos(
    root: Path, files: list[Entry], listed: list[Entry], find_videos: FindVideos
) -> tuple[list[Entry], list[str]]:
    """The files that hold a recording of their own, and warnings that name the rest."""
    unknown = [file.path for file in files if not is_media(file.path)]
    not_videos = set(unknown) - find_videos(unknown) if unknown else set()
    twins = proxy_files([file.path for file in (*files, *listed) if file.path not in not_videos])
    # Of a pair, the one that a manifest lists is kept.
    doubles = twins.keys() | {twins[entry.path] for entry in listed if entry.path in twins}
    warnings = [
        f"{root}: left out {len(names):,} file(s) {reason}: {name_some(names)}"
        for paths, reason in ((not_videos, "with no video or sound"), (doubles, "as a camera's twin of another video"))
        if (names := [file.name for file in files if file.path in paths])
    ]
    return [file for file in files if file.path not in not_videos and file.path not in doubles], warnings


def _tie_to_neighbours(unlisted: list[Entry], listed: list[Entry]) -> list[Entry]:
    """Keep what lies among test videos out of training, and what lies in one group's folder with that group."""
    groups: dict[Path, set[tuple[str, str]]] = defaultdict(set)
    sites: dict[Path, set[tuple[tuple[str, str], ...]]] = defaultdict(set)
    sides: dict[Path, set[str]] = defaultdict(set)
    for entry in listed:
        groups[entry.path.parent].add((entry.group, entry.group_column))
        sites[entry.path.parent].add(entry.sites)
        sides[entry.path.parent].add(entry.split)
    tied = []
    for entry in unlisted:
        folder = entry.path.parent
        group, column = min(groups[folder]) if len(groups[folder]) == 1 else ("", "")
        site = min(sites[folder]) if len(sites[folder]) == 1 else ()
        is_test = sides[folder] == {TEST} or (_side_of(entry) == TEST and not sides[folder] - {TEST, ""})
        tied.append(replace(entry, group=group, group_column=column, sites=site, split=TEST if is_test else ""))
    return tied


class _Walk:
    """The files under a folder that may be videos, and what could not be looked into."""

    def __init__(self, root: Path) -> None:
        self.files: list[Entry] = []
        self.skipped: list[Note] = []
        self.tops: set[str] = set()  # the folders at the top that hold anything
        self._root = root
        self._seen: set[tuple[tuple[str, ...], Path]] = set()
        self._results: set[Path] = set()
        self._enter(root, (), (root.resolve(),))

    def _enter(self, folder: Path, parts: tuple[str, ...], trail: tuple[Path, ...]) -> None:
        paths = sorted(folder.iterdir(), key=lambda path: path.name)
        with suppress(OSError, ValueError, LookupError, TypeError):  # most folders hold no results
            names = json.loads((folder / _RESULTS_RECORD).read_bytes())["digests"]
            # An export that was sorted by hand is still one. At the top, though, its folder may be the user's too.
            self._results.update(folder / (name.partition("/")[0] if parts else name) for name in names)
        for path in paths:
            if not (path.name.startswith((".", FOLDER_NAME)) or is_system_file(path.name) or path in self._results):
                self.tops.update(parts[:1])
                self._visit(path, (*parts, path.name), trail)
            if len(self.files) > MAX_VIDEOS:
                raise PipelineError(f"{self._root} holds more than the limit of {MAX_VIDEOS:,} videos; divide it")

    def _visit(self, path: Path, parts: tuple[str, ...], trail: tuple[Path, ...]) -> None:
        """Follows links, but none that leads back up `trail` or to a folder already seen under the same class."""
        entry, mode = Entry("/".join(parts), path), 0
        try:
            mode = path.stat().st_mode
            if stat.S_ISDIR(mode):
                real = path.resolve()
                if (parts[:2], real) not in self._seen and not any(ancestor.is_relative_to(real) for ancestor in trail):
                    self._seen.add((parts[:2], real))
                    self._enter(path, parts, (*trail, real))
            elif is_media(path) or (stat.S_ISREG(mode) and not is_non_media(path)):
                self.files.append(entry)
        except OSError as error:
            if stat.S_ISDIR(mode) or not (is_media(path) or is_non_media(path)):
                self._skip(entry, error)
            elif is_media(path):
                self.files.append(entry)  # to be skipped like any video that cannot be read

    def _skip(self, entry: Entry, error: OSError) -> None:
        is_dangling = not isinstance(error, PermissionError) and entry.path.is_symlink()
        is_at_class_level = len(entry.name.split("/")) <= 1 + bool(_side_of(entry))
        if is_dangling and is_at_class_level and not is_media(entry.path.readlink()):
            check_link(entry.path)
        self.skipped.append(Note(entry, f"cannot be read ({error.strerror})"))
