"""Sound: mel-frequency cepstral coefficients with first and second deltas, as librosa defines them."""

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
_BANDS = 40
_DELTA_FRAMES = 9
_FEWEST_SAMPLES = _SAMPLE_RATE // 4  # a shorter sound is mostly its codec's start-up
# A fixed floor. librosa's is relative to the loudest frame it is given, which would make chunks matter.
_POWER_FLOOR = 1e-8
_SPAN_SAMPLES = 10 * _SAMPLE_RATE
_EVEN_LEVEL = 1e-4  # a mean power at which the floor hides the faintest background, which differs most between copies
_LOUDEST_HISS = 1e-3  # a louder steady sound, such as an engine, was recorded on purpose


class Mfcc(CodebookModality):
    title = "sound"
    standardise = True

    words: int = Field(4000, ge=1, le=100_000)
    sample: int = Field(100_000, ge=1, le=10_000_000)
    dimensions: int = Field(60, ge=1)
    candidates: int = Field(1024, ge=0)  # standardised cepstra cluster less than pictures do
    gaussians: int = Field(16, ge=0, le=1024)
    coefficients: int = Field(20, ge=1, le=_BANDS)  # seven more than is usual make up for what `even_level` takes out
    window_seconds: float = Field(0.064, ge=0.016, le=1)
    hop_seconds: float = Field(0.01, ge=0.002, le=0.1)
    silence_decibels: float = Field(-90.0, le=0)
    steady_decibels: float = Field(0.7, ge=0)
    even_level: bool = True

    def consumer(self, emit: Emit) -> SoundConsumer:
        return _MfccConsumer(self, emit)


class _MfccConsumer(SoundConsumer):
    """Works in spans of some seconds, each of which has its own level and may be judged steady."""

    def __init__(self, settings: Mfcc, emit: Emit) -> None:
        self._settings = settings
        self._window = round(settings.window_seconds * _SAMPLE_RATE)
        self._hop = round(settings.hop_seconds * _SAMPLE_RATE)
        self._overlap = self._window + (_DELTA_FRAMES - 2) * self._hop
        self._emit = emit
        self._held, self._start = np.zeros(0, np.float32), 0.0

    def hear(self, time: float, samples: np.ndarray) -> None:
        self._start = time - len(self._held) / _SAMPLE_RATE
        self._held = np.concatenate([self._held, samples])
        span = _SPAN_SAMPLES // self._hop * self._hop
        while len(self._held) >= 1.5 * span:  # so that the last span is never too short to judge
            self._describe(self._held[: span + self._overlap])
            self._held, self._start = self._held[span:], self._start + span / _SAMPLE_RATE

    def flush(self) -> None:
        if len(self._held) >= max(_FEWEST_SAMPLES, self._overlap + self._hop):
            self._describe(self._held)
        self._held = self._held[:0]

    def _describe(self, samples: np.ndarray) -> None:
        settings, filters = self._settings, _filters(self._window, self._settings.coefficients)
        frames = sliding_window_view(samples, self._window)[:: self._hop]
        bands = np.square(np.abs(np.fft.rfft(frames * filters["window"]))) @ filters["mel"]
        powers = frames.var(axis=1)
        level = max(float(powers.mean()), 1e-12)
        if level < _LOUDEST_HISS and _fluctuation(bands, self._hop) < settings.steady_decibels:
            return
        if settings.even_level:
            bands *= _EVEN_LEVEL / level
        descriptors = _with_deltas(_decibels(bands) @ filters["cosines"])
        centres = np.arange(len(descriptors)) + _DELTA_FRAMES // 2
        audible = powers[centres] > 10 ** (settings.silence_decibels / 10)
        times = self._start + (centres * self._hop + self._window / 2) / _SAMPLE_RATE
        self._emit(times[audible], descriptors[audible].astype(np.float16))


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, _POWER_FLOOR))


def _fluctuation(bands: np.ndarray, hop: int) -> float:
    """The standard deviation in decibels of eight wide bands, from one tenth of a second to the next."""
    tenth = min(len(bands), round(_SAMPLE_RATE / 10 / hop))
    coarse = bands[: len(bands) // tenth * tenth].reshape(-1, tenth, 8, _BANDS // 8).mean(axis=(1, 3))
    deviations = _decibels(coarse)[:, coarse.max(axis=0) > _POWER_FLOOR].std(axis=0)
    return float(deviations.mean()) if deviations.size else 0.0


def _with_deltas(cepstra: np.ndarray) -> np.ndarray:
    """Each frame that has four on either side, with the slope and curvature of a parabola through the nine."""
    offsets = np.arange(_DELTA_FRAMES) - _DELTA_FRAMES // 2
    squares = offsets**2 - np.mean(offsets**2)
    around = sliding_window_view(cepstra, _DELTA_FRAMES, axis=0)
    slope, curvature = around @ (offsets / (offsets @ offsets)), around @ (2 * squares / (squares @ squares))
    return np.hstack([around[..., _DELTA_FRAMES // 2], slope, curvature])


@cache
def _filters(window: int, coefficients: int) -> dict[str, np.ndarray]:
    """librosa's filters, kept on disk like a compiled kernel: importing it costs each worker seconds."""
    file = user_cache_path("video-rtm") / f"mfcc-{Mfcc.version}-{window}-{coefficients}.npz"
    with suppress(DamagedCacheError):
        return read_arrays(file)
    import librosa

    filters = {
        "window": librosa.filters.get_window("hann", window),
        "mel": librosa.filters.mel(sr=_SAMPLE_RATE, n_fft=window, n_mels=_BANDS).T,
        "cosines": librosa.feature.mfcc(S=np.eye(_BANDS), n_mfcc=coefficients).T,
    }
    filters = {name: np.ascontiguousarray(values, np.float32) for name, values in filters.items()}
    with suppress(PipelineError):
        write_arrays(file, filters)
    return filters
