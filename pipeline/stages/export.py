"""Exports: videos sorted by class, their spans as clips or on a timeline, and subtitles and keywords for each."""

import html
import ntpath
import os
import re
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pipeline.collection import entries
from pipeline.collection.clips import Clip, ClipSet, Video
from pipeline.collection.entries import Span
from pipeline.collection.labels import plain
from pipeline.errors import PipelineError, explain
from pipeline.execution.progress import QUIET_SECONDS, progress_bar
from pipeline.execution.sandbox import Call
from pipeline.formats.predictions import Judged, Prediction
from pipeline.formats.timeline import write_timeline
from pipeline.modalities.pretrained.speech import Speech
from pipeline.settings import Features
from pipeline.stages.extract import extract
from pipeline.stages.scan import timings_of
from pipeline.stages.transcripts import SPEECH, transcript_of
from pipeline.stages.workspace import Workspace
from pipeline.storage import sidecars
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.lookup import exists
from pipeline.storage.outputs import Exports
from pipeline.storage.text import escape, say

FOLDERS = {"folders": "by-class"} | {kind: kind for kind in ("copies", "clips", "subtitles", "timeline", "xmp")}
BY_VIDEO = "subtitles", "xmp"  # one file holds all of a video's classes
BY_PATH = "folders", "xmp"  # made again when a video has moved
_UNSAFE = re.compile(r'[\x00-\x1f\udc80-\udcff/\\:*?"<>|]|^[. -]|[. ]$')  # on any usual file system, or in a command
_TRANSCRIPTS = "transcripts"
_LONGEST_NAME = 120  # bytes
type Limits = Mapping[Video, Collection[str]]  # the classes to export, of the videos that are not exported whole


def parse_exports(text: str | None) -> list[str]:
    kinds = re.findall(r"[^,\s]+", (text or "").casefold())
    if unknown := [kind for kind in kinds if kind not in FOLDERS]:
        raise PipelineError(f"--export has {unknown[0]!r}; choose from {', '.join(FOLDERS)}, with commas between")
    return [kind for kind in FOLDERS if kind in kinds]


def parse_only(text: str, classes: Sequence[str]) -> list[str]:
    """The classes that it names, as the model spells them."""
    known, chosen = {plain(name): name for name in classes}, set()
    words = text.split(",")
    while words:
        # A class's name may itself have commas.
        count = next((n for n in range(len(words), 0, -1) if plain(",".join(words[:n])) in known), 1)
        name, words = ",".join(words[:count]).strip(), words[count:]
        if plain(name) in known:
            chosen.add(known[plain(name)])
        elif name or not (words or chosen):
            raise PipelineError(f"--only has {name or text!r}; choose from {', '.join(classes)}, with commas between")
    return sorted(chosen)


def sources_of(kind: str, clip: Clip, classes: Collection[str] | None = None) -> list[str]:
    """What marks the exports of a video. An earlier link to its path now leads to this video too."""
    sources = {"folders": [clip.video.digest, str(clip.path)], "timeline": ["all videos"]}
    return narrowed(kind, sources.get(kind, [clip.video.digest]), classes)


def narrowed(kind: str, sources: list[str], classes: Collection[str] | None) -> list[str]:
    """The marks of only those classes' exports, so that a run replaces no more than it makes."""
    if classes is None:
        return sources
    by_file = [sorted(classes)] if kind in BY_VIDEO else [[name] for name in classes]
    return [key_of(source, names) for source in sources for names in by_file]


def export(
    workspace: Workspace,
    wanted: Mapping[str, Sequence[Judged]],
    folder: Path,
    limits: Mapping[str, Limits] | None = None,
    features: Features | None = None,
) -> tuple[Exports, list[str]]:
    """Make each kind of export of its clips, whose spans have one class each. Warns of files that were not made.

    If the `features` that judged them have speech, or else the settings do, subtitles come with transcripts.
    """
    exports, warnings = Exports(), []
    speech = next((each.speech for each in (features, workspace.settings) if each and SPEECH in each.modalities), None)
    for kind, judged in wanted.items():
        (top := folder / FOLDERS[kind]).mkdir()
        limit = limits[kind] if limits else {}
        job = _Job(workspace, top, judged, limit, speech)
        made = _MAKERS[kind](job)
        renewed = exports.renewed[top.name] = {
            source for item in judged for source in sources_of(kind, item.clip, limit.get(item.clip.video))
        }
        for target, (span, cause) in job.failures.items():
            warnings.append(f"{target.name} was not {cause}")
            target.unlink(missing_ok=True)
            renewed.difference_update(sources_of(kind, span.clip, limit.get(span.clip.video)))
        for file in made.keys() - job.failures.keys():
            clip = made[file].clip
            names = limit.get(clip.video, ()) if kind in BY_VIDEO else [made[file].predicted]
            # What stands in for a link may outlive its original, so another video at that path does not replace it.
            like = "copies" if kind == "folders" and not file.is_symlink() else kind
            sources = sources_of(like, clip) + sources_of(like, clip, names)
            exports.sources[file.relative_to(folder).as_posix()] = sources
        if kind == "xmp":
            exports.keywords.update(job.keywords)
    return exports, sorted(warnings)


