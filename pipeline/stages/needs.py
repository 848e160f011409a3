"""The memory that a run will need, from costs that `benchmarks.many_rows` measures. It is checked before any work."""

from collections.abc import Mapping

from pipeline.collection.entries import TEST, Collection
from pipeline.collection.labels import classes_of
from pipeline.execution.memory import check_memory
from pipeline.settings import Settings
from pipeline.stages.baselines import MOST_TESTED, MOST_TRAINED
from pipeline.stages.workspace import Workspace

# In bytes.
_LIBRARIES = 400e6
_PER_CLIP, _PER_CLIP_AND_CLASS = 3000, 24
_PER_FINGERPRINT = 5600  # in the search for near-copies
_PER_HELD_VALUE, _HELD_VALUES = 9, 60e6  # the fit holds the blocks of a sample
_PER_BASELINE_VALUE = 11
_TOPICS, _LANDMARKS = 1200, 600  # as in `rtm`, whose import takes a second
_PER_LABEL_AND_FEATURE, _PER_LABEL_AND_CLASS = 16, 90
_PER_PAPER_ROW_AND_TOPIC = 70
_PER_COMPARED_VALUE = 24  # in each worker


def widths_of(settings: Settings) -> dict[str, int]:
    return {name: block.encoder.width for name, block in settings.blocks.items()}


def check_room_to_evaluate(collection: Collection, widths: Mapping[str, int], workspace: Workspace) -> None:
    rules, labelled = workspace.settings.evaluation, [entry for entry in collection.entries if entry.label]
    marked = sum(entry.split == TEST for entry in labelled) / len(labelled)
    tested = 1 / rules.folds if rules.folds and rules.folds > 1 else marked or rules.test_share
    check_room_to_train(collection, widths, workspace.settings, 1 - tested)


def check_room_to_train(
    collection: Collection, widths: Mapping[str, int], settings: Settings, trained_share: float = 1.0
) -> None:
    entries, n_classes = collection.entries, len(classes_of(collection.entries))
    n_labels, width = sum(bool(entry.label) for entry in entries), sum(widths.values())
    n_rows, n_topics = (
        len(entries) - (1 - trained_share) * n_labels,
        (settings.model.topics or 0) * len(widths) or _TOPICS,
    )
    held = _PER_HELD_VALUE * min(n_rows * width, _HELD_VALUES)
    if settings.model.preset == "paper":  # it holds every row
        held = n_rows * (_PER_COMPARED_VALUE * width + _PER_PAPER_ROW_AND_TOPIC * n_topics)
    if trained_share < 1:  # the baselines are at work meanwhile
        held += _PER_BASELINE_VALUE * min(n_labels, MOST_TRAINED + MOST_TESTED) * width
    fitted = (
        trained_share * n_labels * (_PER_LABEL_AND_FEATURE * (n_topics + _LANDMARKS) + _PER_LABEL_AND_CLASS * n_classes)
    )
    check_memory(
        _LIBRARIES + _PER_CLIP * len(entries) + max(held, fitted, _PER_FINGERPRINT * len(entries)),
        f"{collection.source}: training on {len(entries):,} videos with {n_labels:,} labels of {n_classes:,} classes",
        "use fewer of the labels, or lower model.topics",
    )


def check_room_to_predict(collection: Collection, n_clips: int, n_classes: int) -> None:
    check_memory(
        _LIBRARIES + n_clips * (_PER_CLIP + _PER_CLIP_AND_CLASS * n_classes),
        f"{collection.source}: choosing among {n_classes:,} classes for {n_clips:,} clips",
        "divide the collection",
    )


def check_room_to_compare(collection: Collection, widths: Mapping[str, int], workspace: Workspace) -> None:
    """The paper's methods take every row's blocks at once."""
    check_memory(
        workspace.workers.jobs * (_LIBRARIES + _PER_COMPARED_VALUE * len(collection.entries) * sum(widths.values())),
        f"{collection.source}: comparing methods on {len(collection.entries):,} videos",
        "use fewer of them, or lower --jobs",
    )
