"""What is said. A small network (Plaquet and Bredin, 2023) finds the voices, and only those are transcribed."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Self

import numpy as np
from pydantic import Field

from pipeline.encoders.base import Encoder
from pipeline.encoders.vocabulary import Vocabulary, as_descriptors
from pipeline.errors import PipelineError
from pipeline.media.consumers import SoundConsumer
from pipeline.modalities.base import Device, Emit
from pipeline.modalities.pretrained.base import NetworkModality
from pipeline.modalities.pretrained.network import Graph, load_network, prepare, start_session
from pipeline.modalities.pretrained.transcriber import FRAME, MOST_FRAMES, Transcriber, Word, languages_of
from pipeline.modalities.pretrained.weights import FILES, GENERATION, TOKENIZER, Weights, find_weights
from pipeline.modalities.sound import SAMPLE_RATE, SpanListener, band_powers, is_hiss

_DETECTOR_FILE = "onnx/model.onnx"
_FRAME_SECONDS = FRAME / SAMPLE_RATE
_STEADY_DECIBELS = 1.0  # syllables change a sound by more, even under noise as loud as they are
# In frames: the shortest voice, what is kept around it, and the last part of a window, in which it ends at a pause.
_SHORTEST, _MARGIN, _PAUSE_WITHIN = 9, 15, 300
_LONGEST_REST = 150  # frames after the last word. Whisper has stopped early if there are more.
_QUIET = 11  # frames
_LONGEST_GAP = 60  # seconds; later speech may be in another language
_THREADS = 2  # one long interview would otherwise use a single core
type _Descriptors = tuple[np.ndarray, np.ndarray]  # with their times


class Speech(NetworkModality):
    title = "speech"
    trust = 2.0
    encoder_settings = NetworkModality.encoder_settings | {"words"}
    files = (*FILES, TOKENIZER, GENERATION)
    advice = "set speech.weights to a Whisper model, such as openai/whisper-small"

    weights: str = Field("openai/whisper-base", min_length=1)
    detector: str = Field("onnx-community/pyannote-segmentation-3.0", min_length=1)
    language: str | None = Field(None, min_length=1)
    words: int = Field(4000, ge=1, le=100_000)

    def graph_of(self, weights: Weights) -> Graph:
        return Graph(weights, "encoder", self.precision == "fastest")

    def dimensions_of(self, config: dict[str, Any]) -> int:
        return config["num_mel_bins"]

    def resolved(self) -> Self:
        resolved = super().resolved()
        if "alignment_heads" not in (found := resolved.found).json(GENERATION):
            raise found.unusable(f"its {GENERATION} has no alignment_heads, which give words their times")
        if self.language and self.language not in (known := languages_of(found) or ["en"]):
            raise PipelineError(
                f"speech.language is {self.language!r}; leave it out, or give one of {', '.join(known)}"
            )
        return resolved.model_copy(update={"detector": _find_detector(self.detector).name})  # a folder's full path

    def prepared(self, device: Device) -> Self:
        _detector(self.detector)
        prepare(self._decoder, "cpu")
        return super().prepared(device)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"words": Vocabulary(self.words)}

    def consumer(self, emit: Emit) -> SoundConsumer:
        return _SpeechListener(self, emit)

    def find_voices(self, frames: np.ndarray) -> np.ndarray:
        """Whether each frame of some seconds of samples has a voice, or is next to one."""
        if is_hiss(band_powers(frames, 24), 0, FRAME, _STEADY_DECIBELS):  # however loud it is
            return np.zeros(len(frames), bool)
        (logits,) = _detector(self.detector).run(None, {"input_values": frames.reshape(1, 1, -1)})
        silence = np.exp(logits[0, :, 0])  # its other classes are sets of speakers
        is_voice = np.interp(np.linspace(0, 1, len(frames)), np.linspace(0, 1, len(silence)), silence) < 0.5
        return _around(_around(is_voice, _SHORTEST // 2) == _SHORTEST, _SHORTEST // 2 + _MARGIN) > 0

    def transcribe(self, frames: np.ndarray) -> list[Word]:
        return _transcriber(self).words(frames, self.language)

    @property
    def _decoder(self) -> Graph:
        """It takes a token at a time, which a GPU would hardly hasten."""
        return Graph(self.found, "decoder", self.precision == "fastest")


@lru_cache(maxsize=2)
def _transcriber(speech: Speech) -> Transcriber:
    return Transcriber(speech.found, speech.network, load_network(speech._decoder, "cpu"))


def _find_detector(name: str) -> Weights:
    advice = "set speech.detector to a copy of onnx-community/pyannote-segmentation-3.0, or leave it out"
    return find_weights(name, None, [_DETECTOR_FILE], advice)


@lru_cache(maxsize=2)
def _detector(name: str) -> Any:
    found = _find_detector(name)
    try:
        return start_session(found.folder / _DETECTOR_FILE)
    except MemoryError:
        raise
    except Exception as error:  # ONNX Runtime's have no common class
        raise found.unusable(error) from None


def _around(flags: np.ndarray, reach: int) -> np.ndarray:
    """How many are set within that reach of each."""
    return np.convolve(np.pad(flags, reach), np.ones(2 * reach + 1, int), "valid")


class _SpeechListener(SpanListener):
    """Whisper takes as long for one word as for 30 seconds, so voices are gathered without the gaps between them."""

    def __init__(self, settings: Speech, emit: Emit) -> None:
        super().__init__(FRAME, FRAME, overlap=0)
        self._settings, self._emit = settings, emit
        self._voices, self._times = np.zeros((0, FRAME), np.float32), np.zeros(0)
        self._has_begun = False
        self._threads, self._running = ThreadPoolExecutor(_THREADS), deque[Future[list[_Descriptors]]]()

    def describe(self, start: float, samples: np.ndarray) -> None:
        if len(self._times) and start - self._times[-1] > _LONGEST_GAP:
            self._hand_over(len(self._times))
        is_voice = self._settings.find_voices(frames := self.frames(samples))
        self._voices = np.concatenate([self._voices, frames[is_voice]])
        self._times = np.concatenate([self._times, start + _FRAME_SECONDS * np.flatnonzero(is_voice)])
        while len(self._times) > MOST_FRAMES:
            self._hand_over(self._pause())

    def close(self) -> None:
        with self._threads:
            self._hand_over(len(self._times))
            self._collect(leave=0)

    def _pause(self) -> int:
        """The last gap towards the end of a window, or else the quietest moment there."""
        first = MOST_FRAMES - _PAUSE_WITHIN
        if (gap := _gaps_in(self._times[: MOST_FRAMES + 1])[-1]) >= first:
            return gap
        powers = self._voices[first:MOST_FRAMES].var(axis=1)
        return first + _QUIET // 2 + int(np.convolve(powers, np.ones(_QUIET), "valid").argmin())

    def _hand_over(self, count: int) -> None:
        window = self._voices[:count], self._times[:count]
        self._voices, self._times = self._voices[count:], self._times[count:]
        self._running.append(self._threads.submit(_transcribe, self._settings, *window))
        # The first window loads the networks, which two threads must not do at once.
        self._collect(leave=_THREADS if self._has_begun else 0)
        self._has_begun = True

    def _collect(self, leave: int) -> None:
        while len(self._running) > leave:
            for descriptors in self._running.popleft().result():
                self._emit(*descriptors)


def _transcribe(settings: Speech, frames: np.ndarray, times: np.ndarray) -> list[_Descriptors]:
    """Where Whisper stops early, it is given the rest again."""
    found = list[_Descriptors]()
    while len(times) > (_LONGEST_REST if found else 0) and (words := settings.transcribe(frames)):
        # A word lies between two gaps, or a small error in its frames would become a large one in its time.
        edges = np.array([*_gaps_in(times), len(times)])
        after = np.searchsorted(edges, [word.peak for word in words], "right")
        starts = times[np.maximum([word.start for word in words], edges[after - 1])]
        ends = times[np.minimum([word.end for word in words], edges[after]) - 1] + _FRAME_SECONDS
        found.append((starts, as_descriptors([word.text for word in words], (ends - starts).tolist())))
        frames, times = frames[words[-1].end :], times[words[-1].end :]
    return found


def _gaps_in(times: np.ndarray) -> list[int]:
    """The frames that do not follow the one before."""
    return np.flatnonzero(np.diff(times, prepend=-np.inf) > 1.5 * _FRAME_SECONDS).tolist()
