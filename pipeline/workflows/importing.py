"""Import: another tool's labels, as a manifest of the collection's videos."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pipeline.collection.entries import Collection
from pipeline.collection.file_names import is_system_file
from pipeline.collection.finding import Found, VideoFinder
from pipeline.collection.labels import plain
from pipeline.collection.timecodes import Timing
from pipeline.errors import PipelineError, name_some
from pipeline.formats.annotations.base import Reading, Sheet
from pipeline.formats.annotations.manifest import Marked, Rows
from pipeline.formats.annotations.reading import (
    KNOWN,
    SUFFIXES,
    check_same_tiers,
    choices,
    reader_of,
    tiers_named,
    with_tiers,
)
from pipeline.formats.annotations.source import NO_FRAMES, OWN_RATE, Source
from pipeline.stages.scan import list_files, timings_of
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.lookup import exists, files_under, is_file, is_folder
from pipeline.storage.outputs import Outcome
from pipeline.workflows.running import Options, open_results

FILES = ("labels.csv",)
_MARGIN = 0.5  # seconds before and after a point
_RATES = 0.001, 100_000
_NAMESAKES = "whose name is that of one in another folder; if it is the same video, give that folder alone"


class _Match(NamedTuple):
    file: Path
    sheet: Sheet
    found: Found


def import_labels(workspace: Workspace, options: Options) -> Outcome:
    results = open_results(options, "Import", FILES)
    with workspace.working(Stage.Results):  # it is quick, so it runs whenever it is asked for
        files, collection = _label_files(options), list_files(workspace, options.source)
        if not collection.entries:
            raise PipelineError(f"{collection.source} holds no videos; check the path")
        videos, warnings = _Videos(workspace, collection, has_one_file=len(files) == 1), list[str]()
        tools, readings = _read_all(files, videos, options, warnings)
        matches = [
            match for file, reading in readings.items() for match in videos.match(file, reading.sheets, warnings)
        ]
        margin = _MARGIN if options.margin is None else options.margin
        rows = Rows(margin, (options.unnamed or "").strip(), (options.unmarked or "").strip())
        for video in videos.marked(matches, warnings):
            rows.add(video)
        warnings += [f"left out {len(at):,} label(s) {why}: {name_some(at)}" for why, at in rows.left_out.items()]
        if not rows.counts:
            raise PipelineError(
                "\n  ".join([f"{options.labels} has no labels to import for {options.source}", *warnings])
            )
        lines = _summary(rows, tools, readings, len({entry.path for entry in collection.entries}))

        def write(folder: Path) -> Outcome:
            rows.write(folder / FILES[0], results.path)
            return Outcome(lines, warnings + _on_spelling(rows.counts))

        return results.publish("", write)


def _label_files(options: Options) -> list[Path]:
    if not (path := options.labels):
        raise PipelineError(f"Import needs --labels FILE_OR_FOLDER: {KNOWN}")
    if not exists(path):
        raise PipelineError(f"{path}: no such file or folder; check --labels")
    files = [path]
    if is_folder(path):
        files = [
            file
            for file in files_under(path)
            if file.suffix.lower() in SUFFIXES and file != options.results_folder / FILES[0]
            if not any(part[0] in ".~" or is_system_file(part) for part in file.relative_to(path).parts)
        ]
    return sorted(filter(is_file, files))


def _frame_rate(text: str | None) -> float | str | None:
    if text is None or text.casefold() in (OWN_RATE, NO_FRAMES):
        return text and text.casefold()
    frames, _, seconds = text.partition("/")
    try:
        if _RATES[0] <= (rate := float(frames) / float(seconds or 1)) <= _RATES[1]:
            return rate
    except ValueError, ZeroDivisionError:
        pass
    raise PipelineError(f"--frame-rate is {text!r}; give a number such as 24 or 30000/1001, {OWN_RATE} or {NO_FRAMES}")


def _read_all(
    files: Sequence[Path], videos: _Videos, options: Options, warnings: list[str]
) -> tuple[Counter[str], dict[Path, Reading]]:
    """How many files each tool wrote, and what each file says in the chosen tiers."""
    tools, readings, rate = Counter[str](), dict[Path, Reading](), _frame_rate(options.frame_rate)
    for file in files:
        if reader := reader_of(source := Source(file, partial(videos.timing_of, file), rate)):
            tools[reader.NAME] += 1
            readings[file] = reading = reader.read(source)
            warnings += [f"{file}: {warning}" for warning in dict.fromkeys(reading.warnings)]
    if not readings:
        raise PipelineError(f"{options.labels} holds no labels in a known format; give {KNOWN}")
    if unknown := [file.name for file in files if file not in readings]:
        warnings.append(f"left out {len(unknown):,} file(s) with no labels in a known format: {name_some(unknown)}")
    tiers = [tier for reading in readings.values() for tier in reading.tiers]
    if options.tier and options.tier not in tiers:
        if not tiers:
            raise PipelineError(f"{options.labels} has no tiers or columns to choose from; leave out --tier")
        for name in (name for name in options.tier.split(",") if not tiers_named(name, tiers)):
            raise PipelineError(f"{options.labels} has no tier or column {name!r}; {choices([*readings.values()])}")
    readings = {file: with_tiers(file, reading, options.tier) for file, reading in readings.items()}
    if options.labels and not options.tier:
        check_same_tiers(options.labels, [*readings.values()])
    return tools, readings


@dataclass
class _Videos:
    workspace: Workspace
    collection: Collection
    has_one_file: bool  # of labels

    def __post_init__(self) -> None:
        # An earlier manifest may list a video where it no longer is.
        self._entries = {entry.path: entry for entry in reversed(self.collection.entries) if is_file(entry.path)}
        source = self.collection.source
        self._finder = VideoFinder(source if is_folder(source) else source.parent, [*self._entries])

    def timing_of(self, file: Path, names: Sequence[str]) -> Timing | None:
        found = self._finder.find(names, file).videos or self._find_unnamed(file, names).videos
        return timings_of(self.workspace, found[0], found)[0].get(found[0]) if len(found) == 1 else None

    def match(self, file: Path, sheets: Sequence[Sheet], warnings: list[str]) -> Iterator[_Match]:
        for sheet in sheets:
            found = self._finder.find(sheet.names, file)
            if not found.videos and len(sheets) == 1:
                found = self._find_unnamed(file, sheet.names)
                if found.videos and (sheet.names or not found.name):
                    cause = f"{sheet.names[0]} is not there" if sheet.names else "it names no video"
                    warnings.append(f"{file}: {cause}, so its labels go to {found.videos[0].name}")
            elif len(sheets) == 1 and sheet.names:  # a copy of another video's file may have kept its link
                warnings += [
                    f"{file} is named after {video.name}, but links to {found.videos[0].name}, which gets its labels"
                    for video in self._finder.find_by_own_name(file).videos[:1]
                    if video.stem != found.videos[0].stem
                ]
            yield _Match(file, sheet, found)

    def marked(self, matches: Sequence[_Match], warnings: list[str]) -> Iterator[Marked]:
        by_video, lost = defaultdict[Path, list[_Match]](list), defaultdict[str, list[str]](list)
        for match in matches:
            if match.found.is_namesake:
                lost[_NAMESAKES].append(_name_of(match))
            elif len(match.found.videos) == 1:
                by_video[match.found.videos[0]].append(match)
            elif match.found.videos:
                rivals = " or ".join(self._entries[video].name for video in match.found.videos[:3])
                lost["that several files could be; give the folder of one"].append(f"{_name_of(match)} ({rivals})")
            else:
                lost[f"that {self.collection.source} lacks; give the video its name, or the file the video's"].append(
                    _name_of(match)
                )
        timings, problems = timings_of(self.workspace, self.collection.source / "import", [*by_video])
        for path, rivals_for_it in by_video.items():
            # day1/a.mp4 must not get the labels of day2/a.mp4 just because that is missing.
            best = max(match.found.folders for match in rivals_for_it)
            own = [match for match in rivals_for_it if match.found.folders == best or not _has_folder(match)]
            lost[_NAMESAKES] += [_name_of(m) for m in rivals_for_it if m not in own]
            if path in problems:
                lost["that cannot be read"].append(f"{self._entries[path].name} ({problems[path]})")
                continue
            if len(names := list(dict.fromkeys(map(_name_of, own)))) > 1:
                warnings.append(f"{self._entries[path].name} gets the labels of {name_some(names)}")
            sheets = [match.sheet for match in own]
            split = next(filter(None, (sheet.split for sheet in sheets)), self._entries[path].split)
            marks, is_reviewed = [m for sheet in sheets for m in sheet.marks], any(s.is_reviewed for s in sheets)
            yield Marked(replace(self._entries[path], split=split), timings[path].seconds, marks, is_reviewed)
        warnings += [
            f"left out {len(names):,} video(s) {why}: {name_some(names)}" for why, names in lost.items() if names
        ]

    def _find_unnamed(self, file: Path, names: Sequence[str]) -> Found:
        """By the label file's name, or as the only video. To overrule a name, the user must have given it alone."""
        found = self._finder.find_by_own_name(file)
        is_only = (
            len(self._entries) == 1 and self.has_one_file and (not names or self.collection.source in self._entries)
        )
        return Found([*self._entries]) if is_only and not found.videos else found


