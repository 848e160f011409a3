"""Search: the videos, or the moments, that fit some words, say them, or are like an example."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.collection.clips import Clip, windows_of
from pipeline.collection.entries import ALL_TIME, Collection, Entry
from pipeline.collection.times import clock
from pipeline.encoders.vocabulary import bare
from pipeline.errors import PipelineError
from pipeline.formats.predictions import Judged, Prediction, times_of
from pipeline.pages.page import GALLERY, Pictures, write_page
from pipeline.settings import Features
from pipeline.stages.export import FOLDERS, describe_exports, export, parse_exports
from pipeline.stages.extract import Descriptors, check_readable, extract, follow_subjects
from pipeline.stages.index import Index, index_by_similarity, index_for_text
from pipeline.stages.names import NameModel
from pipeline.stages.scan import scan
from pipeline.stages.transcripts import SPEECH, Said, transcript_of, worth_playing
from pipeline.stages.workspace import Workspace, once
from pipeline.storage.lookup import is_file
from pipeline.storage.outputs import Exports, Outcome
from pipeline.storage.text import write_csv
from pipeline.workflows.running import Options, list_videos, open_results, partly_done, publish, warnings_of

FILES = ("matches.csv", "report.html")
_COLUMNS = "path", "start", "end", "score"
_MOST_MATCHES, _MOST_SHOWN, _USUAL_TOP, _MOST_PRINTED = 10_000, 120, 20, 5


class Match(NamedTuple):
    clip: Clip  # with its span
    score: float


@dataclass(frozen=True)
class Found:
    descriptors: Descriptors
    index: Index
    query: str  # all that determines the scores, apart from the index
    score: Callable[[np.ndarray], np.ndarray]  # of the index's vectors; NaN leaves a clip out

    @property
    def key(self) -> list[str]:
        return [self.index.file.name, self.query]

    def matches(self) -> list[Match]:
        vectors, clips = self.index.vectors, self.index.clips
        scores = np.where(vectors.any(axis=1), self.score(vectors), np.nan)
        best = [row for row in np.argsort(-scores, kind="stable")[:_MOST_MATCHES].tolist() if not np.isnan(scores[row])]
        return [Match(replace(clips[row], span=self.descriptors.span(clips[row])), float(scores[row])) for row in best]


@dataclass(frozen=True)
class Heard:
    descriptors: Descriptors
    phrase: str

    @property
    def key(self) -> list[str]:
        return [self.descriptors.folders[SPEECH].name, self.phrase]

    @cached_property
    def said(self) -> dict[Clip, Said]:
        """By video and time. Each clip spans just the words."""
        found, read = dict[Clip, Said](), lru_cache(1)(partial(transcript_of, self.descriptors))
        for clip in self.descriptors.clip_set.clips:
            start, end = clip.span or ALL_TIME
            within = (said for said in read(clip.video).find(self.phrase) if start <= said.span.start < end)
            found |= {Clip(clip.name, clip.path, span=said.span, video=clip.video): said for said in within}
        return found

    def matches(self) -> list[Match]:
        return [Match(clip, 1.0) for clip in self.said]

    def to_play(self, match: Match) -> Match:
        span = worth_playing(self.said[match.clip].span, self.descriptors.lengths[match.clip.video])
        return match._replace(clip=replace(match.clip, span=span))


def search(workspace: Workspace, options: Options) -> Outcome:
    results, kinds = open_results(options, "Search", FILES), parse_exports(options.export)
    collection = list_videos(workspace, options.source)
    results.check_spares((entry.path for entry in collection.entries), [FOLDERS[kind] for kind in kinds])
    found = find_matches(workspace, collection, options)

    def write(folder: Path) -> Outcome:
        pictures = Pictures(found.descriptors.thumbnail, results.path, workspace.workers)
        most_printed = options.top or (_USUAL_TOP if kinds else _MOST_PRINTED)
        if isinstance(found, Heard):
            matches, lines, top = *_write_heard(folder, found, options, pictures), options.top
        else:
            matches, lines, top = *_write_ranked(folder, found, options, pictures), options.top or _USUAL_TOP
        name = (options.said or options.text or f"like {Path(options.like or '').stem}").strip()
        exports, unmade = _export(workspace, found.descriptors, matches[:top], name, kinds, folder)
        lines = [*lines[: 1 + most_printed], *describe_exports(exports, kinds, results.path)]
        outcome = Outcome(lines, warnings_of(found.descriptors) + unmade, exports=exports)
        return partly_done(workspace, outcome, found.descriptors.clip_set, has_failures=bool(unmade))

    inputs = [FILES, found.descriptors.clip_set.identity(), *found.key, str(options.like)]
    return publish(workspace, results, [*inputs, kinds, options.top], write, [GALLERY])


def _write_ranked(folder: Path, found: Found, options: Options, pictures: Pictures) -> tuple[list[Match], list[str]]:
    """Gives the matches to export, and a heading with a line for each."""
    matches = found.matches()
    rows = [(clip.name, *times_of(clip), round(score, 4)) for clip, score in matches]
    write_csv(folder / "matches.csv", _COLUMNS, rows)
    asked = f"“{options.text}”" if options.text else f"like {Path(options.like or '').name}"
    about = {"title": options.source.name, "asked": asked, "count": len(matches), "by_text": bool(options.text)}
    write_page(folder / "report.html", "search.html", matches=matches[:_MOST_SHOWN], pictures=pictures, **about)
    heading = f"Ranked {len(matches):,} clip(s); the best are:" if matches else "No video has anything to compare"
    lines = (
        f"{score:7.2f}  {name}" + f", {start:g} to {end:g} s" * bool(options.window) for name, start, end, score in rows
    )
    return matches, [heading, *lines]


def _write_heard(folder: Path, found: Heard, options: Options, pictures: Pictures) -> tuple[list[Match], list[str]]:
    rows = ((clip.name, *said.span, 1, said.in_context) for clip, said in found.said.items())
    write_csv(folder / "matches.csv", (*_COLUMNS, "said"), rows)
    matches = list(map(found.to_play, found.matches()))
    shown = list(zip((clip for clip, _ in matches[:_MOST_SHOWN]), found.said.values(), strict=False))
    about = {"title": options.source.name, "asked": found.phrase, "count": len(matches)}
    write_page(folder / "report.html", "said.html", matches=shown, pictures=pictures, **about)
    heading = f"Heard it {len(matches):,} time(s) in {len({clip.name for clip in found.said}):,} video(s)"
    lines = (f"  {clip.name}, {clock(round(said.span.start))}: {said.in_context}" for clip, said in found.said.items())
    return matches, [heading, *lines]


def _export(
    workspace: Workspace, descriptors: Descriptors, best: list[Match], name: str, kinds: list[str], folder: Path
) -> tuple[Exports, list[str]]:
    """The query is their class, so they replace what it found before and leave other queries' exports."""
    lengths = descriptors.lengths
    judged = [Judged(clip, lengths[clip.video], [Prediction(clip, name, score)]) for clip, score in best]
    judged += [Judged(clip, lengths[clip.video], []) for clip in descriptors.clip_set.clips]
    limit = {video: [name] for video in lengths}
    return export(workspace, dict.fromkeys(kinds, judged), folder, dict.fromkeys(kinds, limit), descriptors.features)


