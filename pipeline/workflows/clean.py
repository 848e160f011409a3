"""Clean: remove from the cache what no collection still in use needs."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.stages.workspace import Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.lookup import is_folder
from pipeline.storage.outputs import Outcome
from pipeline.workflows.options import Options


@dataclass
class _Amount:
    size: int = 0
    files: int = 0

    def add(self, file: Path) -> None:
        self.size += file.stat().st_size
        self.files += 1

    def __str__(self) -> str:
        return f"{self.size / 1e6:,.1f} MB in {self.files:,} files"


def cache_folder(options: Options) -> Path:
    return Cache(options.workdir).root


def clean(workspace: Workspace, options: Options) -> Outcome:
    cache = workspace.cache
    if options.collection:
        raise PipelineError("Clean looks at every collection that uses the cache; leave --collection out")
    if not is_folder(cache.root):
        return Outcome([f"There is no cache at {cache.root}"])
    held, unused, folders = _Amount(), _Amount(), set[Path]()
    with cache.alone():
        needed = set(map(str, cache.needed_files()))  # there may be millions, and paths take more memory
        for file in cache.all_files():
            held.add(file)
            if str(file) not in needed:
                unused.add(file)
                if not options.dry_run:
                    file.unlink()
                    folders.add(file.parent)
        for folder in folders:
            with suppress(OSError):  # it is not empty
                os.removedirs(folder)  # with its emptied parents; the root stays, since it holds the locks
    verb = "Would remove" if options.dry_run else "Removed"
    return Outcome([f"The cache at {cache.root} holds {held}", f"{verb} {unused}"])
