"""The export that the page asks for and the workflow makes, in its own thread."""

from collections.abc import Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from pipeline.pages.labelling.labels import Snapshot
from pipeline.stages.export import FOLDERS
from pipeline.storage.lookup import exists

_TITLES = {
    "folders": "A folder of links for each class",
    "copies": "A folder of copies for each class, for a stick or a cloud folder",
    "clips": "Each span as a clip of its own",
    "subtitles": "Subtitles",
    "timeline": "A timeline for Resolve or Premiere",
    "xmp": "Keywords in XMP files beside your videos, for photo libraries",
}


class Export:
    def __init__(self, folder: Path) -> None:
        self.wanted = SimpleQueue[list[str]]()
        self.outcome: dict[str, Any] = {"status": "none"}
        self._kinds = [kind for kind, name in FOLDERS.items() if exists(folder / name)] or ["folders"]
        self._labels: Snapshot | None = None

    def start(self, kinds: Sequence[str], now: Snapshot) -> None:
        if self.outcome["status"] != "running":
            self.outcome, self._kinds, self._labels = {"status": "running"}, list(kinds), now
            self.wanted.put(self._kinds)

    def summary(self, now: Snapshot) -> dict[str, Any]:
        summary = self.outcome | {
            "kinds": [{"kind": k, "title": _TITLES.get(k, k), "chosen": k in self._kinds} for k in FOLDERS]
        }
        then = self._labels
        if summary["status"] == "done" and then and (then.marks, then.classes) != (now.marks, now.classes):
            summary["status"] = "outdated"
        return summary
