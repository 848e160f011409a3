"""What is said in a video, from its cached descriptors: phrases in it, and subtitles of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pipeline.collection.clips import Video
from pipeline.collection.entries import Span
from pipeline.encoders.vocabulary import bare, words_in
from pipeline.stages.extract import Descriptors
from pipeline.storage.descriptors import read_timed_descriptors

SPEECH = "speech"
_LONGEST_PAUSE = 3.0  # seconds between the words of a phrase, or of its context
_MARGIN = 2.0  # seconds
_CONTEXT = 8  # words on each side
_LONGEST_CUE, _PAUSE_BETWEEN_CUES = 84, 1.0  # in characters, which make two lines; and in seconds


class Said(NamedTuple):
    span: Span
    before: str
    words: str
    after: str

    @property
    def in_context(self) -> str:
        return (self.before + self.words + self.after).strip()


@dataclass(frozen=True, eq=False)
class Transcript:
    texts: Sequence[str]  # of each word, with its punctuation and the space before it
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def read(cls, file: Path) -> Self:
        times, descriptors = read_timed_descriptors(file)
        texts, seconds = words_in(descriptors)
        return cls(texts, times.astype(float), times + np.array(seconds))

    def find(self, phrase: str) -> Iterator[Said]:
        """Where whole words have its letters. Spaces do not count, since "birth day" sounds like "birthday"."""
        (letters, offsets), wanted, at = self._letters, bare(phrase), 0
        while wanted and (at := letters.find(wanted, at)) >= 0:
            first, after = np.searchsorted(offsets, [at, at + len(wanted)]).tolist()
            is_whole = offsets[first] == at and offsets[after] == at + len(wanted)
            if is_found := is_whole and self._stretches[first] == self._stretches[after - 1]:
                yield self._said(first, after)
            at += len(wanted) if is_found else 1

    def cues(self) -> Iterator[tuple[Span, str]]:
        """Sentences, or parts of them that are short enough to read."""
        first = 0
        for after in range(1, len(self.texts) + 1):
            text = "".join(self.texts[first:after]).strip()
            if (
                after == len(self.texts)
                or text.endswith((*".?!。？！",))
                or len(text + self.texts[after]) > _LONGEST_CUE
                or self.starts[after] - self.ends[after - 1] > _PAUSE_BETWEEN_CUES
            ):
                yield self._span(first, after), text
                first = after

    @cached_property
    def _letters(self) -> tuple[str, np.ndarray]:
        """Those of all words, and where each word begins among them."""
        words = list(map(bare, self.texts))
        return "".join(words), np.array(list(accumulate(map(len, words), initial=0)))

    @cached_property
    def _stretches(self) -> np.ndarray:
        """For each word, the number of long pauses before it."""
        return np.cumsum(np.append(False, self.starts[1:] - self.ends[:-1] > _LONGEST_PAUSE))

    def _span(self, first: int, after: int) -> Span:
        return Span(round(float(self.starts[first]), 2), round(float(self.ends[after - 1]), 2))

    def _said(self, first: int, after: int) -> Said:
        begin, end = np.searchsorted(self._stretches, self._stretches[first] + np.arange(2))
        edges = max(begin, first - _CONTEXT), first, after, min(end, after + _CONTEXT)
        return Said(self._span(first, after), *("".join(self.texts[a:b]) for a, b in pairwise(edges)))


def transcript_of(descriptors: Descriptors, video: Video) -> Transcript:
    return Transcript.read(descriptors.file(SPEECH, video))


def worth_playing(said: Span, seconds: float) -> Span:
    """With a moment before and after, in a video of so many `seconds`."""
    return Span(round(max(0, said.start - _MARGIN), 2), round(min(seconds, said.end + _MARGIN), 3))
