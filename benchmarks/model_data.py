"""Count files, draws of labels and scores, shared by the model's benchmarks."""

from dataclasses import dataclass, replace

import h5py
import numpy as np

from rtm import RelevanceTopicModel

LABELS_PER_CLASS = (None, 10, 3)
"""None is every label."""
NOISE_WORDS = 1000


@dataclass(frozen=True)
class Counts:
    X: np.ndarray
    sizes: tuple[int, ...]
    y: np.ndarray
    groups: np.ndarray
    train: np.ndarray
    test: np.ndarray

    @classmethod
    def load(cls, path):
        """Read a bow.h5."""
        with h5py.File(path) as file:
            blocks = [file["counts"][name][:] for name in file.attrs["modalities"]]
            labels, split, groups = (file[name].asstr()[:] for name in ("label", "split", "group"))
        train, test = (np.flatnonzero((split == side) & (labels != "")) for side in ("train", "test"))
        sizes = tuple(block.shape[1] for block in blocks)
        return cls(np.hstack(blocks), sizes, np.unique(labels, return_inverse=True)[1], groups, train, test)

    def resplit(self, seed):
        """Return another split of about the same sizes, which keeps groups together."""
        rows, rng, test_groups = np.r_[self.train, self.test], np.random.default_rng(seed), []
        for label in np.unique(self.y[rows]):
            groups = rng.permutation(np.unique(self.groups[self.y == label]))
            test_groups.extend(groups[: round(len(groups) * len(self.test) / len(rows))])
        in_test = np.isin(self.groups[rows], test_groups)
        return replace(self, train=rows[~in_test], test=rows[in_test])

    def with_noise(self):
        """Return the counts with one more modality, which has nothing to do with the rest."""
        noise = np.random.default_rng(0).poisson(0.3, (len(self.X), NOISE_WORDS)).astype(self.X.dtype)
        return replace(self, X=np.hstack([self.X, noise]), sizes=(*self.sizes, NOISE_WORDS))

    def draws(self, per_class, n_draws):
        """Yield the training rows' labels, with all but `per_class` of each class replaced by -1."""
        labels = self.y[self.train]
        for seed in range(n_draws if per_class else 1):
            rng = np.random.default_rng(seed)
            kept = [rng.permutation(self.train[labels == label])[:per_class] for label in np.unique(labels)]
            yield np.where(np.isin(self.train, np.concatenate(kept)), labels, -1)

    def accuracy(self, predicted):
        return 100 * np.mean(predicted == self.y[self.test])

    def score_rtm(self, labels, **parameters):
        """Return the accuracy, in percent, and the expected calibration error over ten equal bins of confidence."""
        model = RelevanceTopicModel(modality_sizes=self.sizes, **parameters)
        probabilities = model.fit(self.X[self.train], labels, self.groups[self.train]).predict_proba(self.X[self.test])
        predicted, confidence = model.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)
        gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - (predicted == self.y[self.test]))
        return self.accuracy(predicted), np.abs(gaps).sum() / len(self.test)


def print_row(name, cells):
    print(f"{name:32}", *(f"{cell:>11}" if isinstance(cell, str) else f"{cell:11.3f}" for cell in cells), flush=True)
