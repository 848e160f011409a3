"""Training and test sides that keep each group, and identical videos, together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.collection.labels import classes_of, distinct
from pipeline.collection.video import TEST, TRAIN, Video
from pipeline.errors import PipelineError, name_some
from pipeline.storage.files import KEY_LENGTH, key_of

Unit = list[Video]


@dataclass(frozen=True)
class Split:
    """Every video with its side filled in, in the collection's order."""

    videos: list[Video]

    @property
    def train(self) -> list[Video]:
        return distinct(video for video in self.videos if video.split == TRAIN)

    @property
    def test(self) -> list[Video]:
        """Those that can be scored. Copies of one video count once."""
        scored = {id(video) for video in distinct(v for v in self.videos if v.split == TEST and v.label)}
        return [video for video in self.videos if id(video) in scored]


def ties_of(video: Video) -> list[str]:
    """Videos that share a tie are not independent."""
    return [f"group {video.group.casefold()}", video.digest] if video.group else [video.digest]


def units_of(videos: Sequence[Video]) -> list[Unit]:
    """The sets of videos that ties join, directly or through others."""
    leaders: dict[str, str] = {}

    def leader(tie: str) -> str:
        while (above := leaders.setdefault(tie, tie)) != tie:
            leaders[tie] = tie = leaders[above]
        return tie

    for video in videos:
        first, *others = map(leader, ties_of(video))
        leaders.update(dict.fromkeys(others, first))
    units = defaultdict(list)
    for video in videos:
        units[leader(video.digest)].append(video)
    return list(units.values())


def single_split(source: Path, videos: Sequence[Video], *, test_share: float, seed: int) -> Split:
    """The collection's own split if it marks any labelled video as test, or else a stratified one."""
    if any(video.split == TEST and video.label for video in videos):
        return _given_split(source, videos)
    totals = _label_counts(videos)
    wanted = {label: max(1, round(test_share * total)) for label, total in totals.items()}
    taken: Counter[str] = Counter()
    test = []
    for unit in _shuffled(videos, seed):
        labels = _label_counts(unit).items()
        nearer = sum(abs(wanted[label] - taken[label]) - abs(wanted[label] - taken[label] - n) for label, n in labels)
        first_of_class = any(taken[label] == 0 for label, _ in labels)
        leaves_training = all(taken[label] + n < totals[label] for label, n in labels)
        if _is_marked(unit, TEST) or (leaves_training and (nearer > 0 or first_of_class)):
            test.append(unit)
            taken.update(dict(labels))
    return _with_test(videos, test)


def fold_splits(source: Path, videos: Sequence[Video], *, folds: int, seed: int) -> list[Split]:
    """Grouped, stratified k-fold: each labelled video is tested once."""
    units = [unit for unit in _shuffled(videos, seed) if classes_of(unit)]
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
    return [_with_test(videos, test) for test in tests]


def held_out_split(videos: Sequence[Video], *, share: float) -> Split:
    """A side that depends on a video's group alone (its bytes, if it has none), so it holds as the collection grows."""

    def is_held_out(video: Video) -> bool:
        return int(key_of("held out", ties_of(video)[0]), 16) < share * 16**KEY_LENGTH

    return _with_test(videos, [unit for unit in units_of(videos) if any(map(is_held_out, unit))])


def _given_split(source: Path, videos: Sequence[Video]) -> Split:
    test = [unit for unit in units_of(videos) if _is_marked(unit, TEST)]
    overlaps = [_describe_overlap(unit) for unit in test if _is_marked(unit, TRAIN)]
    if overlaps:
        raise PipelineError(
            f"{source}: train and test overlap, which would inflate the accuracy: {name_some(overlaps)}; "
            "move each to one side"
        )
    split = _with_test(videos, test)
    trained = set(classes_of(split.train))
    strangers = [f"{video.label!r} in {video}" for video in split.test if video.label not in trained]
    if strangers:
        raise PipelineError(
            f"{source}: a class is only in test: {name_some(strangers)}; give it training videos or remove it"
        )
    return split


def _describe_overlap(unit: Unit) -> str:
    train, test = ([video for video in unit if video.split == side] for side in (TRAIN, TEST))
    cause = "identical videos" if {v.digest for v in train} & {v.digest for v in test} else f"group {train[0].group!r}"
    return f"{cause} in train as {name_some(train)} and in test as {name_some(test)}"


def _is_marked(unit: Unit, side: str) -> bool:
    return any(video.split == side for video in unit)


def _label_counts(videos: Sequence[Video]) -> Counter[str]:
    return Counter(video.label for video in distinct(videos) if video.label)


def _shuffled(videos: Sequence[Video], seed: int) -> list[Unit]:
    """Ordered by content, so that renaming videos moves none and adding one moves few."""
    return sorted(units_of(videos), key=lambda unit: key_of(seed, min(video.digest for video in unit)))


def _with_test(videos: Sequence[Video], test: Sequence[Unit]) -> Split:
    digests = {video.digest for unit in test for video in unit}
    return Split([replace(video, split=TEST if video.digest in digests else TRAIN) for video in videos])
