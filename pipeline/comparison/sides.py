"""A split's counts and labels as one cached file, which every worker reads."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.collection.labels import classes_of
from pipeline.collection.splitting import Split
from pipeline.counts import Counts
from pipeline.stages.fit import class_numbers, group_numbers
from pipeline.stages.sources import Counter
from pipeline.storage.archive import read_arrays, write_arrays


@dataclass(frozen=True)
class Training:
    counts: Counts
    labels: np.ndarray
    groups: np.ndarray
    attributes: np.ndarray

    def rows(self, mask: np.ndarray) -> "Training":
        return Training(
            self.counts.rows(np.flatnonzero(mask)), self.labels[mask], self.groups[mask], self.attributes[mask]
        )


def write_sides(path: Path, split: Split, counter: Counter) -> None:
    """The test videos' labels and attributes are left out, so no method can see them."""
    train = split.train
    counts = counter.read([*train, *split.test])
    write_arrays(
        path,
        {
            **{part: getattr(counts.matrix, part) for part in ("data", "indices", "indptr")},
            "modalities": np.array(list(counts.widths)),
            "widths": np.array(counts.sizes),
            "labels": class_numbers(train, classes_of(split.videos)),
            "groups": group_numbers(train),
            "attributes": np.array([video.attributes for video in train], np.uint8),
        },
    )


def read_sides(path: Path, modality: str | None) -> tuple[Training, Counts]:
    """The training side and the test videos' counts, in one modality or in all."""
    from scipy import sparse

    arrays = read_arrays(path)
    n_train, n_all = len(arrays["labels"]), len(arrays["indptr"]) - 1
    matrix = sparse.csr_array((arrays["data"], arrays["indices"], arrays["indptr"]), (n_all, arrays["widths"].sum()))
    counts = Counts(matrix, dict(zip(arrays["modalities"].tolist(), arrays["widths"].tolist(), strict=True)))
    if modality is not None:
        counts = counts.modality(modality)
    train = Training(counts.rows(range(n_train)), arrays["labels"], arrays["groups"], arrays["attributes"])
    return train, counts.rows(range(n_train, n_all))
