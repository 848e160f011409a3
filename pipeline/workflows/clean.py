"""Clean: remove from the cache what no collection still in use needs."""

from contextlib import suppress
from pathlib import Path

from pipeline.errors import PipelineError
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.workflows.running import Options


def clean(workspace: Workspace, options: Options) -> Outcome:
    cache = workspace.cache
    if options.collection:
        raise PipelineError("Clean looks at every collection that uses the cache; leave --collection out")
    if not cache.root.is_dir():
        return Outcome([f"There is no cache at {cache.root}"])
    with cache.alone():
        sizes, needed = {file: file.stat().st_size for file in cache.all_files()}, set(cache.needed_files())
        unused = {file: size for file, size in sizes.items() if file not in needed}
        if not options.dry_run:
            for file in unused:
                file.unlink()
            for folder in {file.parent for file in unused}:
                with suppress(OSError):  # it is not empty
                    folder.rmdir()
    verb = "Would remove" if options.dry_run else "Removed"
    return Outcome([f"The cache at {cache.root} holds {_amount(sizes)}", f"{verb} {_amount(unused)}"])


def _amount(sizes: dict[Path, int]) -> str:
    return f"{sum(sizes.values()) / 1e6:,.1f} MB in {len(sizes):,} files"
