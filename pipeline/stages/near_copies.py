"""After Extract: find the videos that come from one recording, by their fingerprints."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Link
from pipeline.collection.near_copies import can_be_tested, join_takes
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Calls
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import Archive, read_value, write_value
from pipeline.storage.cache import entry_in
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.releases import SEARCHING, releases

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
    file = workspace.cache.file("links", key_of(_VERSION, releases(*SEARCHING), descriptors.summaries.name, digests))
    if not file.exists():
        with workspace.working(Stage.Extract, "Copies"):
            found = sorted(_search(workspace, descriptors.summaries, digests), reverse=True)
            write_value(
                file, [(digests[one], digests[other], sense, is_copy) for is_copy, _, sense, one, other in found]
            )
    clips, links = join_takes(clip_set.clips, [Link(*link) for link in read_value(file)])
    if can_be_tested(clip_set.clips) and not can_be_tested(clips):
        return replace(descriptors, clip_set=replace(clip_set, links=links, too_alike=True))
    return replace(descriptors, clip_set=replace(clip_set, clips=clips, links=links))


def _search(workspace: Workspace, folder: Path, digests: list[str]) -> Iterator[tuple[bool, float, str, int, int]]:
    """For each link: whether it is a copy, its strength, its sense, and the places of its videos."""
    run = partial(workspace.workers.run_all, "Find near-copies")
    nearest = run(nearest_videos, {sense: Call((folder, digests, sense)) for sense in _NEIGHBOURS})
    pairs, size = np.unique(np.sort(nearest["picture"][0]), axis=0), _VIDEOS_PER_CALL * _NEIGHBOURS["picture"]

    def comparison(start: int) -> Call:
        return Call((folder, [(digests[one], digests[other]) for one, other in pairs[start : start + size]]))

    for start, results in run(compare_pictures, Calls(range(0, len(pairs), size), comparison)).items():
        for (one, other), (scene, action) in zip(pairs[start : start + size].tolist(), results.tolist(), strict=True):
            if scene > _SAME_SCENE or action > _SAME_ACTION:
                yield action > _SAME_ACTION, scene / _SAME_SCENE, "picture", one, other

    for pair, likeness in zip(*nearest["sound"], strict=True):
        yield bool(likeness > _SAME_SOUND), float(likeness), "sound", int(pair.min()), int(pair.max())


def nearest_videos(folder: Path, digests: Sequence[str], sense: str) -> tuple[np.ndarray, np.ndarray]:
    """The places of like videos, (pairs, 2). Sounds are compared here too: only links are left, with their likeness."""
    from pipeline.media import fingerprints

    sketch = fingerprints.sound_sketch if sense == "sound" else fingerprints.picture_sketch
    places, levels = [], []
    # The index copies the sketches, and another graph would come of adding them in parts, so ours stay on disk.
    with write_errors(folder), tempfile.TemporaryFile(dir=folder) as file:
        for place, digest in enumerate(digests):
            if own := _read_print(entry_in(folder, digest), sense):
                file.write(sketch(own).astype(np.float32).tobytes())
                places.append(place)
                levels += [own["levels"]] if sense == "sound" else []
        if len(places) < 2:
            return np.zeros((0, 2), int), np.zeros(0)
        file.flush()
        sketches = np.asarray(np.memmap(file, np.float32, "r")).reshape(len(places), -1)
    rows = _nearest_rows(sketches, _NEIGHBOURS[sense])
    kept, likeness = rows >= 0, np.zeros(rows.shape)
    if sense == "sound":
        prints = [{"ripple": ripple, "levels": own} for ripple, own in zip(sketches, levels, strict=True)]
        usual = np.zeros(len(rows))
        for one, others in enumerate(rows):
            found = [fingerprints.sound_likeness(prints[one], prints[other]) for other in others[kept[one]]]
            likeness[one, kept[one]], usual[one] = found, _usual_likeness(found)
        kept &= likeness > np.clip(_SOUND_LEAD + (usual[:, None] + usual[rows]) / 2, _LIKE_SOUND, _SAME_SOUND)
    return np.array(places)[np.column_stack([kept.nonzero()[0], rows[kept]])], likeness[kept]


def _nearest_rows(vectors: np.ndarray, count: int) -> np.ndarray:
    """(vectors, count + 1), with -1 in place of each vector's own row and of those that were not found."""
    import faiss

    index = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = 48
    index.add(vectors)
    rows = index.search(vectors, count + 1)[1]
    rows[rows == np.arange(len(rows))[:, None]] = -1
    return rows


def _usual_likeness(likenesses: list[float]) -> float:
    """Of a video's neighbours after the nearest two."""
    return float(np.mean(sorted(likenesses)[:-2] or _UNRELATED_SOUND))


def compare_pictures(folder: Path, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
    """(pairs, 2): the likeness of their scenes, and of their actions."""
    from pipeline.media.fingerprints import action_likeness, scene_likeness

    read = cache(lambda digest: _read_print(entry_in(folder, digest), "picture"))
    prints = ([read(digest) for digest in pair] for pair in pairs)
    return np.array([(scene_likeness(*pair), action_likeness(*pair)) for pair in prints])


def _read_print(file: Path, sense: str) -> dict[str, np.ndarray]:
    with Archive(file) as archive:
        return {name.removeprefix(f"{sense}."): archive[name] for name in archive.names if name.startswith(f"{sense}.")}
