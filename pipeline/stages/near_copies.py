"""After Extract: find the videos that come from one recording, by their fingerprints."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Link
from pipeline.collection.near_copies import can_be_tested, copies_left_out, join_takes
from pipeline.collection.splitting import DisjointSets
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Calls
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace, once
from pipeline.storage.archive import Archive, read_value, write_value
from pipeline.storage.cache import entry_in
from pipeline.storage.files import key_of, write_errors
from pipeline.storage.releases import SEARCHING, releases

LINKS_VERSION = 3  # raise it when the same fingerprints would give other links
_NEIGHBOURS = {"picture": 3, "sound": 10}
_VIDEOS_PER_CALL = 100
_FINGERPRINTS_KEPT = 64  # that of a long video takes megabytes
_SAME_SCENE = 9.0
_SAME_ACTION = 0.9
_SAME_SOUND = 2.4
# Rain is much like other rain, so another cut of one take must also stand out from the sounds that come next.
_SIMILAR_SOUND, _SOUND_LEAD, _UNRELATED_SOUND = 0.4, 1.1, -0.5
_RELATED = 0.75  # a similarity of moments, which copies reach and one in 200 other videos of a class
_STANDS_OUT = 0.2  # a difference between two such similarities
_ANOTHER_SCENE = 0.5  # likewise
_MOST_COPIES = 4  # a sound that more other videos have is taken for a soundtrack
type Pair = tuple[int, int]  # of indices of videos


class _ScoredLink(NamedTuple):
    """A link. The best is the greatest."""

    is_copy: bool
    strength: float
    sense: str
    pair: Pair


class _PictureMatch(NamedTuple):
    """The similarities of two videos' pictures."""

    scene: float
    action: float
    covered: tuple[float, float]  # for each, how well the other matches three quarters of its moments
    least: tuple[float, float]  # likewise, nine tenths. Of a short video's six moments, a quarter may be just one.
    best: float  # of any two moments
    chance: float  # that a quarter of all pairs of moments exceed

    @property
    def have_more(self) -> list[bool]:
        """For each, whether much of it is unlike the other, beside a part that they share."""
        return [
            covered < min(_RELATED, self.best - _STANDS_OUT) or least < self.best - _ANOTHER_SCENE
            for covered, least in zip(self.covered, self.least, strict=True)
        ]

    @property
    def same_shots(self) -> bool:
        return min(self.covered) > self.chance + _STANDS_OUT

    @property
    def are_related(self) -> bool:
        return max(self.covered) > _RELATED or self.same_shots


@once
def find_near_copies(workspace: Workspace, descriptors: Descriptors) -> Descriptors:
    """The same, but each clip knows its take."""
    clip_set = descriptors.clip_set
    videos = sorted({clip.video for clip in clip_set.clips}, key=lambda video: video.digest)
    if len(videos) < 2 or not workspace.settings.videos.find_near_copies:
        return descriptors
    digests = [video.digest for video in videos]
    key = key_of(LINKS_VERSION, releases(*SEARCHING), descriptors.summaries.name, digests)
    file = workspace.cache.file("links", key)
    if not file.exists():
        with workspace.working(Stage.Extract, "Copies"):
            found = _search(workspace, descriptors.summaries, digests)
            write_value(
                file, [(digests[one], digests[other], sense, is_copy) for is_copy, _, sense, (one, other) in found]
            )
    clips, links = join_takes(clip_set.clips, all_links := [Link(*link) for link in read_value(file)])
    clip_set = replace(clip_set, links=links, loose_copies=copies_left_out(all_links, links))
    if can_be_tested(clip_set.clips) and not can_be_tested(clips):
        return replace(descriptors, clip_set=replace(clip_set, too_alike=True))
    return replace(descriptors, clip_set=replace(clip_set, clips=clips))


def _search(workspace: Workspace, folder: Path, digests: list[str]) -> list[_ScoredLink]:
    """The links, best first."""
    run = partial(workspace.workers.run_all, "Find near-copies")
    nearest = run(nearest_videos, {sense: Call((folder, digests, sense)) for sense in _NEIGHBOURS})
    sounds = {(int(pair.min()), int(pair.max())): float(value) for pair, value in zip(*nearest["sound"], strict=True)}
    pairs = sorted({(int(pair.min()), int(pair.max())) for pair in nearest["picture"][0]}.union(sounds))
    size = _VIDEOS_PER_CALL * _NEIGHBOURS["picture"]

    def comparison(start: int) -> Call:
        return Call((folder, [(digests[one], digests[other]) for one, other in pairs[start : start + size]]))

    pictures, parts = dict[Pair, _PictureMatch](), dict[Pair, int]()
    for start, results in run(compare_pictures, Calls(range(0, len(pairs), size), comparison)).items():
        for pair, (have_more, compared) in zip(pairs[start : start + size], results, strict=True):
            if compared:
                pictures[pair] = compared
            if sum(have_more) == 1:
                parts[pair] = pair[have_more.index(False)]
    found = [
        _ScoredLink(match.action > _SAME_ACTION, match.scene / _SAME_SCENE, "picture", pair)
        for pair, match in pictures.items()
        # If both have more, they share only an intro, an advert or the credits.
        if (match.scene > _SAME_SCENE or match.action > _SAME_ACTION) and (match.same_shots or not all(match.have_more))
    ]
    found += [
        _ScoredLink(sounds[pair] > _SAME_SOUND, sounds[pair], "sound", pair)
        for pair in _confirmed_by_pictures(sounds, pictures)
    ]
    return _without_bridges(sorted(found, reverse=True), parts)


