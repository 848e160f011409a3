"""Stratified folds of whole groups. Unlike scikit-learn's, they take rows with several classes and load no library."""

from collections import Counter
from collections.abc import Sequence


def stratified_group_folds[Label](groups: Sequence[Counter[Label]], n_folds: int) -> list[list[int]]:
    """The indices of each fold's groups, given their rows by class. Pass the largest first, for the best balance.

    Each group in turn joins the fold that has least of its classes, and then the smallest.
    """
    folds: list[list[int]] = [[] for _ in range(n_folds)]
    totals = [Counter[Label]() for _ in range(n_folds)]
    for index, counts in enumerate(groups):
        crowding = [(sum(total[label] * n for label, n in counts.items()), total.total()) for total in totals]
        emptiest = crowding.index(min(crowding))
        folds[emptiest].append(index)
        totals[emptiest].update(counts)
    return folds