@once
def find_matches(workspace: Workspace, collection: Collection, options: Options) -> Found | Heard:
    if sum(map(bool, (text := (options.text or "").strip(), options.said, options.like))) != 1:
        raise PipelineError('Search needs either --text "some words" or --like VIDEO or --said "spoken words"')
    if not collection.entries:
        raise PipelineError(f"{collection.source} holds no videos to search; check the path")
    if options.said:
        return _find_said(workspace, collection, options.said.strip(), options.window)
    if options.like:
        return _find_like(workspace, collection, options.like, options.window)
    model = NameModel.of(workspace, [""], [text])
    descriptors, clips = _clips_of(workspace, collection, model.features, options.window)
    index = index_for_text(workspace, descriptors, clips, model)
    return Found(descriptors, index, model.checksum, lambda vectors: model.match(vectors)[:, 0])


def _find_said(workspace: Workspace, collection: Collection, phrase: str, window: float | None) -> Heard:
    if window:
        raise PipelineError("--said finds the very moments, so leave out --window")
    if not bare(phrase):
        raise PipelineError(f"--said is {phrase!r}; give one or more words")
    features = Features(modalities=(SPEECH,), speech=workspace.settings.speech)
    return Heard(_clips_of(workspace, collection, features, None)[0], phrase)


def _find_like(workspace: Workspace, collection: Collection, path: Path, window: float | None) -> Found:
    if not is_file(path):
        raise PipelineError(f"{path}: no such video; check --like")
    descriptors, clips = _clips_of(workspace, collection, workspace.settings, window)
    descriptors = follow_subjects(workspace, descriptors, clips)
    known = [
        replace(clip, span=None)
        for clip in descriptors.clip_set.clips
        if clip.path.name == path.name and clip.path.samefile(path)
    ]
    example = (
        descriptors.with_clips(known[:1])
        if known
        else _clips_of(workspace, workspace.remember(_one_video, path), descriptors.features, None)[0]
    )
    index, (query,) = index_by_similarity(workspace, descriptors, clips), example.clip_set.clips
    is_itself = np.array([clip.video == query.video for clip in clips])
    if is_itself.any() and clips[row := int(is_itself.argmax())].span is None:
        wanted = index.vectors[row]
    else:
        wanted = index_by_similarity(workspace, descriptors, clips, example).vectors[0]
    if not wanted.any():
        raise PipelineError(
            f"{path} is blank and silent, or has only a picture or a sound that all of {collection.source} lacks; "
            "give another example"
        )
    return Found(
        descriptors, index, query.key, lambda vectors: np.where(is_itself, np.nan, _similarity(vectors, wanted))
    )


def _similarity(vectors: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """NaN for a clip that shares no block with the example, as a silent film shares none with a sound."""
    return np.where((vectors != 0) @ (wanted != 0), vectors @ wanted, np.nan)


def _one_video(path: Path) -> Collection:
    return Collection(path, [Entry(path.name, path)])


def _clips_of(
    workspace: Workspace, collection: Collection, features: Features, window: float | None
) -> tuple[Descriptors, list[Clip]]:
    descriptors = extract(workspace, scan(workspace, collection), features)
    check_readable(descriptors.clip_set, allowed=1)
    clips, lengths = descriptors.clip_set.clips, descriptors.lengths
    return descriptors, [
        w for clip in clips for w in windows_of(clip, lengths[clip.video], window)
    ] if window else clips