def _confirmed_by_pictures(sounds: Mapping[Pair, float], pictures: Mapping[Pair, _PictureMatch]) -> list[Pair]:
    """The pairs of similar sound that their pictures, if both have one, agree with.

    A soundtrack is common, or goes mostly with unrelated pictures. Of its many pairs, some look alike by chance.
    """
    compared, votes = sounds.keys() & pictures.keys(), Counter[int]()
    copies = Counter(video for pair in compared if sounds[pair] > _SAME_SOUND for video in pair)
    for pair in compared:
        votes.update(dict.fromkeys(pair, 1 if pictures[pair].are_related else -1))

    def agree(pair: Pair) -> bool:
        is_soundtrack = any(copies[video] > _MOST_COPIES or votes[video] < 0 for video in pair)
        return pictures[pair].same_shots if is_soundtrack else pictures[pair].are_related

    return [pair for pair in sounds if pair not in compared or agree(pair)]


def _without_bridges(links: list[_ScoredLink], parts: Mapping[Pair, int]) -> list[_ScoredLink]:
    """A video that is only a part of others, as the song or the intro itself is, joins only the most similar."""
    takes, wholes = DisjointSets(), dict[str, Pair]()
    for link in links:
        if link.pair not in parts:
            takes.join(*map(str, link.pair))
    return [
        link
        for link in links
        if link.pair not in parts or wholes.setdefault(takes.root(str(parts[link.pair])), link.pair) == link.pair
    ]


def nearest_videos(folder: Path, digests: Sequence[str], sense: str) -> tuple[np.ndarray, np.ndarray]:
    """Indices of similar videos, (pairs, 2). Sounds are compared here too, leaving only links and their similarity."""
    from pipeline.media import fingerprints

    sketch = fingerprints.sound_sketch if sense == "sound" else fingerprints.picture_sketch
    indices, levels = [], []
    # The index copies the sketches, and another graph would come of adding them in parts, so ours stay on disk.
    with write_errors(folder), tempfile.TemporaryFile(dir=folder) as file:
        for index, digest in enumerate(digests):
            if fingerprint := _read_fingerprint(entry_in(folder, digest), sense):
                file.write(sketch(fingerprint).astype(np.float32).tobytes())
                indices.append(index)
                levels += [fingerprint["levels"]] if sense == "sound" else []
        if len(indices) < 2:
            return np.zeros((0, 2), int), np.zeros(0)
        file.flush()
        sketches = np.asarray(np.memmap(file, np.float32, "r")).reshape(len(indices), -1)
    rows = _nearest_rows(sketches, _NEIGHBOURS[sense])
    kept, similarity = rows >= 0, np.zeros(rows.shape)
    if sense == "sound":
        sounds = [{"ripple": ripple, "levels": bands} for ripple, bands in zip(sketches, levels, strict=True)]
        usual = np.zeros(len(rows))
        for one, others in enumerate(rows):
            found = [fingerprints.sound_similarity(sounds[one], sounds[other]) for other in others[kept[one]]]
            similarity[one, kept[one]], usual[one] = found, _usual_similarity(found)
        kept &= similarity > np.clip(_SOUND_LEAD + (usual[:, None] + usual[rows]) / 2, _SIMILAR_SOUND, _SAME_SOUND)
    return np.array(indices)[np.column_stack([kept.nonzero()[0], rows[kept]])], similarity[kept]


def _nearest_rows(vectors: np.ndarray, count: int) -> np.ndarray:
    """(vectors, count + 1), with -1 in place of each vector's own row and of those that were not found."""
    import faiss

    index = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = 48
    index.add(vectors)
    rows = index.search(vectors, count + 1)[1]
    rows[rows == np.arange(len(rows))[:, None]] = -1
    return rows


def _usual_similarity(similarities: list[float]) -> float:
    """Of a video's neighbours after the nearest two."""
    return float(np.mean(sorted(similarities)[:-2] or _UNRELATED_SOUND))


def compare_pictures(folder: Path, pairs: Sequence[tuple[str, str]]) -> list[tuple[list[bool], _PictureMatch | None]]:
    """For each pair: which of the two shows what the other lacks and, if both have a picture, their similarities."""
    read, results = (
        lru_cache(_FINGERPRINTS_KEPT)(lambda digest: _read_fingerprint(entry_in(folder, digest), "picture")),
        [],
    )
    for one, other in (map(read, pair) for pair in pairs):
        compared = _compare(one, other) if one and other else None
        results.append((compared.have_more if compared else [bool(one), bool(other)], compared))
    return results


def _compare(one: dict[str, np.ndarray], other: dict[str, np.ndarray]) -> _PictureMatch:
    from pipeline.media.fingerprints import action_similarity, mirror_image, moment_similarities, scene_similarity

    def by_moments(view: dict[str, np.ndarray]) -> _PictureMatch:
        moments = moment_similarities(one, view)
        one_side, other_side = (np.quantile(moments.max(axis), [0.25, 0.1], method="lower").tolist() for axis in (1, 0))
        covered, least = zip(one_side, other_side, strict=True)
        return _PictureMatch(0, 0, covered, least, float(moments.max()), float(np.quantile(moments, 0.75)))

    views, found = [other], by_moments(other)
    mirrored = by_moments(image := mirror_image(other))
    if mirrored.are_related and max(mirrored.covered) > max(found.covered):
        views, found = [other, image], mirrored
    scene, action = (max(measure(one, view) for view in views) for measure in (scene_similarity, action_similarity))
    return found._replace(scene=scene, action=action)


def _read_fingerprint(file: Path, sense: str) -> dict[str, np.ndarray]:
    with Archive(file) as archive:
        return {name.removeprefix(f"{sense}."): archive[name] for name in archive.names if name.startswith(f"{sense}.")}
