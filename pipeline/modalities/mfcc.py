"""Sound: mel-frequency cepstral coefficients with first and second deltas, as librosa defines them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from pipeline.media.consumers import SoundConsumer
from pipeline.modalities.base import CodebookModality, Emit
from pipeline.modalities.sound import (
    SAMPLE_RATE,
    STEADY_DECIBELS,
    SpanListener,
    band_powers,
    decibels,
    filters,
    is_hiss,
)

_BANDS = 40
_DELTA_FRAMES = 9
_EVEN_LEVEL = 1e-4  # a mean power at which the floor hides the faintest background, which differs most between copies


class Mfcc(CodebookModality):
    title = "sound"
    standardise = True

    words: int = Field(4000, ge=1, le=100_000)
    sample: int = Field(100_000, ge=1, le=10_000_000)
    dimensions: int = Field(60, ge=1)
    # Standardised cepstra cluster less than pictures do.
    iterations: int = Field(4, ge=1, le=1000)
    candidates: int = Field(1024, ge=0)
    gaussians: int = Field(16, ge=0, le=1024)
    coefficients: int = Field(20, ge=1, le=_BANDS)  # seven more than is usual make up for what `even_level` takes out
    window_seconds: float = Field(0.064, ge=0.016, le=1)
    hop_seconds: float = Field(0.01, ge=0.002, le=0.1)
    silence_decibels: float = Field(-90.0, le=0)
    steady_decibels: float = Field(STEADY_DECIBELS, ge=0)
    even_level: bool = True

    def consumer(self, emit: Emit) -> SoundConsumer:
        return _MfccListener(self, emit)


class _MfccListener(SpanListener):
    def __init__(self, settings: Mfcc, emit: Emit) -> None:
        window, hop = round(settings.window_seconds * SAMPLE_RATE), round(settings.hop_seconds * SAMPLE_RATE)
        super().__init__(window, hop, overlap=window + (_DELTA_FRAMES - 2) * hop)
        self._settings, self._emit = settings, emit

    def describe(self, start: float, samples: np.ndarray) -> None:
        settings, frames = self._settings, self.frames(samples)
        bands, powers = band_powers(frames, _BANDS), frames.var(axis=1)
        level = max(float(powers.mean()), 1e-12)
        if is_hiss(bands, level, self.hop, settings.steady_decibels):
            return
        if settings.even_level:
            bands *= _EVEN_LEVEL / level
        cosines = filters(self.window, _BANDS)["cosines"][:, : settings.coefficients].copy()
        descriptors = _with_deltas(decibels(bands) @ cosines)
        centres = np.arange(len(descriptors)) + _DELTA_FRAMES // 2
        audible = powers[centres] > 10 ** (settings.silence_decibels / 10)
        times = start + (centres * self.hop + self.window / 2) / SAMPLE_RATE
        self._emit(times[audible], descriptors[audible].astype(np.float16))


def _with_deltas(cepstra: np.ndarray) -> np.ndarray:
    """Each frame that has four on either side, with the slope and curvature of a parabola through the nine."""
    offsets = np.arange(_DELTA_FRAMES) - _DELTA_FRAMES // 2
    squares = offsets**2 - np.mean(offsets**2)
    around = sliding_window_view(cepstra, _DELTA_FRAMES, axis=0)
    slope, curvature = around @ (offsets / (offsets @ offsets)), around @ (2 * squares / (squares @ squares))
    return np.hstack([around[..., _DELTA_FRAMES // 2], slope, curvature])
