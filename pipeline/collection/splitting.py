"""Training and test sides that keep each group, and identical videos, together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, distinct
from pipeline.collection.entries import TEST, TRAIN
from pipeline.collection.labels import classes_of
from pipeline.errors import PipelineError, name_some
from pipeline.storage.files import KEY_LENGTH, key_of

Unit = list[Clip]


@dataclass(frozen=True)
class Split:
    """Every clip with its side filled in, in the collection's order."""

    clips: list[Clip]

    @cached_property
    def train(self) -> list[Clip]:
        return distinct(clip for clip in self.clips if clip.split == TRAIN)

    @cached_property
    def test(self) -> list[Clip]:
        """Those that can be scored. Copies of one video count once."""
        scored = {id(clip) for clip in distinct(v for v in self.clips if v.split == TEST and v.label)}
        return [clip for clip in self.clips if id(clip) in scored]


def ties_of(clip: Clip) -> list[str]:
    """Clips that share a tie are not independent."""
    return [f"group {clip.group.casefold()}", clip.video.digest] if clip.group else [clip.video.digest]


def units_of(clips: Sequence[Clip]) -> list[Unit]:
    """The sets of clips that ties join, directly or through others."""
    leaders: dict[str, str] = {}

    def leader(tie: str) -> str:
        while (above := leaders.setdefault(tie, tie)) != tie:
            leaders[tie] = tie = leaders[above]
        return tie

    for clip in clips:
        first, *others = map(leader, ties_of(clip))
        leaders.update(dict.fromkeys(others, first))
    units = defaultdict(list)
    for clip in clips:
        units[leader(clip.video.digest)].append(clip)
    return list(units.values())


def group_numbers(clips: Sequence[Clip]) -> np.ndarray:
    numbers = {clip.video: number for number, unit in enumerate(units_of(clips)) for clip in unit}
    return np.array([numbers[clip.video] for clip in clips], int)


def single_split(source: Path, clips: Sequence[Clip], *, test_share: float, seed: int) -> Split:
    """The collection's own split if it marks any labelled video as test, or else a stratified one."""
    if any(clip.split == TEST and clip.label for clip in clips):
        return _given_split(source, clips)
    totals = _label_counts(clips)
    wanted = {label: max(1, round(test_share * total)) for label, total in totals.items()}
    taken: Counter[str] = Counter()
    test = []
    for unit in _shuffled(clips, seed):
        labels = _label_counts(unit).items()
        nearer = sum(abs(wanted[label] - taken[label]) - abs(wanted[label] - taken[label] - n) for label, n in labels)
        first_of_class = any(taken[label] == 0 for label, _ in labels)
        leaves_training = all(taken[label] + n < totals[label] for label, n in labels)
        if _is_marked(unit, TEST) or (leaves_training and (nearer > 0 or first_of_class)):
            test.append(unit)
            taken.update(dict(labels))
    return _with_test(clips, test)


def fold_splits(source: Path, clips: Sequence[Clip], *, folds: int, seed: int) -> list[Split]:
    """Grouped, stratified k-fold: each labelled video is tested once."""
    units = [unit for unit in _shuffled(clips, seed) if classes_of(unit)]
    if len(units) < folds:
        raise PipelineError(
            f"{source} has {len(units)} labelled groups or videos, too few for evaluation.folds = {folds}"
        )
    tests: list[list[Unit]] = [[] for _ in range(folds)]
    taken: list[Counter[str]] = [Counter() for _ in range(folds)]
    for unit in sorted(units, key=len, reverse=True):
        labels = _label_counts(unit)
        crowding = [(sum(fold[label] * n for label, n in labels.items()), fold.total()) for fold in taken]
        emptiest = crowding.index(min(crowding))
        tests[emptiest].append(unit)
        taken[emptiest].update(labels)
    return [_with_test(clips, test) for test in tests]


def held_out_split(source: Path, clips: Sequence[Clip], *, share: float) -> Split:
    """A side that depends on a video's group alone (its bytes, if it has none), so it holds as the collection grows."""

    def is_held_out(clip: Clip) -> bool:
        return int(key_of("held out", ties_of(clip)[0]), 16) < share * 16**KEY_LENGTH

    split = _with_test(clips, [unit for unit in units_of(clips) if any(map(is_held_out, unit))])
    if len(classes_of(split.train)) < 2:
        raise PipelineError(f"{source}: under two classes are left once videos are held out; add groups or videos")
    return split


def _given_split(source: Path, clips: Sequence[Clip]) -> Split:
    test = [unit for unit in units_of(clips) if _is_marked(unit, TEST)]
    overlaps = [_describe_overlap(unit) for unit in test if _is_marked(unit, TRAIN)]
    if overlaps:
        raise PipelineError(
            f"{source}: train and test overlap, which would inflate the accuracy: {name_some(overlaps)}; "
            "move each to one side"
        )
    split = _with_test(clips, test)
    trained = set(classes_of(split.train))
    strangers = [f"{clip.label!r} in {clip}" for clip in split.test if clip.label not in trained]
    if strangers:
        raise PipelineError(
            f"{source}: a class is only in test: {name_some(strangers)}; give it training videos or remove it"
        )
    return split


def _describe_overlap(unit: Unit) -> str:
    train, test = ([clip for clip in unit if clip.split == side] for side in (TRAIN, TEST))
    cause = "identical videos" if {c.video for c in train} & {c.video for c in test} else f"group {train[0].group!r}"
    return f"{cause} in train as {name_some(train)} and in test as {name_some(test)}"


def _is_marked(unit: Unit, side: str) -> bool:
    return any(clip.split == side for clip in unit)


def _label_counts(clips: Sequence[Clip]) -> Counter[str]:
    return Counter(clip.label for clip in distinct(clips) if clip.label)


def _shuffled(clips: Sequence[Clip], seed: int) -> list[Unit]:
    """Ordered by content, so that renaming videos moves none and adding one moves few."""
    return sorted(units_of(clips), key=lambda unit: key_of(seed, min(clip.video.digest for clip in unit)))


def _with_test(clips: Sequence[Clip], test: Sequence[Unit]) -> Split:
    digests = {clip.video.digest for unit in test for clip in unit}
    return Split([replace(clip, split=TEST if clip.video.digest in digests else TRAIN) for clip in clips])
