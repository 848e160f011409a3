"""Sound: 13 mel-frequency cepstral coefficients with first and second deltas, as librosa defines them."""

from contextlib import suppress
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from platformdirs import user_cache_path
from pydantic import Field

from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.media.consumers import SoundConsumer
from pipeline.modalities.base import CodebookModality, Emit
from pipeline.storage.archive import read_arrays, write_arrays

_SAMPLE_RATE = SoundConsumer.sample_rate
_COEFFICIENTS = 13
_BANDS = 40
_DELTA_FRAMES = 9
_FEWEST_SAMPLES = _SAMPLE_RATE // 4  # a shorter sound is mostly its codec's start-up
# A fixed floor. librosa's is relative to the loudest frame it is given, which would make chunks matter.
_POWER_FLOOR = 1e-8


class Mfcc(CodebookModality):
    title = "sound"
    standardise = True

    words: int = Field(4000, ge=1, le=100_000)
    sample: int = Field(100_000, ge=1, le=10_000_000)
    window_seconds: float = Field(0.032, ge=0.016, le=1)
    hop_seconds: float = Field(0.01, ge=0.002, le=0.1)
    silence_decibels: float = Field(-90.0, le=0)

    def consumer(self, emit: Emit) -> SoundConsumer:
        return _MfccConsumer(self, emit)


class _MfccConsumer(SoundConsumer):
    def __init__(self, settings: Mfcc, emit: Emit) -> None:
        self._window = round(settings.window_seconds * _SAMPLE_RATE)
        self._hop = round(settings.hop_seconds * _SAMPLE_RATE)
        self._silence = 10 ** (settings.silence_decibels / 10)
        self._emit = emit
        self._held, self._heard = np.zeros(0, np.float32), 0

    def hear(self, time: float, samples: np.ndarray) -> None:
        start = time - len(self._held) / _SAMPLE_RATE
        self._held = np.concatenate([self._held, samples])
        self._heard += len(samples)
        if self._heard < _FEWEST_SAMPLES or len(self._held) < self._window + (_DELTA_FRAMES - 1) * self._hop:
            return
        frames = sliding_window_view(self._held, self._window)[:: self._hop]
        descriptors = _with_deltas(_cepstra(frames))
        centres = np.arange(len(descriptors)) + _DELTA_FRAMES // 2
        audible = frames[centres].var(axis=1) > self._silence
        times = start + (centres * self._hop + self._window / 2) / _SAMPLE_RATE
        self._emit(times[audible], descriptors[audible].astype(np.float16))
        self._held = self._held[len(descriptors) * self._hop :]

    def flush(self) -> None:
        self._held, self._heard = self._held[:0], 0


def _cepstra(frames: np.ndarray) -> np.ndarray:
    filters = _filters(frames.shape[1])
    power = np.square(np.abs(np.fft.rfft(frames * filters["window"])))
    return 10 * np.log10(np.maximum(power @ filters["mel"], _POWER_FLOOR)) @ filters["cosines"]


def _with_deltas(cepstra: np.ndarray) -> np.ndarray:
    """Each frame that has four on either side, with the slope and curvature of a parabola through the nine."""
    offsets = np.arange(_DELTA_FRAMES) - _DELTA_FRAMES // 2
    squares = offsets**2 - np.mean(offsets**2)
    around = sliding_window_view(cepstra, _DELTA_FRAMES, axis=0)
    slope, curvature = around @ (offsets / (offsets @ offsets)), around @ (2 * squares / (squares @ squares))
    return np.hstack([around[..., _DELTA_FRAMES // 2], slope, curvature])


@cache
def _filters(window: int) -> dict[str, np.ndarray]:
    """librosa's filters, kept on disk like a compiled kernel: importing it costs each worker seconds."""
    file = user_cache_path("video-rtm") / f"mfcc-{Mfcc.version}-{window}.npz"
    with suppress(DamagedCacheError):
        return read_arrays(file)
    import librosa

    filters = {
        "window": librosa.filters.get_window("hann", window),
        "mel": librosa.filters.mel(sr=_SAMPLE_RATE, n_fft=window, n_mels=_BANDS).T,
        "cosines": librosa.feature.mfcc(S=np.eye(_BANDS), n_mfcc=_COEFFICIENTS).T,
    }
    filters = {name: np.ascontiguousarray(values, np.float32) for name, values in filters.items()}
    with suppress(PipelineError):
        write_arrays(file, filters)
    return filters
