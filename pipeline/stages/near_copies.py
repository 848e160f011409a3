"""After Extract: find the videos that come from one recording, by their fingerprints."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.collection.clips import Link
from pipeline.collection.near_copies import can_be_tested, join_takes
from pipeline.execution.sandbox import Call
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import Archive, read_value, write_value
from pipeline.storage.files import key_of

_VERSION = 1  # raise it when the same fingerprints would give other links
_NEIGHBOURS = {"picture": 3, "sound": 10}
_VIDEOS_PER_CALL = 100
_SAME_SCENE = 9.0
_SAME_ACTION = 0.9
_SAME_SOUND = 2.4
# Rain is much like other rain, so another cut of one take must also stand out from the sounds that come next.
_LIKE_SOUND, _SOUND_LEAD, _UNRELATED_SOUND = 0.4, 1.1, -0.5


@once
def find_near_copies(workspace: Workspace, descriptors: Descriptors) -> Descriptors:
    """The same, but each clip knows its take."""
    clip_set = descriptors.clip_set
    videos = sorted({clip.video for clip in clip_set.clips}, key=lambda video: video.digest)
    if len(videos) < 2 or not workspace.settings.videos.find_near_copies:
        return descriptors
    digests = [video.digest for video in videos]
    file = workspace.cache.file("links", key_of(_VERSION, descriptors.summaries.name, digests))
    if not file.exists():
        with workspace.working(Stage.Extract, "Copies"):
            found = sorted(_search(workspace, [descriptors.summary_file(video) for video in videos]), reverse=True)
            write_value(
                file, [(digests[one], digests[other], sense, is_copy) for is_copy, _, sense, one, other in found]
            )
    clips, links = join_takes(clip_set.clips, [Link(*link) for link in read_value(file)])
    if can_be_tested(clip_set.clips) and not can_be_tested(clips):
        return replace(descriptors, clip_set=replace(clip_set, links=links, too_alike=True))
    return replace(descriptors, clip_set=replace(clip_set, clips=clips, links=links))


def _search(workspace: Workspace, files: list[Path]) -> Iterator[tuple[bool, float, str, int, int]]:
    """For each link: whether it is a copy, its strength, its sense, and the places of its videos."""

    def run(function: Callable[..., Any], calls: dict[Any, Call]) -> dict[Any, Any]:
        return workspace.workers.run_all("Find near-copies", function, calls)

    nearest = run(nearest_videos, {sense: Call((files, sense)) for sense in _NEIGHBOURS})
    pairs = sorted(
        {(min(one, other), max(one, other)) for one, others in nearest["picture"].items() for other in others}
    )
    size = _VIDEOS_PER_CALL * _NEIGHBOURS["picture"]
    parts = {start: pairs[start : start + size] for start in range(0, len(pairs), size)}
    calls = {start: Call(([(files[one], files[other]) for one, other in part],)) for start, part in parts.items()}
    for start, results in run(compare_pictures, calls).items():
        for pair, (scene, action) in zip(parts[start], results, strict=True):
            if scene > _SAME_SCENE or action > _SAME_ACTION:
                yield action > _SAME_ACTION, scene / _SAME_SCENE, "picture", *pair

    sounds = nearest["sound"]
    usual = {one: _usual_likeness(list(others.values())) for one, others in sounds.items()}
    for one, others in sounds.items():
        for other, likeness in others.items():
            if likeness > min(_SAME_SOUND, max(_LIKE_SOUND, _SOUND_LEAD + (usual[one] + usual[other]) / 2)):
                yield likeness > _SAME_SOUND, likeness, "sound", min(one, other), max(one, other)


def _usual_likeness(likenesses: list[float]) -> float:
    """Of a video's neighbours after the nearest two."""
    return float(np.mean(sorted(likenesses)[:-2] or _UNRELATED_SOUND))


def nearest_videos(files: Sequence[Path], sense: str) -> dict[int, dict[int, float]]:
    """For each video that has the sense, those most like it, each with its likeness if that is a sound's."""
    import faiss

    from pipeline.media import fingerprints

    sketch = fingerprints.sound_sketch if sense == "sound" else fingerprints.picture_sketch
    sketches, sounds = {}, {}
    for place, file in enumerate(files):
        if own := _read_print(file, sense):
            sketches[place], sounds[place] = sketch(own).astype(np.float32), own if sense == "sound" else {}
    if len(sketches) < 2:
        return {}
    places, vectors = list(sketches), np.stack(list(sketches.values()))
    index = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = 48
    index.add(vectors)
    nearest = {}
    for one, rows in zip(places, index.search(vectors, _NEIGHBOURS[sense] + 1)[1].tolist(), strict=True):
        others = [places[row] for row in rows if row >= 0 and places[row] != one]
        nearest[one] = {
            other: fingerprints.sound_likeness(sounds[one], sounds[other]) if sounds[one] else 0 for other in others
        }
    return nearest


def compare_pictures(pairs: Sequence[tuple[Path, Path]]) -> list[tuple[float, float]]:
    from pipeline.media.fingerprints import action_likeness, scene_likeness

    prints = ([_read_print(file, "picture") for file in pair] for pair in pairs)
    return [(scene_likeness(*pair), action_likeness(*pair)) for pair in prints]


@lru_cache(maxsize=1000)
def _read_print(file: Path, sense: str) -> dict[str, np.ndarray]:
    with Archive(file) as archive:
        return {name.removeprefix(f"{sense}."): archive[name] for name in archive.names if name.startswith(f"{sense}.")}
