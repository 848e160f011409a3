"""Spoken words as descriptors, and counts of those that several recordings say."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np

from pipeline.encoders.base import Arrays, Encode, Encoder

# A word as it is written, with its punctuation and the space before it.
_WORD = np.dtype([("seconds", "<f4"), ("text", "S92")])
_LEAST_RECORDINGS = 2
_FULL_LENGTH = 5  # bytes. In any language, shorter words are mostly grammar, so they count for less.


def as_descriptors(texts: Sequence[str], seconds: Sequence[float]) -> np.ndarray:
    """A row of bytes for each word."""
    words = np.array([(length, text.encode()) for length, text in zip(seconds, texts, strict=True)], _WORD)
    return words.view(np.uint8).reshape(-1, _WORD.itemsize)


def words_in(descriptors: np.ndarray) -> tuple[list[str], list[float]]:
    """Their texts and lengths."""
    words = np.frombuffer(descriptors.tobytes(), _WORD)
    return [text.decode(errors="ignore") for text in words["text"].tolist()], words["seconds"].tolist()


@lru_cache(maxsize=100_000)
def bare(text: str) -> str:
    """Its letters and digits, in no case and without the accents of Latin and Greek letters."""
    letters = unicodedata.normalize("NFKD", text).casefold()
    kept = (each for each in letters if unicodedata.category(each)[0] in "LMN" and not "\u0300" <= each <= "\u036f")
    return unicodedata.normalize("NFC", "".join(kept))


@dataclass(frozen=True)
class Vocabulary(Encoder):
    """Models and counts are passed on, so a word that only one recording says has no column, and leaves no trace."""

    width: int
    sample: int = 0

    def fit(self, sample: np.ndarray, *, seed: int, threads: Executor) -> Arrays:
        """A sample does not tell its recordings apart, so it can only be taken for one."""
        return self.fit_recordings([[sample]])

    def fit_recordings(self, recordings: Iterable[Iterable[np.ndarray]]) -> Arrays:
        """The words that most of them say, given each one's batches of descriptors."""
        uses = Counter(chain.from_iterable(set(_bare_words(batches)) for batches in recordings))
        shared = sorted((word for word in uses if uses[word] >= _LEAST_RECORDINGS), key=lambda w: (-uses[w], w))
        return {"words": np.frombuffer(" ".join(sorted(shared[: self.width])).encode(), np.uint8)} if shared else {}

    def load(self, fitted: Arrays) -> Encode:
        columns = {word: column for column, word in enumerate(self.words(fitted))}
        votes = np.array([min(1, len(word.encode()) / _FULL_LENGTH) ** 2 for word in columns])

        def count(batches: Iterable[np.ndarray]) -> np.ndarray:
            known = np.array([columns[word] for word in _bare_words(batches) if word in columns], int)
            return np.bincount(known, votes[known], self.width).astype(float)

        return count

    @staticmethod
    def words(fitted: Arrays) -> list[str]:
        """In the order of their columns."""
        return fitted["words"].tobytes().decode().split() if fitted else []


def _bare_words(batches: Iterable[np.ndarray]) -> Iterable[str]:
    return filter(None, (bare(text) for batch in batches for text in words_in(batch)[0]))
