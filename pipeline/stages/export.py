"""Sorted videos: a folder of links for each class, each span as a file of its own, and subtitles."""

import html
import ntpath
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.errors import PipelineError, explain
from pipeline.execution.sandbox import Call
from pipeline.formats.predictions import Judged, Prediction
from pipeline.stages.workspace import Workspace
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.outputs import Exports
from pipeline.storage.text import escape

FOLDERS = {"folders": "by-class", "clips": "clips", "subtitles": "subtitles"}
_UNSAFE = re.compile(r'[\x00-\x1f\udc80-\udcff/\\:*?"<>|]|^[. -]|[. ]$')  # on any usual file system, or in a command
_LONGEST_NAME = 120  # bytes


def parse_exports(text: str | None) -> list[str]:
    kinds = re.findall(r"[^,\s]+", (text or "").casefold())
    if unknown := [kind for kind in kinds if kind not in FOLDERS]:
        raise PipelineError(f"--export has {unknown[0]!r}; choose from {', '.join(FOLDERS)}, with commas between")
    return [kind for kind in FOLDERS if kind in kinds]


def export(workspace: Workspace, wanted: Mapping[str, Sequence[Judged]], folder: Path) -> tuple[Exports, list[str]]:
    """Make each kind of export of its clips, whose spans have one class each. Warns of clips that could not be cut."""
    exports, warnings = Exports(), []
    for kind, judged in wanted.items():
        (top := folder / FOLDERS[kind]).mkdir()
        classes = safe_names({span.predicted: span.predicted for item in judged for span in item.spans})
        stems = safe_names({item.clip.path: item.clip.path.stem for item in judged})
        spans = [
            span._replace(clip=replace(item.clip, span=span.clip.span or Span(0.0, item.seconds)))
            for item in judged
            for span in item.spans
        ]
        renewed = exports.renewed[top.name] = {item.clip.video.digest for item in judged}
        if kind == "folders":
            made = {
                top / classes[s.predicted] / (stems[s.clip.path] + _safe_suffix(s.clip.path)): s.clip for s in spans
            }
            for link, clip in made.items():
                _link(link, clip.path)
            renewed.update(str(item.clip.path) for item in judged)  # an earlier link to one now leads to this video
        elif kind == "subtitles":
            made = {top / f"{stems[item.clip.path]}.vtt": item.clip for item in judged}
            _write_subtitles(made, spans)
        else:
            made = {top / classes[s.predicted] / f"{stems[s.clip.path]}_{_times(s.clip)}.mp4": s.clip for s in spans}
            for target, cause in _cut_all(workspace, made):
                warnings.append(f"{target.name} was not cut from {made[target].name}: {cause}")
                renewed.discard(made.pop(target).video.digest)
        for file, clip in made.items():
            sources = [clip.video.digest, str(clip.path)] if kind == "folders" else [clip.video.digest]
            exports.sources[file.relative_to(folder).as_posix()] = sources
    return exports, sorted(warnings)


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


def _safe_suffix(path: Path) -> str:
    """With its dot, by which players and file managers know a video."""
    return path.suffix[:1] + _UNSAFE.sub("_", path.suffix[1:])


def _times(clip: Clip) -> str:
    return "_".join(_stamp(time).replace(":", "-") for time in clip.span or ())


def _cut_all(workspace: Workspace, clips: Mapping[Path, Clip]) -> list[tuple[Path, str]]:
    """Gives the files that could not be made, and why."""
    calls, failures = {}, []
    for target, clip in clips.items():
        if span := clip.span:
            allowed = workspace.settings.videos.time_limit(span.end)
            reads = clip.path, target.parents[1]
            calls[target] = Call((clip.path, span, target), reads, span.end - span.start, allowed)
    for target, future in workspace.workers.map("Cut clips", cut_to_file, calls):
        if error := future.exception():
            failures.append((target, explain(error)))
            target.unlink(missing_ok=True)
    return failures


def _link(link: Path, original: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    try:
        link.symlink_to(original.absolute())
    except OSError as error:
        raise PipelineError(
            f"cannot make a link to {original} ({error.strerror}); "
            "use an --output-dir on a drive that has symbolic links, or --export clips"
        ) from None


def _write_subtitles(files: Mapping[Path, Clip], spans: Sequence[Prediction]) -> None:
    cues = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.clip.span, span.predicted)):
        times = " --> ".join(map(_stamp, span.clip.span or ()))
        cues[span.clip.path].append(f"{times}\n{html.escape(escape(span.predicted), quote=False)}")
    for file, clip in files.items():
        file.write_text("\n\n".join(["WEBVTT", *cues[clip.path]]) + "\n", encoding="utf-8")


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
