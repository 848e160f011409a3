"""An OpenTimelineIO file, for video editors. It is plain JSON, and the library has no build for Python 3.14."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from pipeline.collection.entries import Span
from pipeline.collection.timecodes import Timing

_RATE_WITHOUT_PICTURE = 25.0


def write_timeline(path: Path, name: str, spans: Sequence[tuple[Path, Span]], timings: Mapping[Path, Timing]) -> None:
    """The spans one after another, on a track of pictures and one of sound."""
    rate = mode([timings[video].rate for video, _ in spans if timings[video].rate] or [_RATE_WITHOUT_PICTURE])
    tracks: dict[str, list[dict[str, Any]]] = {"Video": [], "Audio": []}
    for video, span in spans:
        timing = timings[video]
        clip = _clip(video, span, timing, timing.rate or rate)
        duration = clip["source_range"]["duration"]
        gap = _object("Gap", name="", source_range=_range(0, duration["value"], duration["rate"]))
        tracks["Video"].append(clip if timing.rate else gap)
        tracks["Audio"].append(clip if timing.has_sound else gap)
    children = [_object("Track", name=f"{kind} 1", kind=kind, children=items) for kind, items in tracks.items()]
    stack = _object("Stack", name="", children=children)
    timeline = _object("Timeline", name=name, global_start_time=_time(0, rate), tracks=stack)
    path.write_text(json.dumps(timeline, indent=1, ensure_ascii=False), encoding="utf-8", errors="replace")


def _clip(video: Path, span: Span, timing: Timing, rate: float) -> dict[str, Any]:
    """Editors find a frame by the video's own timecode, and a file by the clip's name. Resolve fails on file://."""
    frames, origin = max(timing.frames or round(timing.seconds * rate), 1), timing.first_frame
    first = min(round(span.start * rate), frames - 1)
    end = min(max(round(span.end * rate), first + 1), frames)
    whole = _range(origin, frames, rate)
    media = _object("ExternalReference", name=video.name, target_url=str(video.absolute()), available_range=whole)
    return _object(
        "Clip", name=video.name, source_range=_range(origin + first, end - first, rate), media_reference=media
    )


def _object(schema: str, **members: Any) -> dict[str, Any]:
    """In its first version, which every release reads."""
    return {"OTIO_SCHEMA": f"{schema}.1", "metadata": {}, **members}


def _range(first: float, frames: float, rate: float) -> dict[str, Any]:
    return {"OTIO_SCHEMA": "TimeRange.1", "start_time": _time(first, rate), "duration": _time(frames, rate)}


def _time(frame: float, rate: float) -> dict[str, Any]:
    return {"OTIO_SCHEMA": "RationalTime.1", "rate": rate, "value": float(frame)}
