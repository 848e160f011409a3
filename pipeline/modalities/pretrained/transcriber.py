"""From up to 30 seconds of speech to its words and their times, by Whisper (Radford et al., 2022)."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.encoders.vocabulary import bare
from pipeline.modalities.pretrained.network import Network
from pipeline.modalities.pretrained.weights import GENERATION, TOKENIZER, Weights
from pipeline.modalities.pretrained.whisper import EVEN_LEVEL, log_mel
from pipeline.modalities.sound import band_powers

FRAME, MOST_FRAMES = 320, 1500  # samples in one of the encoder's steps, and steps in its 30 seconds
_WINDOW, _HOP = 400, 160  # of its spectrum
_SILENCE_AFTER = 300  # frames. Whisper was trained with silence up to 30 seconds, which costs as much as speech.
_MOST_TOKENS, _TOKENS_PER_FRAME, _SPARE_TOKENS = 440, 0.3, 10
_LONGEST_LOOP, _LOOP_TURNS = 30, 5  # in tokens; a song repeats a line up to four times
# Other sounds than speech get words too, but Whisper then doubts that it hears speech, and in which language. It also
# doubts speech that follows such a sound, so those words are kept if it is sure of them, and they are many.
_MOST_NO_SPEECH, _CLEAR_LANGUAGE = 0.1, 0.7  # probabilities
_LEAST_IF_CLEAR, _LEAST_IF_UNCLEAR = -1.0, -0.6  # a token's mean log probability
_FEWEST_IF_UNCLEAR = 8  # different tokens
_WITHOUT_SPACES = {"bo", "ja", "km", "lo", "my", "th", "yue", "zh"}


class Word(NamedTuple):
    text: str  # with its punctuation, and the space before it
    start: int  # in frames
    peak: int  # where it is heard most clearly
    end: int


class _Step(NamedTuple):
    token: int
    log_probability: float
    attention: np.ndarray  # (heads, frames), of the heads that follow the time


class Transcriber:
    def __init__(self, weights: Weights, encoder: Network, decoder: Network) -> None:
        from tokenizers import Tokenizer

        self._encoder, self._decoder, self._config = encoder, decoder, weights.config
        self._tokenizer, self._rules = Tokenizer.from_file(str(weights.folder / TOKENIZER)), weights.json(GENERATION)
        self._languages, self._end = languages_of(weights), self._rules["eos_token_id"]
        self._heads = [
            layer * self._config["decoder_attention_heads"] + head for layer, head in self._rules["alignment_heads"]
        ]

    def words(self, frames: np.ndarray, language: str | None) -> list[Word]:
        """Of samples, (frames, FRAME). There are none if it takes them for another sound."""
        decoding = _Decoding(self._decoder, self._encoder.run({"input": self._spectrum(frames.ravel())}))
        first = np.exp(_log_softmax(decoding.step(self._rules["decoder_start_token_id"])[0]))
        languages = {code: first[token] for code, token in self._languages.items()}
        no_speech = first[self._rules["no_timestamps_token_id"] - 1]  # the rules do not name its token
        is_clear = no_speech <= _MOST_NO_SPEECH or max(languages.values(), default=0) >= _CLEAR_LANGUAGE
        if languages:  # a model of English alone has none
            language = language or max(languages, key=languages.__getitem__)
            decoding.step(self._languages[language])
            decoding.step(self._rules["task_to_id"]["transcribe"])
        steps = self._greedy(decoding, min(_MOST_TOKENS, _SPARE_TOKENS + int(_TOKENS_PER_FRAME * len(frames))))
        mean, variety = np.mean([step.log_probability for step in steps]), len({step.token for step in steps})
        if not (mean >= _LEAST_IF_CLEAR if is_clear else mean >= _LEAST_IF_UNCLEAR and variety >= _FEWEST_IF_UNCLEAR):
            return []
        return self._timed(steps, len(frames), has_spaces=language not in _WITHOUT_SPACES)

    def _spectrum(self, samples: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(np.pad(samples, _WINDOW // 2), _WINDOW)[::_HOP][:-1]
        powers = band_powers(frames, self._config["num_mel_bins"]) * (EVEN_LEVEL / max(float(samples.var()), 1e-12))
        length = 2 * min(MOST_FRAMES, len(samples) // FRAME + _SILENCE_AFTER)
        return log_mel(np.pad(powers, ((0, length - len(powers)), (0, 0))))[0]

    def _greedy(self, decoding: _Decoding, most: int) -> list[_Step]:
        """The last step is the end of the text, or stands for it. A loop is cut after its first turn."""
        steps, token = list[_Step](), self._rules["no_timestamps_token_id"]
        while token != self._end and len(steps) < most:
            logits, attention = decoding.step(token)
            # These are brackets and notes, as in "[Music]", and the tokens that are no text.
            logits[self._rules["suppress_tokens"]] = logits[self._end + 1 :] = -np.inf
            token = int(logits.argmax())
            steps.append(_Step(token, float(_log_softmax(logits)[token]), attention[self._heads]))
            if turn := loop_in([step.token for step in steps]):
                return steps[: 1 - (_LOOP_TURNS - 1) * turn]
        return steps

    def _timed(self, steps: list[_Step], frame_count: int, *, has_spaces: bool) -> list[Word]:
        attention = np.stack([step.attention[:, :frame_count] for step in steps])
        attention /= attention.sum(axis=2, keepdims=True) + 1e-12
        edges = align(((attention - attention.mean(axis=0)) / (attention.std(axis=0) + 1e-12)).mean(axis=1))
        words = list[Word]()
        for text, first, after in self._characters([step.token for step in steps[:-1]]):
            start, end, is_mark = edges[first], max(edges[after], edges[first] + 1), not bare(text)
            if words and not text.startswith(" ") and (has_spaces or is_mark):
                words[-1] = words[-1]._replace(text=words[-1].text + text, end=words[-1].end if is_mark else end)
            else:
                words.append(Word(text, start, start + int(attention[first, :, start:end].sum(axis=0).argmax()), end))
        return [word for word in words if bare(word.text)]

    def _characters(self, tokens: list[int]) -> Iterator[tuple[str, int, int]]:
        """The shortest runs of tokens that are whole characters, each with its first index and the one after it."""
        first = 0
        for after in range(1, len(tokens) + 1):
            if not (text := self._tokenizer.decode(tokens[first:after])).endswith("\ufffd"):
                yield text, first, after
                first = after


class _Decoding:
    """The decoder's state."""

    def __init__(self, decoder: Network, heard: list[np.ndarray]) -> None:
        self._decoder, self._positions = decoder, count()
        self._heard = {f"heard{index}": part for index, part in enumerate(heard)}
        self._said = [part[:, :0] if index % 2 else part[:, :, :0] for index, part in enumerate(heard)]

    def step(self, token: int) -> tuple[np.ndarray, np.ndarray]:
        """The next token's logits, and the attention to the sound."""
        inputs = {"token": np.array([token]), "position": np.array([next(self._positions)])}
        inputs |= {f"said{index}": part for index, part in enumerate(self._said)}
        logits, attention, *self._said = self._decoder.run(inputs | self._heard)
        return logits[0], attention


