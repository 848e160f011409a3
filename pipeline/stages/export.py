"""Sorted videos: a folder of links for each class, each span as a file of its own, and subtitles."""

import html
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.errors import PipelineError, explain
from pipeline.execution.sandbox import Call
from pipeline.formats.predictions import Answer
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Workspace
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.text import escape

FOLDERS = {"folders": "by-class", "clips": "clips", "subtitles": "subtitles"}
_UNSAFE = re.compile(r'[\x00-\x1f\udc80-\udcff/\\:*?"<>|]|^[. -]|[. ]$')  # on any usual file system, or in a command
_LONGEST_NAME = 120  # bytes


def parse_exports(text: str | None) -> list[str]:
    kinds = re.findall(r"[^,\s]+", (text or "").casefold())
    if unknown := [kind for kind in kinds if kind not in FOLDERS]:
        raise PipelineError(f"--export has {unknown[0]!r}; choose from {', '.join(FOLDERS)}, with commas between")
    return [kind for kind in FOLDERS if kind in kinds]


def export(
    workspace: Workspace, descriptors: Descriptors, spans: Sequence[Answer], kinds: Sequence[str], folder: Path
) -> list[str]:
    """Each of `spans` has one class. Gives a warning for each clip that could not be cut."""
    classes = safe_names({span.predicted: span.predicted for span in spans})
    stems = safe_names({clip.path: clip.path.stem for clip in descriptors.clip_set.clips})
    for kind in kinds:
        (folder / FOLDERS[kind]).mkdir()
    if "folders" in kinds:
        for name, path in {(span.predicted, span.clip.path) for span in spans}:
            _link(folder / FOLDERS["folders"] / classes[name] / (stems[path] + _safe_suffix(path)), path)
    if "subtitles" in kinds:
        cues = defaultdict(list)
        for span in spans:
            cues[span.clip.path].append((descriptors.span(span.clip), span.predicted))
        for path, stem in stems.items():
            (folder / FOLDERS["subtitles"] / f"{stem}.vtt").write_text(_web_vtt(cues[path]), encoding="utf-8")
    clips = {
        folder / FOLDERS["clips"] / classes[span.predicted] / f"{stems[span.clip.path]}_{times}.mp4": span.clip
        for span in spans
        if "clips" in kinds and (times := "_".join(_stamp(t).replace(":", "-") for t in descriptors.span(span.clip)))
    }
    return _cut_all(workspace, descriptors, clips)


def safe_names[Key: Hashable](wanted: Mapping[Key, str]) -> dict[Key, str]:
    """File names that lead nowhere else, and differ even where letter case and Unicode's forms do not count."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", name.casefold())

    names = {
        key: _UNSAFE.sub("_", os.fsencode(name)[:_LONGEST_NAME].decode(errors="ignore")) or "_"
        for key, name in wanted.items()
    }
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


def _cut_all(workspace: Workspace, descriptors: Descriptors, clips: Mapping[Path, Clip]) -> list[str]:
    calls, warnings = {}, []
    for target, clip in clips.items():
        span = descriptors.span(clip)
        allowed = workspace.settings.videos.time_limit(span.end)
        calls[target] = Call((clip.path, span, target), (clip.path, target.parents[1]), span.end - span.start, allowed)
    for target, future in workspace.workers.map("Cut clips", cut_to_file, calls):
        if error := future.exception():
            warnings.append(f"{target.name} was not cut from {clips[target].name}: {explain(error)}")
            target.unlink(missing_ok=True)
    return sorted(warnings)


def _link(link: Path, original: Path) -> None:
    link.parent.mkdir(exist_ok=True)
    try:
        link.symlink_to(original.absolute())
    except OSError as error:
        raise PipelineError(
            f"cannot make a link to {original} ({error.strerror}); "
            "use an --output-dir on a drive that has symbolic links, or --export clips"
        ) from None


def _web_vtt(cues: Sequence[tuple[Span, str]]) -> str:
    blocks = [
        f"{_stamp(start)} --> {_stamp(end)}\n{html.escape(escape(name), quote=False)}"
        for (start, end), name in sorted(cues)
    ]
    return "\n\n".join(["WEBVTT", *blocks]) + "\n"


def _stamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
