"""Folds for inner validation that keep each group on one side and every class in training."""

import numpy as np

from rtm.validation import UNLABELLED, Array

N_FOLDS = 3
ENOUGH_ROWS = 600
"""Labelled rows held out, after which further folds would add time and little else."""


def held_out_masks(labels: Array, groups: Array, rng: np.random.Generator) -> list[Array]:
    """Return, for each fold, the rows that it holds out: whole groups, with their unlabelled rows.

    The list is empty when no class has labels in two groups.
    """
    labelled = labels != UNLABELLED
    shuffled = rng.permutation(np.flatnonzero(labelled))
    by_class = groups[shuffled[np.argsort(labels[shuffled], kind="stable")]]
    # Dealing the groups in order of class stratifies the folds.
    dealt = by_class[np.sort(np.unique(by_class, return_index=True)[1])]
    masks: list[Array] = []
    for fold in range(N_FOLDS):
        held_out = np.isin(groups, dealt[fold::N_FOLDS])
        stranded = labelled & ~np.isin(labels, labels[~held_out])
        held_out &= ~np.isin(groups, groups[stranded])
        if held_out.any() and sum(np.count_nonzero(mask & labelled) for mask in masks) < ENOUGH_ROWS:
            masks.append(held_out)
    return masks
