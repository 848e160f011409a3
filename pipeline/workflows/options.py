"""What a user can ask for. A field with a `Flag` is a flag of `video-rtm` and a parameter of the Luigi tasks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args

from pipeline.errors import SHORTEST_WINDOW, PipelineError
from pipeline.storage.files import key_of
from pipeline.storage.lookup import exists

_EXPORTS = "Any of folders, copies, clips, subtitles, timeline and xmp, with commas between"
_MOST_TOPICS = 100  # a report has room for the pictures of so many
_HIGHEST_RECALL = 0.999  # to promise 1 is to flag every clip


class UsageError(PipelineError):
    """The command line itself is wrong."""


class Flag:
    """`helps` names the tasks that take it, each with its help. With `shared`, all that read a collection do too."""

    name: str
    kind: type

    def __init__(
        self,
        metavar: str = "",
        shared: str = "",
        *,
        affects_cache: bool = True,
        affects_results: bool = True,
        **helps: str,
    ) -> None:
        self.metavar, self.shared, self.helps = metavar, shared, helps
        self.affects_cache, self.affects_results = affects_cache and affects_results, affects_results

    @property
    def spelling(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    def read(self, given: Sequence[Any]) -> Any:
        """Its value, from each of its occurrences on a command line."""
        if len(given) > 1:
            raise UsageError(f"{self.spelling} is given twice; keep one")
        if self.kind is bool:
            return bool(given)
        if given and not given[0].strip():  # such as cron's unset variable, which must not mean the default
            raise UsageError(f"{self.spelling} is empty; give it a value or leave it out")
        try:
            return self.kind(given[0]) if given else None
        except ValueError:
            raise UsageError(f"{self.spelling} is {given[0]!r}; give a {'whole ' * (self.kind is int)}number") from None


@dataclass(frozen=True)
class Options:
    """Paths are absolute."""

    task: str
    collection: Annotated[Path | None, Flag("PATH", "A folder of videos, or a CSV manifest")] = None
    workdir: Annotated[
        Path | None,
        Flag(
            "DIR",
            "Holds the cache. Default: your user cache folder",
            Clean="Holds the cache to clean. Default: your user cache folder",
        ),
    ] = None
    output_dir: Annotated[
        Path | None,
        Flag("DIR", "Where results go. Default: a folder of their own under ./rtm-results", affects_cache=False),
    ] = None
    config: Annotated[str | None, Flag("NAME_OR_FILE", "A preset's name, or a TOML settings file")] = None
    jobs: Annotated[int | None, Flag("N", "Cores to use. Default: all", affects_results=False)] = None
    cluster: Annotated[str | None, Flag("ADDRESS", "A Dask scheduler to work on", affects_results=False)] = None
    model: Annotated[
        Path | None,
        Flag(
            "FILE",
            Predict="A model.h5",
            Evaluate="Score this model.h5 on the labelled videos, or on those marked test, and fit nothing",
            Features="Count by the codebooks of this model.h5",
        ),
    ] = None
    window: Annotated[
        float | None,
        Flag(
            "SECONDS",
            Predict="Judge windows of this length, and join them into spans",
            Search="Search windows of this length",
        ),
    ] = None
    classes: Annotated[
        str | None, Flag("NAMES", Predict="In place of a model: names with commas between. Needs the pretrained extra")
    ] = None
    export: Annotated[
        str | None,
        Flag("KINDS", Predict=_EXPORTS, Events=_EXPORTS, Search=_EXPORTS, affects_cache=False),
    ] = None
    top: Annotated[
        int | None, Flag("N", Search="How many of the best to export and print. Default: 20", affects_cache=False)
    ] = None
    margin: Annotated[
        float | None,
        Flag(
            "SECONDS",
            Events="Kept before and after each exported clip. Default: 2",
            Import="Labelled before and after a point event. Default: 0.5",
            affects_cache=False,
        ),
    ] = None
    sensitivity: Annotated[
        float | None, Flag("FACTOR", Events="From 0.25, for only the plainest changes, to 4. Default: 1")
    ] = None
    mask: Annotated[
        str | None,
        Flag("REGIONS", Events="To ignore: left,top,width,height as shares of the frame, with ; between regions"),
    ] = None
    only: Annotated[
        str | None, Flag("CLASSES", Predict="Export only these classes, with commas between", affects_cache=False)
    ] = None
    recall: Annotated[
        float | None,
        Flag(
            "SHARE",
            Predict="Find this share of each class, such as 0.95, at the price of more false finds",
            affects_cache=False,
        ),
    ] = None
    like: Annotated[Path | None, Flag("VIDEO", Search="A video, to find others like it", affects_cache=False)] = None
    text: Annotated[str | None, Flag("WORDS", Search="What to look for, in English. Needs the pretrained extra")] = None
    said: Annotated[
        str | None, Flag("WORDS", Search="Spoken words to look for, in any language. Needs the pretrained extra")
    ] = None
    topics: Annotated[
        int | None,
        Flag(
            "N",
            Overview="How many topics to sort the pile into. Default: more for a larger pile, up to 40",
            Label="How many topics to offer, as in Overview",
            affects_cache=False,
        ),
    ] = None
    labels: Annotated[
        Path | None,
        Flag(
            "PATH",
            Label="The CSV manifest that keeps your labels. Default: labels.csv in the output folder",
            Import="A file or a folder from BORIS, ELAN, Raven, Audacity, LosslessCut, Label Studio or ActivityNet",
        ),
    ] = None
    tier: Annotated[
        str | None, Flag("NAMES", Import="The tiers or columns that hold the labels, with commas between, or all")
    ] = None
    frame_rate: Annotated[
        str | None,
        Flag("RATE", Import="At which frames were counted: a number, video for each one's own, or none for seconds"),
    ] = None
    unmarked: Annotated[
        str | None,
        Flag("CLASS", Import="The class, such as other, of the rest of each reviewed video. Default: no label"),
    ] = None
    unnamed: Annotated[str | None, Flag("CLASS", Import="The class of ranges that have no name")] = None
    port: Annotated[int | None, Flag("N", Label="The page's port. Default: any free one", affects_cache=False)] = None
    registry: Annotated[
        Path | None,
        Flag("DIR", Retrain="The folder that keeps every version and current.h5", Rollback="The folder of Retrain"),
    ] = None
    version: Annotated[
        int | None, Flag("N", Rollback="The version to make current. Default: the one that was current before")
    ] = None
    accept_loss: Annotated[
        bool, Flag(Retrain="Go on although a class, or many labelled videos, are gone", affects_cache=False)
    ] = False
    dry_run: Annotated[bool, Flag(Clean="Only say what would be removed")] = False
    append: Annotated[
        bool,
        Flag(Predict="Keep the rows of earlier runs, and judge only videos that they have not", affects_cache=False),
    ] = False
    list_key: str = ""  # of the videos under `collection` that a program listed

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise PipelineError(f"--jobs is {self.jobs}; give 1 or more, or leave it out to use every core")
        if self.top is not None and self.top < 1:
            raise PipelineError(f"--top is {self.top}; give 1 or more")
        if self.topics is not None and not 1 <= self.topics <= _MOST_TOPICS:
            raise PipelineError(f"--topics is {self.topics}; give 1 to {_MOST_TOPICS}")
        if self.port is not None and not 0 <= self.port < 2**16:
            raise PipelineError(f"--port is {self.port}; give 1024 to 65535, or leave it out")
        if self.window is not None and not SHORTEST_WINDOW <= self.window < float("inf"):
            raise PipelineError(f"--window is {self.window}; give {SHORTEST_WINDOW} seconds or more")
        if self.margin is not None and not 0 <= self.margin < float("inf"):
            raise PipelineError(f"--margin is {self.margin:g}; give 0 seconds or more")
        if self.recall is not None and not 0 < self.recall <= _HIGHEST_RECALL:
            raise PipelineError(
                f"--recall is {self.recall:g}; give a share above 0 and up to {_HIGHEST_RECALL}, such as 0.95"
            )

    @property
    def source(self) -> Path:
        if self.collection is None:
            raise PipelineError(
                f"{self.task} needs --collection PATH (with video-rtm, just PATH): a folder of videos or a manifest"
            )
        return self.collection

    @property
    def registry_folder(self) -> Path:
        if self.registry is None:
            raise PipelineError("--registry is missing; give the folder that keeps the model's versions")
        return self.registry

    @property
    def results_folder(self) -> Path:
        from platformdirs import user_data_path

        from pipeline.collection.reading import is_manifest  # help would wait for these

        if self.output_dir:
            return self.output_dir
        inside = Path.cwd().is_relative_to((self.source.parent if is_manifest(self.source) else self.source).resolve())
        name = re.sub(r"[^\w.-]+", "-", f"{self.task.lower()}-{self.source.stem[:40]}", flags=re.ASCII)
        parent = user_data_path("video-rtm") if inside else Path.cwd()  # never inside the collection
        # By its relative path, so that labels and appended rows are still found when both have been moved.
        relative = self.source.relative_to(parent) if self.source.is_relative_to(parent) else self.source
        by_absolute, by_relative = (
            parent / "rtm-results" / f"{name}-{key_of(str(path))[:6]}" for path in (self.source, relative)
        )
        return by_absolute if exists(by_absolute) else by_relative

    @property
    def cache_user(self) -> str:
        """Equal for runs of which `Clean` need keep only the latest one's files."""
        defaults = {flag.name: getattr(Options, flag.name) for flag in FLAGS if not flag.affects_cache}
        return key_of(repr(replace(self, **defaults, text=self.text and "any", said=self.said and "any")))


def _declared_flags() -> list[Flag]:
    flags = []
    for field in fields(Options):
        match get_args(field.type):
            case annotation, Flag() as flag:
                flag.name, flag.kind = field.name, (get_args(annotation) or [annotation])[0]
                flags.append(flag)
    return flags


FLAGS = _declared_flags()