type _Made = dict[Path, Prediction]  # each file, and a span that it is of


@dataclass(frozen=True)
class _Job:
    """One kind of export."""

    workspace: Workspace
    top: Path
    judged: Sequence[Judged]
    limit: Limits
    speech: Speech | None
    failures: dict[Path, tuple[Prediction, str]] = field(default_factory=dict)

    @cached_property
    def spans(self) -> list[Prediction]:
        return [
            span._replace(clip=replace(item.clip, span=span.clip.span or Span(0.0, item.seconds)))
            for item in self.judged
            for span in item.spans
            if item.clip.video not in self.limit or span.predicted in self.limit[item.clip.video]
        ]

    @cached_property
    def classes(self) -> dict[str, str]:
        return safe_names({span.predicted: span.predicted for item in self.judged for span in item.spans})

    @cached_property
    def stems(self) -> dict[Path, str]:
        return safe_names({item.clip.path: item.clip.path.stem for item in self.judged})

    @cached_property
    def keywords(self) -> dict[Path, sidecars.Keywords]:
        found = defaultdict(set)
        for span in self.spans:
            found[span.clip.path].add(span.predicted)
        clips = (item.clip for item in self.judged)
        return {clip.path: sidecars.Keywords(found[clip.path], self.limit.get(clip.video)) for clip in clips}

    def name_of(self, span: Prediction) -> str:
        """The suffix is how players and file managers know a video."""
        suffix = span.clip.path.suffix
        return self.stems[span.clip.path] + suffix[:1] + _UNSAFE.sub("_", suffix[1:])

    def by_class(self) -> _Made:
        return {self.top / self.classes[span.predicted] / self.name_of(span): span for span in self.spans}


def _folders(job: _Job) -> _Made:
    made = job.by_class()
    _copy_all(job, {link: span for link, span in made.items() if not _link(link, span.clip.path.absolute())})
    if not all(link.is_symlink() for link in made):
        say(f"Symbolic links cannot be made here, so {job.top.name} has hard links, or else copies")
    return made


def _link(link: Path, original: Path) -> bool:
    """Windows allows only hard links, unless in Developer Mode, and could never remove one to a read-only file."""
    link.parent.mkdir(exist_ok=True)
    with suppress(OSError):
        link.symlink_to(original)
    if not exists(link, follow_links=False) and os.access(original, os.W_OK):
        with suppress(OSError):
            link.hardlink_to(original.resolve())
    return exists(link, follow_links=False)


def _copies(job: _Job) -> _Made:
    _copy_all(job, made := job.by_class())
    return made


def _copy_all(job: _Job, copies: _Made) -> None:
    """They keep their originals' dates, by which file managers sort."""
    with progress_bar("Copy", len(copies), delay=QUIET_SECONDS) as bar:
        for target, span in copies.items():
            target.parent.mkdir(exist_ok=True)
            try:
                status = span.clip.path.stat()
                span.clip.path.open("rb").close()
            except OSError as error:  # any later one is put down to the results folder
                job.failures[target] = span, f"copied from {span.clip.name}: {explain(error)}"
                continue
            shutil.copyfile(span.clip.path, target)
            with suppress(OSError):
                os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
            bar.update()


def _clips(job: _Job) -> _Made:
    made, calls = {}, {}
    for span in job.spans:
        if times := span.clip.span:
            stamps = "_".join(_stamp(time).replace(":", "-") for time in times)
            target = job.top / job.classes[span.predicted] / f"{job.stems[span.clip.path]}_{stamps}.mp4"
            made[target], allowed = span, job.workspace.settings.videos.time_limit(times.end)
            reads = span.clip.path, job.top
            calls[target] = Call((span.clip.path, times, target), reads, times.end - times.start, allowed)
    for target, future in job.workspace.workers.map("Cut clips", cut_to_file, calls):
        if error := future.exception():
            job.failures[target] = made[target], f"cut from {made[target].clip.name}: {explain(error)}"
    return made


