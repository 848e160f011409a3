"""From the path that a user gives to the collection that it means."""

from dataclasses import replace
from pathlib import Path

from pipeline.collection.entries import Collection, Entry
from pipeline.collection.folders import FindVideos, add_unlisted, check_link, read_folder
from pipeline.collection.manifest import read_manifest
from pipeline.collection.timecodes import ReadTimings
from pipeline.collection.workbooks import WORKBOOK_SUFFIXES
from pipeline.errors import PipelineError
from pipeline.storage.lookup import exists, is_folder

_MANIFEST_NAMES = ("labels.csv", "labels.xlsx")  # the first that a folder holds is used
_MANIFEST_SUFFIXES = {".csv", ".tsv", ".txt", ".list", ".lst", *WORKBOOK_SUFFIXES}


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in _MANIFEST_SUFFIXES


def manifests_in(folder: Path) -> list[Path]:
    """The one that is used comes first."""
    named = sorted(file for file in folder.iterdir() if file.name.casefold() in _MANIFEST_NAMES)
    return sorted(named, key=lambda file: _MANIFEST_NAMES.index(file.name.casefold()))


def read_collection(path: Path, find_videos: FindVideos, read_timings: ReadTimings | None = None) -> Collection:
    """A folder of class folders, a manifest, a folder that holds `labels.csv`, or one video.

    `find_videos` is called at most once, with the files whose names do not tell what they are.
    """
    check_link(path)
    if not exists(path):
        raise PipelineError(f"{path}: no such folder or file; check the path")
    if path.suffix.lower() == ".numbers":
        raise PipelineError(f"{path} is a Numbers document; save its sheet as CSV")
    if not is_folder(path):
        return read_manifest(path, read_timings) if is_manifest(path) else Collection(path, [Entry(path.name, path)])
    if not (named := manifests_in(path)):
        return read_folder(path, find_videos)
    manifest, *others = named
    check_link(manifest)
    collection = add_unlisted(read_manifest(manifest, read_timings), find_videos)
    unused = [f"{other} is not used, since {manifest.name} is" for other in others]
    return replace(collection, warnings=collection.warnings + unused)
