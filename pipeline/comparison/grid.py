"""The cells of the two tables."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pipeline.collection.splitting import Split
from pipeline.comparison.methods import METHODS, RTM, RTM_LABELLED_ONLY
from pipeline.comparison.settings import Comparison


class Block(NamedTuple):
    """The part of a table in which all methods have the same counts and labels."""

    table: int
    modality: str | None  # None: all of them
    labels_per_class: int | None  # None: all of them
    has_unlabelled: bool


class Cell(NamedTuple):
    block: Block
    method: str
    topics: int | None  # per modality; None for a method without that setting

    @property
    def uses_unlabelled(self) -> bool:
        return self.block.has_unlabelled and METHODS[self.method].uses_unlabelled


def list_cells(settings: Comparison, modalities: Sequence[str], splits: Sequence[Split]) -> list[Cell]:
    """In the order in which they are shown."""
    class_sizes = [Counter(video.label for video in split.train) for split in splits]
    has_unlabelled = any("" in sizes for sizes in class_sizes)
    largest = max(size for sizes in class_sizes for label, size in sizes.items() if label)
    first = [Block(1, modality, None, has_unlabelled) for modality in modalities]
    second = [
        Block(2, None, labels, True) if labels < largest else Block(2, None, None, has_unlabelled)
        for labels in settings.labels_per_class
    ]
    has_attributes = bool(splits[0].videos[0].attributes)
    cells = [
        Cell(block, method, topics)
        for blocks, methods, topic_counts in (
            (first, settings.table1_methods, settings.table1_topics),
            (second, settings.table2_methods, settings.table2_topics),
        )
        for block in blocks
        for method in methods
        if has_attributes or not METHODS[method].needs_attributes
        if block.has_unlabelled or method != RTM_LABELLED_ONLY or RTM not in methods  # or it would repeat RTM's row
        for topics in (sorted(topic_counts) if METHODS[method].has_topics else [None])
    ]
    return list(dict.fromkeys(cells))
