"""Sorted videos: a folder of links for each class, each span as a file of its own, and subtitles."""

import html
import ntpath
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.collection.clips import Clip, Video
from pipeline.collection.entries import Span
from pipeline.collection.labels import plain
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
    return narrowed(kind, [clip.video.digest, str(clip.path)] if kind == "folders" else [clip.video.digest], classes)


def narrowed(kind: str, sources: list[str], classes: Collection[str] | None) -> list[str]:
    """The marks of only those classes' exports, so that a run replaces no more than it makes."""
    if classes is None:
        return sources
    by_file = [sorted(classes)] if kind == "subtitles" else [[name] for name in classes]
    return [key_of(source, names) for source in sources for names in by_file]


def export(
    workspace: Workspace,
    wanted: Mapping[str, Sequence[Judged]],
    folder: Path,
    limits: Mapping[str, Limits] | None = None,
) -> tuple[Exports, list[str]]:
    """Make each kind of export of its clips, whose spans have one class each. Warns of clips that could not be cut."""
    exports, warnings = Exports(), []
    for kind, judged in wanted.items():
        (top := folder / FOLDERS[kind]).mkdir()
        classes = safe_names({span.predicted: span.predicted for item in judged for span in item.spans})
        stems = safe_names({item.clip.path: item.clip.path.stem for item in judged})
        limit = limits[kind] if limits else {}
        spans = [
            span._replace(clip=replace(item.clip, span=span.clip.span or Span(0.0, item.seconds)))
            for item in judged
            for span in item.spans
            if item.clip.video not in limit or span.predicted in limit[item.clip.video]
        ]
        renewed = exports.renewed[top.name] = {
            source for item in judged for source in sources_of(kind, item.clip, limit.get(item.clip.video))
        }
        if kind == "folders":
            made = {
                top / classes[s.predicted] / (stems[s.clip.path] + _safe_suffix(s.clip.path)): s.clip for s in spans
            }
            for link, clip in made.items():
                _link(link, clip.path)
        elif kind == "subtitles":
            clips = [item.clip for item in judged if item.clip.video not in limit] + [span.clip for span in spans]
            made = {top / f"{stems[clip.path]}.vtt": clip for clip in clips}
            _write_subtitles(made, spans)
        else:
            made = {top / classes[s.predicted] / f"{stems[s.clip.path]}_{_times(s.clip)}.mp4": s.clip for s in spans}
            for target, cause in _cut_all(workspace, made):
                warnings.append(f"{target.name} was not cut from {made[target].name}: {cause}")
                clip = made.pop(target)
                renewed.difference_update(sources_of(kind, clip, limit.get(clip.video)))
        class_in = {name: predicted for predicted, name in classes.items()}
        for file, clip in made.items():
            names = limit.get(clip.video, ()) if kind == "subtitles" else [class_in[file.parent.name]]
            sources = sources_of(kind, clip) + sources_of(kind, clip, names)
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


def describe_exports(exports: Exports, kinds: Sequence[str], results: Path) -> list[str]:
    made = Counter(name.partition("/")[0] for name in exports.sources)
    return [f"Exported {made[FOLDERS[kind]]:,} file(s) to {results / FOLDERS[kind]}" for kind in kinds]
