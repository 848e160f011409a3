"""What all jobs do alike: run the stages in order, mend a damaged cache and publish results."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import ClassVar, TypeVar

from platformdirs import user_data_path

from pipeline.collection.labels import check_classes, check_labels
from pipeline.collection.reading import is_manifest, read_collection
from pipeline.collection.video import Collection, Video
from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.execution.workers import Workers
from pipeline.importers import holds_ready_counts, read_ready_counts
from pipeline.limits import SHORTEST_WINDOW
from pipeline.progress import say
from pipeline.settings import Features, load_settings
from pipeline.stages.base import STAGES, Stage, Workspace
from pipeline.stages.fit import Fit
from pipeline.stages.quantise import Quantise
from pipeline.stages.scan import find_videos
from pipeline.stages.sources import Counter, ReadyCounts, Source, VideoSource
from pipeline.storage.cache import Cache
from pipeline.storage.files import key_of
from pipeline.storage.outputs import Outcome, OutputFolder
from pipeline.storage.text import escape

RESULTS_VERSION = 1  # raise it when the same model and counts would give other result files
Result = TypeVar("Result")


@dataclass(frozen=True)
class Options:
    """The command line. Paths are absolute."""

    collection: Path | None = None
    workdir: Path | None = None
    output_dir: Path | None = None
    config: str | None = None
    jobs: int | None = None
    cluster: str | None = None
    model: Path | None = None
    window: float | None = None
    registry: Path | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise PipelineError(f"--jobs is {self.jobs}; give 1 or more, or leave it out to use every core")
        if self.window is not None and not SHORTEST_WINDOW <= self.window < float("inf"):
            raise PipelineError(f"--window is {self.window}; give {SHORTEST_WINDOW} seconds or more")


class Job(ABC):
    """Its properties are worked out on first use, and only once the stages that they rest on are done."""

    files: ClassVar[tuple[str, ...]]  # what `write` makes
    takes_ready_counts: ClassVar[bool] = False
    uses_classifier: ClassVar[bool] = True

    def __init__(self, options: Options) -> None:
        self.options = options
        self.name = type(self).__name__
        self.workspace = Workspace(
            load_settings(options.config), Cache(options.workdir), Workers(options.jobs, options.cluster)
        )
        self.settings = self.workspace.settings

    @property
    def features(self) -> Features:
        return self.settings

    @property
    @abstractmethod
    def counters(self) -> Sequence[Counter]: ...

    @property
    def fits(self) -> Sequence[Fit]:
        return []

    @abstractmethod
    def write(self, folder: Path) -> Outcome:
        """Put `files` in an empty folder."""

    def check(self, videos: Sequence[Video]) -> None:
        """Refuse a collection that this job cannot use, before any time is spent on it."""
        self.check_trainable(videos)

    def check_trainable(self, videos: Sequence[Video]) -> None:
        check_labels(self.collection_path, videos)
        check_classes(self.collection_path, videos)

    @property
    def collection_path(self) -> Path:
        if self.options.collection is None:
            raise PipelineError(f"{self.name} needs --collection: a folder of videos or a CSV manifest")
        return self.options.collection

    def read_collection(self) -> Collection:
        if holds_ready_counts(self.collection_path):
            raise PipelineError(f"{self.collection_path} holds ready counts, but {self.name} needs videos")
        collection = read_collection(self.collection_path, find_videos)
        for warning in collection.warnings:  # at once, since they can explain an error that follows
            say(f"warning: {escape(warning)}")
        return collection

    @cached_property
    def source(self) -> Source:
        if self.takes_ready_counts and holds_ready_counts(self.collection_path):
            return ReadyCounts(*read_ready_counts(self.collection_path))
        return self.video_source

    @cached_property
    def video_source(self) -> VideoSource:
        collection = self.read_collection()
        # Until the files are hashed, a video's path stands for its content.
        self.check([replace(video, digest=os.path.normpath(video.path)) for video in collection.videos])
        return VideoSource(self.workspace, collection, self.features)

    @cached_property
    def output(self) -> OutputFolder:
        if self.options.output_dir:
            return OutputFolder(self.options.output_dir)
        collection = self.collection_path
        inside = Path.cwd().is_relative_to((collection.parent if is_manifest(collection) else collection).resolve())
        name = re.sub(r"[^\w.-]+", "-", f"{self.name.lower()}-{collection.stem[:40]}", flags=re.ASCII)
        parent = user_data_path("video-rtm") if inside else Path.cwd()  # never inside the collection
        return OutputFolder(parent / "rtm-results" / f"{name}-{key_of(str(collection))[:6]}")

    def stages(self, name: str) -> Sequence[Stage]:
        if name == "Codebook":
            return [codebook for counter in self.counters for codebook in counter.codebooks.values()]
        if name == "Quantise":
            return [counter for counter in self.counters if isinstance(counter, Quantise)]
        return self.fits if name == "Fit" else self.source.stages(name)

    def is_done(self, last: str = STAGES[-1]) -> bool:
        """Whether every stage up to `last` is."""
        return all(stage.is_done() for name in STAGES[: STAGES.index(last) + 1] for stage in self.stages(name))

    def run(self, last: str = STAGES[-1]) -> None:
        """Do what is left of every stage up to `last`."""
        self.output.check_free(self.files)
        self.mending(lambda: self.run_stages(last))

    def outcome(self) -> Outcome | None:
        """That of an earlier run, if its results are those of the current inputs."""
        return self.output.outcome(self._results_key()) if self.is_done() else None

    def finish(self) -> Outcome:
        """Do all that is left, and write the results."""

        def publish() -> Outcome:
            self.run_stages()
            return self.output.publish(self._results_key(), self.write)

        return self.mending(publish)

    def close(self) -> None:
        self.workspace.workers.close()
        with suppress(PipelineError):  # a full disk must not turn a finished run into a failure
            self._record_use()

    def warnings(self) -> list[str]:
        skipped = [f"skipped {note}" for note in self.source.skipped]
        return skipped + [f"used only part of {note}" for note in self.source.partial()]

    def inputs(self) -> list[object]:
        """JSON values that tell this run's videos and settings from any others."""
        videos = [(v.name, v.digest, v.label, v.group, v.split, v.attributes) for v in self.source.videos]
        return [videos, [(note.video.name, note.reason) for note in self.source.skipped], self.settings.model_dump()]

    def mending(self, work: Callable[[], Result]) -> Result:
        """Do `work`; if it meets a damaged cache file, clear all such files away and do it again."""
        with self.workspace.cache.in_use():
            for _ in STAGES:  # each try can uncover damage one stage further on
                try:
                    return work()
                except DamagedCacheError:
                    say("The cache has damaged files; they are being made again")
                    self.workspace.cache.remove_damaged(self._digests().values())
                    self._forget()
            return work()

    def run_stages(self, last: str = STAGES[-1]) -> None:
        for name in STAGES[: STAGES.index(last) + 1]:
            while stage := next((stage for stage in self.stages(name) if not stage.is_done()), None):
                with self.workspace.timing(name), ThreadPoolExecutor(1) as meanwhile:
                    if name == "Extract" and self.uses_classifier and not self.options.cluster:
                        meanwhile.submit(import_module, "rtm")  # a second's work, while this process only waits
                    stage.run()
                self._record_use()

    def _results_key(self) -> str:
        made = [counter.key for counter in self.counters], [fit.file.name for fit in self.fits]
        return key_of(RESULTS_VERSION, self.name, str(self.collection_path), made, self.inputs())

    def _digests(self) -> dict[str, str]:
        source = vars(self).get("video_source")
        return (
            {str(video.path): video.digest for video in source.scan.videos} if source and source.scan.is_done() else {}
        )

    def _record_use(self) -> None:
        digests = self._digests()
        if digests or isinstance(vars(self).get("source"), ReadyCounts):
            options = self.options
            user = key_of(
                self.name,
                *map(str, (self.collection_path, options.config, options.model, options.window, options.registry)),
            )
            self.workspace.cache.record_use(user, self.collection_path, digests)

    def _forget(self) -> None:
        """Drop every cached property, so that each is worked out again from what is on disk now."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)
