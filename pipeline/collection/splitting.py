"""Training and test sides that keep each group, and copies and near-copies, together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.collection.clips import Clip, distinct
from pipeline.collection.entries import TEST, TRAIN
from pipeline.collection.labels import classes_of
from pipeline.collection.long_ranges import undivided
from pipeline.collection.ranges import too_near
from pipeline.collection.sites import group_column_of, shared_columns, ungrouped
from pipeline.errors import PipelineError, name_some
from pipeline.storage.files import KEY_LENGTH, key_of
from rtm.group_folds import stratified_group_folds

type Unit = list[Clip]
_ENOUGH_TEST_RECORDINGS = 40  # with fewer, the interval is wider than 25 points
_USUAL_FOLDS = 5
_ENOUGH_VOTES = 12  # a held-out site has one for each of its classes, and fewer could hardly beat chance


@dataclass(frozen=True, eq=False)
class Split:
    """Every clip with its side filled in, in the collection's order. One with none is too like a test clip."""

    clips: list[Clip]

    @cached_property
    def train(self) -> list[Clip]:
        return distinct(clip for clip in self.clips if clip.split == TRAIN)

    @cached_property
    def test(self) -> list[Clip]:
        """Those that can be scored. Copies of one video count once."""
        scored = {id(clip) for clip in distinct(v for v in self.clips if v.split == TEST and v.label)}
        return [clip for clip in self.clips if id(clip) in scored]

    @property
    def can_be_scored(self) -> bool:
        return bool(classes_of(self.test)) and len(classes_of(self.train)) > 1


class DisjointSets:
    """Names, joined into sets. The least name of each set leads it."""

    def __init__(self) -> None:
        self._parents: dict[str, str] = {}

    def root(self, name: str) -> str:
        while (parent := self._parents.setdefault(name, name)) != name:
            self._parents[name] = name = self._parents[parent]
        return name

    def join(self, one: str, other: str) -> bool:
        """Whether they were apart."""
        first, second = sorted((self.root(one), self.root(other)))
        self._parents[second] = first
        return first != second


def group_keys_of(clip: Clip) -> list[str]:
    """Clips that share a tie are not independent. A take is named by the digest of one of its videos."""
    group = clip.group and f"group {clip.group.casefold()}"
    return list(filter(None, (group, clip.recording) if clip.stretch else (group, clip.take, clip.video.digest)))


def recordings_of(clips: Sequence[Clip]) -> list[Unit]:
    """The recordings: sets of clips that ties join, directly or through others."""
    sets, units = DisjointSets(), defaultdict(list)
    for clip in clips:
        for tie in group_keys_of(clip):
            sets.join(tie, clip.recording)
    for clip in clips:
        units[sets.root(clip.recording)].append(clip)
    return list(units.values())


def recordings_by_class(clips: Sequence[Clip]) -> Counter[str]:
    return Counter(label for unit in recordings_of(clips) for label in _label_counts(unit))


def group_numbers(clips: Sequence[Clip]) -> np.ndarray:
    numbers = {clip.recording: number for number, unit in enumerate(recordings_of(clips)) for clip in unit}
    return np.array([numbers[clip.recording] for clip in clips], int)


def evaluation_splits(
    source: Path, clips: Sequence[Clip], *, folds: int | None, test_share: float, seed: int
) -> list[Split]:
    """Unless `folds` says otherwise, one split if it is given or has enough test recordings, and else several."""
    if folds and folds > 1:
        if group_column_of(clips):  # the setting was not made for so few groups
            sites = len(_testable_units(clips, seed))
            clips, folds = (clips, min(folds, sites)) if sites else (ungrouped(clips), folds)
        return fold_splits(source, clips, folds=folds, seed=seed)
    split = single_split(source, clips, test_share=test_share, seed=seed)
    clips = clips if group_column_of(split.clips) == group_column_of(clips) else ungrouped(clips)
    if folds or not split.test or _has_given_split(clips) or len(recordings_of(split.test)) >= _ENOUGH_TEST_RECORDINGS:
        return [split]
    splits = fold_splits(source, clips, folds=min(_USUAL_FOLDS, len(_testable_units(clips, seed))), seed=seed)
    return splits if splits and all(len(classes_of(fold.train)) > 1 for fold in splits) else [split]