def _name_of(match: _Match) -> str:
    return next(iter(match.sheet.names), str(match.file))


def _has_folder(match: _Match) -> bool:
    return not match.sheet.names or any(mark in match.found.name for mark in "/\\")


def _summary(rows: Rows, tools: Counter[str], readings: dict[Path, Reading], n_videos: int) -> list[str]:
    counts, listed = rows.counts, len(rows.labelled)
    lines = [f"Read {count:,} file(s) of {tool}" for tool, count in tools.items()]
    used = list(dict.fromkeys(tier for reading in readings.values() for tier in reading.usual or ()))
    if unused := list(dict.fromkeys(t for reading in readings.values() for t in reading.tiers if t not in used)):
        lines.append(f"The labels are those of {name_some(used)}; --tier can also choose {name_some(unused)}")
    tally = name_some([f"{name} {count:,}" for name, count in counts.most_common()])
    with_labels = sum(bool(marks) for _, marks in rows.labelled)
    lines.append(f"Imported {counts.total():,} label(s) of {with_labels:,} video(s): {tally}")
    lines += [f"{count:,} of them {change}" for change, count in rows.changed.items()]
    lines += ["Labels overlap, so they are tags"] * rows.has_tags
    if rows.unmarked:
        gaps = sum(map(len, rows.gaps.values()))
        lines.append(f"{gaps:,} unmarked range(s) in {len(rows.gaps):,} video(s) have the label {rows.gap_label}")
    else:
        lines.append("What is unmarked has no label; if it shows none of these classes, add --unmarked other")
    if sides := Counter(entry.split for entry, _ in rows.labelled if entry.split):
        lines.append(f"Kept the split: {name_some([f'{side} {count:,}' for side, count in sides.items()])} video(s)")
    return lines + [f"{n_videos - listed:,} other video(s) of the collection are not listed"] * (n_videos > listed)


def _on_spelling(labels: Counter[str]) -> list[str]:
    alike = defaultdict(list)
    for label in labels:
        alike[plain(label)].append(repr(label))
    clashes = [" and ".join(names) for names in alike.values() if len(names) > 1]
    return [f"labels differ only in case or spacing: {name_some(clashes)}; spell them alike before you train"] * bool(
        clashes
    )