def languages_of(weights: Weights) -> dict[str, int]:
    """Each one's token, by its code."""
    return {name.strip("<|>"): token for name, token in weights.json(GENERATION).get("lang_to_id", {}).items()}


def loop_in(tokens: list[int]) -> int:
    """The length of what they end by repeating, or 0."""
    turns = range(1, min(_LONGEST_LOOP, len(tokens) // _LOOP_TURNS) + 1)
    return next((turn for turn in turns if tokens[-_LOOP_TURNS * turn :] == _LOOP_TURNS * tokens[-turn:]), 0)


def align(scores: np.ndarray) -> list[int]:
    """The frame at which each token begins, so that in order they cover the most of `scores`, (tokens, frames)."""
    sums = np.pad(scores[:, :-1].cumsum(axis=1), ((0, 0), (1, 0)))
    best = [np.zeros(scores.shape[1])]  # for each token and frame, the score of all before it if it begins there
    for row in sums[:-1]:
        best.append(row + np.maximum.accumulate(best[-1] - row))
    starts = [scores.shape[1] - 1]
    for before, row in zip(best[::-1], sums[::-1], strict=True):
        starts.append(int((before - row)[: starts[-1] + 1].argmax()))
    return starts[:0:-1]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return (shifted := logits - logits.max()) - np.log(np.exp(shifted).sum())