def _subtitles(job: _Job) -> _Made:
    cues = defaultdict(list)
    for span in sorted(job.spans, key=lambda span: (span.clip.span, span.predicted)):
        cues[span.clip.path].append((span.clip.span, span.predicted))
    whole = [Prediction(item.clip, "", 0.0) for item in job.judged if item.clip.video not in job.limit]
    made = {job.top / f"{job.stems[span.clip.path]}.vtt": span for span in whole + job.spans}
    for file, span in made.items():
        _write_cues(file, cues[span.clip.path])
    return made | _transcripts(job, list(made.values()))


def _transcripts(job: _Job, spans: Sequence[Prediction]) -> _Made:
    """Of those videos in which anything is said. They have a folder, where no video's name can take theirs."""
    if not job.speech or not spans:
        return {}
    clip_set = ClipSet(entries.Collection(job.top, []), [replace(span.clip, span=None) for span in spans], [])
    descriptors, made = extract(job.workspace, clip_set, Features(modalities=(SPEECH,), speech=job.speech)), {}
    unheard = {note.entry.path: note.reason for note in descriptors.clip_set.skipped}
    for span in spans:
        file = job.top / _TRANSCRIPTS / f"{job.stems[span.clip.path]}.vtt"
        if reason := unheard.get(span.clip.path):
            job.failures[file] = span, f"transcribed from {span.clip.name}: {reason}"
        elif cues := list(transcript_of(descriptors, span.clip.video).cues()):
            file.parent.mkdir(exist_ok=True)
            _write_cues(file, cues)
            made[file] = span
    return made


def _write_cues(file: Path, cues: Sequence[tuple[Span | None, str]]) -> None:
    blocks = (
        f"{' --> '.join(map(_stamp, span or ()))}\n{html.escape(escape(text), quote=False)}" for span, text in cues
    )
    file.write_text("\n\n".join(["WEBVTT", *blocks]) + "\n", encoding="utf-8")


def _timelines(job: _Job) -> _Made:
    """One for each class. Where a video cannot be read, the earlier timeline stays."""
    timings, problems = timings_of(job.workspace, job.top, [span.clip.path for span in job.spans])
    by_file = defaultdict(list)
    for span in job.spans:
        by_file[file := job.top / f"{job.classes[span.predicted]}.otio"].append(span)
        if problem := problems.get(span.clip.path):
            job.failures[file] = span, f"made, because of {span.clip.name}: {problem}"
    for file in by_file.keys() - job.failures.keys():
        spans = [(span.clip.path, span.clip.span) for span in by_file[file] if span.clip.span]
        write_timeline(file, by_file[file][0].predicted, spans, timings)
    return {file: spans[0] for file, spans in by_file.items()}


def _sidecars(job: _Job) -> _Made:
    """The results folder's own, which are there even for a video that can have none beside it."""
    made = {job.top / (job.name_of(span) + sidecars.SUFFIX): span for span in job.spans}
    for file, span in made.items():
        file.write_bytes(sidecars.sidecar(job.keywords[span.clip.path].found))
    return made


_MAKERS = dict(zip(FOLDERS, (_folders, _copies, _clips, _subtitles, _timelines, _sidecars), strict=True))


def safe_names[Key: Hashable](wanted: Mapping[Key, str]) -> dict[Key, str]:
    """File names that lead nowhere else, and differ even where letter case and Unicode's forms do not count."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name.casefold())

    names = {
        key: _UNSAFE.sub("_", os.fsencode(name)[:_LONGEST_NAME].decode(errors="ignore")) or "_"
        for key, name in wanted.items()
    }
    names = {key: "_" * ntpath.isreserved(name) + name for key, name in names.items()}  # Windows' devices, such as con
    uses = Counter(map(folded, names.values()))
    return {key: name if uses[folded(name)] == 1 else f"{name}~{key_of(str(key))[:10]}" for key, name in names.items()}


def cut_to_file(path: Path, span: Span, target: Path) -> None:
    from pipeline.media.cutting import cut

    with write_errors(target):
        target.parent.mkdir(exist_ok=True)
        file = target.open("wb")
    with file:
        cut(path, *span, file)


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def describe_exports(exports: Exports, kinds: Sequence[str], results: Path) -> list[str]:
    made = Counter(name.partition("/")[0] for name in exports.sources)
    return [f"Exported {made[FOLDERS[kind]]:,} file(s) to {results / FOLDERS[kind]}" for kind in kinds]