def single_split(source: Path, clips: Sequence[Clip], *, test_share: float, seed: int) -> Split:
    """The collection's own split if it marks any labelled video as test, or else a stratified one.

    Groups that only come from sites give way to a given split that divides them, or if they leave nothing to test.
    """
    by_site = bool(group_column_of(clips))
    if _has_given_split(clips):
        return _given_split(source, ungrouped(clips) if by_site and _divides_a_group(clips) else clips)
    split = _stratified_split(clips, test_share, seed)
    return _stratified_split(ungrouped(clips), test_share, seed) if by_site and not split.can_be_scored else split


def _stratified_split(clips: Sequence[Clip], test_share: float, seed: int) -> Split:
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
    """Grouped, stratified k-fold: each labelled video is tested once, unless it is of a class's only recording."""
    units = _testable_units(clips, seed)
    if len(units) < folds:
        raise PipelineError(
            f"{source} has {len(units)} labelled recordings to test on, too few for evaluation.folds = {folds}"
        )
    units.sort(key=lambda unit: len(undivided(unit)), reverse=True)
    tests = stratified_group_folds(list(map(_label_counts, units)), folds)
    return [_with_test(clips, [units[index] for index in test]) for test in tests]


def held_out_split(source: Path, clips: Sequence[Clip], *, share: float, earlier: Mapping[str, str] = {}) -> Split:
    """Sides that hold as the collection grows. They go by a video's group, or else by its bytes.

    A take can gain and lose videos, so they keep the side that they had `earlier`, by digest. No take that is a class's
    only recording is held out. Sites are held out whole once there are enough new ones to judge by.
    """
    recordings = recordings_by_class(clips)

    def is_drawn(tie: str) -> bool:
        return int(key_of("held out", tie), 16) < share * 16**KEY_LENGTH

    def is_held_out(unit: Unit) -> bool:
        if unit[0].stretch:
            return is_drawn(unit[0].recording) and all(recordings[label] > 1 for label in classes_of(unit))
        if any(clip.take for clip in unit):
            if any(recordings[label] == 1 for label in classes_of(unit)):
                return False
        elif any(clip.group for clip in unit):
            return any(is_drawn(group_keys_of(clip)[0]) for clip in unit)
        sides = {earlier[clip.video.digest] for clip in unit if clip.video.digest in earlier}
        return sides == {TEST} if len(sides) == 1 else is_drawn(min(group_keys_of(clip)[0] for clip in unit))

    split = _with_test(clips, list(filter(is_held_out, recordings_of(clips))))
    if group_column_of(clips):
        unseen = [unit for unit in recordings_of(split.test) if all(earlier.get(c.video.digest) != TRAIN for c in unit)]
        if sum(len(_label_counts(unit)) for unit in unseen) < _ENOUGH_VOTES or classes_of(split.train) != classes_of(
            clips
        ):
            return held_out_split(source, ungrouped(clips), share=share, earlier=earlier)
    if len(classes_of(split.train)) < 2:
        raise PipelineError(f"{source}: under two classes are left once videos are held out; add groups or videos")
    return split


