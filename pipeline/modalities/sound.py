"""What the modalities of sound share: spans of some seconds, their mel spectra, and a test for hiss."""

from abc import abstractmethod
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from platformdirs import user_cache_path

from pipeline.errors import DamagedCacheError, PipelineError
from pipeline.media.consumers import SoundConsumer
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.files import key_of
from pipeline.storage.releases import EXTRACTING, releases

SAMPLE_RATE = SoundConsumer.sample_rate
STEADY_DECIBELS = 0.7
_FEWEST_SAMPLES = SAMPLE_RATE // 4  # a shorter sound is mostly its codec's start-up
_SPAN_SAMPLES = 10 * SAMPLE_RATE
# A fixed floor. librosa's is relative to the loudest frame it is given, which would make spans matter.
_POWER_FLOOR = 1e-8
_LOUDEST_HISS = 1e-3  # a louder steady sound, such as an engine, was recorded on purpose


class SpanListener(SoundConsumer):
    """Works in spans of some seconds, each of which has its own level and may be judged steady."""

    def __init__(self, window: int, hop: int, *, overlap: int) -> None:
        self.window, self.hop, self._overlap = window, hop, overlap  # in samples
        self._held, self._start = np.zeros(0, np.float32), 0.0

    @abstractmethod
    def describe(self, start: float, samples: np.ndarray) -> None: ...

    def hear(self, time: float, samples: np.ndarray) -> None:
        self._start = time - len(self._held) / SAMPLE_RATE
        self._held = np.concatenate([self._held, samples])
        span = _SPAN_SAMPLES // self.hop * self.hop
        while len(self._held) >= 1.5 * span:  # so that the last span is never too short to judge
            self.describe(self._start, self._held[: span + self._overlap])
            self._held, self._start = self._held[span:], self._start + span / SAMPLE_RATE

    def flush(self) -> None:
        if len(self._held) >= max(_FEWEST_SAMPLES, self._overlap + self.hop):
            self.describe(self._start, self._held)
        self._held = self._held[:0]

    def frames(self, samples: np.ndarray) -> np.ndarray:
        return sliding_window_view(samples, self.window)[:: self.hop]


def band_powers(frames: np.ndarray, bands: int) -> np.ndarray:
    """The mel spectrum of each frame of samples, (frames, bands)."""
    bank = filters(frames.shape[1], bands)
    return np.square(np.abs(np.fft.rfft(frames * bank["window"]))) @ bank["mel"]


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(np.maximum(power, _POWER_FLOOR))


def is_hiss(bands: np.ndarray, level: float, hop: int, steady_decibels: float = STEADY_DECIBELS) -> bool:
    """Whether a sound is quiet, and eight wide bands of it hardly change from one tenth of a second to the next."""
    if level >= _LOUDEST_HISS:
        return False
    tenth = min(len(bands), round(SAMPLE_RATE / 10 / hop))
    coarse = bands[: len(bands) // tenth * tenth].reshape(-1, tenth, 8, bands.shape[1] // 8).mean(axis=(1, 3))
    deviations = decibels(coarse)[:, coarse.max(axis=0) > _POWER_FLOOR].std(axis=0)
    return (float(deviations.mean()) if deviations.size else 0.0) < steady_decibels


@cache
def filters(window: int, bands: int) -> dict[str, np.ndarray]:
    """librosa's, kept on disk like a compiled kernel: importing it costs each worker seconds."""
    file = user_cache_path("video-rtm") / f"filters-{key_of(window, bands, releases(*EXTRACTING))}.npz"
    with suppress(DamagedCacheError):
        return read_arrays(file)
    import librosa

    exact = {
        "window": librosa.filters.get_window("hann", window),
        "mel": librosa.filters.mel(sr=SAMPLE_RATE, n_fft=window, n_mels=bands).T,
        "cosines": librosa.feature.mfcc(S=np.eye(bands), n_mfcc=bands).T,
    }
    made = {name: np.ascontiguousarray(values, np.float32) for name, values in exact.items()}
    with suppress(PipelineError):
        write_arrays(file, made)
    return made
