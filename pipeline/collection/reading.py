"""From the path that a user gives to the collection that it means."""

from pathlib import Path

from pipeline.collection.folders import read_folder
from pipeline.collection.manifest import read_manifest
from pipeline.collection.video import Collection, Video
from pipeline.errors import PipelineError

_MANIFEST_NAME = "labels.csv"
_MANIFEST_SUFFIXES = {".csv", ".tsv", ".txt"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods", ".numbers"}


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in _MANIFEST_SUFFIXES


def read_collection(path: Path) -> Collection:
    """A folder of class folders, a manifest, a folder that holds `labels.csv`, or one video."""
    if not path.exists():
        raise PipelineError(f"{path}: no such folder or file; check --collection")
    if path.is_dir():
        manifests = sorted(file for file in path.iterdir() if file.name.casefold() == _MANIFEST_NAME)
        return read_manifest(manifests[0]) if manifests else read_folder(path)
    if path.suffix.lower() in _WORKBOOK_SUFFIXES:
        raise PipelineError(f"{path} is a workbook; save its sheet as CSV")
    if is_manifest(path):
        return read_manifest(path)
    return Collection(path, [Video(path.name, path)])