def _given_split(source: Path, clips: Sequence[Clip]) -> Split:
    test = [unit for unit in recordings_of([replace(clip, take="") for clip in clips]) if _is_marked(unit, TEST)]
    overlaps = [_describe_overlap(unit) for unit in test if _is_marked(unit, TRAIN)]
    if overlaps:
        raise PipelineError(
            f"{source}: train and test overlap, which would inflate the accuracy: {name_some(overlaps)}; "
            "move each to one side"
        )
    split = _with_test(clips, test)
    trained = set(classes_of(split.train))
    left_out = classes_of(clip for clip in split.clips if not clip.split)
    if crowded := [name for name in classes_of(split.test) if name in left_out and name not in trained]:
        raise PipelineError(
            f"{source}: every training range of {name_some(crowded)} lies too near a test range; "
            "mark one stretch of time as test, or delete the split column"
        )
    strangers = [
        f"{name!r} in {clip}" for clip in undivided(split.test) for name in clip.classes if name not in trained
    ]
    if strangers:
        raise PipelineError(
            f"{source}: a class is only in test: {name_some(strangers)}; give it training videos or remove it"
        )
    leaks = {clip.video for clip in _near_copies_of_test(split)}
    # A class must keep something to train on. `leaked_classes` then names it.
    emptied = trained - set(classes_of(clip for clip in split.train if clip.video not in leaks))
    leaks -= {clip.video for clip in split.train if emptied.intersection(clip.classes)}
    return Split([replace(clip, split="") if clip.video in leaks else clip for clip in split.clips])


def leaked_classes(split: Split) -> list[str]:
    """Those that were trained on near-copies of test clips, for lack of anything else."""
    return classes_of(_near_copies_of_test(split))


def shared_sites(splits: Sequence[Split]) -> list[str]:
    """The columns such as `site` that are not kept apart."""
    return sorted({column for split in splits for column in shared_columns(split.train, split.test)})


def site_cautions(columns: Sequence[str]) -> list[str]:
    return [
        f"test videos share their {column} with training videos, so the accuracy may be far lower at a new one"
        for column in columns
    ]


def _divides_a_group(clips: Sequence[Clip]) -> bool:
    units = recordings_of([replace(clip, take="") for clip in clips])
    return any(
        _is_marked(unit, TEST) and any(clip.split == TRAIN or (clip.label and not clip.split) for clip in unit)
        for unit in units
    )


def _near_copies_of_test(split: Split) -> list[Clip]:
    tested_takes = {clip.take for clip in split.test if not clip.stretch} - {""}
    return [clip for clip in split.train if clip.take in tested_takes]


def _has_given_split(clips: Sequence[Clip]) -> bool:
    return any(clip.split == TEST and clip.label for clip in clips)


def _testable_units(clips: Sequence[Clip], seed: int) -> list[Unit]:
    recordings = recordings_by_class(clips)
    return [u for u in _shuffled(clips, seed) if min((recordings[label] for label in _label_counts(u)), default=0) > 1]


def _describe_overlap(unit: Unit) -> str:
    train, test = ([clip for clip in undivided(unit) if clip.split == side] for side in (TRAIN, TEST))
    same = "ranges of one video" if any(clip.span for clip in unit) else "identical videos"
    shared = {clip.video for clip in train if not clip.stretch} & {clip.video for clip in test}
    cause = same if shared else f"group {train[0].group!r}"
    return f"{cause} in train as {name_some(train)} and in test as {name_some(test)}"


def _is_marked(unit: Unit, side: str) -> bool:
    return any(clip.split == side for clip in unit)


def _strata(clip: Clip) -> tuple[str, ...]:
    """Rows that have none of the tags are shared out like a class."""
    return clip.classes or (clip.label,) * bool(clip.label)


def _label_counts(clips: Sequence[Clip]) -> Counter[str]:
    """A long range counts once, or hours of `other` would decide where the few events go."""
    return Counter(name for clip in distinct(undivided(clips)) for name in _strata(clip))


def _shuffled(clips: Sequence[Clip], seed: int) -> list[Unit]:
    """Ordered by content, so that renaming videos moves none and adding one moves few."""
    return sorted(recordings_of(clips), key=lambda unit: key_of(seed, min(clip.recording for clip in unit)))


def _with_test(clips: Sequence[Clip], test: Sequence[Unit]) -> Split:
    tested = {clip.recording for unit in test for clip in unit}
    near = too_near(clips, [clip for unit in test for clip in unit])
    return Split([replace(c, split=TEST if c.recording in tested else "" if c.key in near else TRAIN) for c in clips])
