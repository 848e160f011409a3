"""Sound, as the first layers of Whisper's encoder (Radford et al., 2022) hear it. Later ones care for speech."""

from typing import Any

import numpy as np
from pydantic import Field

from pipeline.media.consumers import SoundConsumer
from pipeline.modalities.base import Emit
from pipeline.modalities.pretrained.base import NetworkModality
from pipeline.modalities.pretrained.network import Graph
from pipeline.modalities.pretrained.weights import PREPROCESSING, Weights
from pipeline.modalities.sound import SAMPLE_RATE, SpanListener, band_powers, is_hiss

_USUAL_SPECTRUM = {"n_fft": 400, "hop_length": 160, "feature_size": 80, "sampling_rate": SAMPLE_RATE}
_STATES_PER_DESCRIPTOR = 25  # half a second
EVEN_LEVEL = 1e-2  # a mean power
_SILENCE = 1e-9


class Whisper(NetworkModality):
    title = "sound"
    trust = 4.0
    advice = "set whisper.weights to a Whisper model, such as openai/whisper-base"

    weights: str = Field("openai/whisper-base", min_length=1)
    layers: int = Field(3, ge=1, le=32)

    def graph_of(self, weights: Weights) -> Graph:
        return Graph(weights, "sound", self.precision == "fastest", self.layers)

    def dimensions_of(self, config: dict[str, Any]) -> int:
        return config["d_model"]

    def consumer(self, emit: Emit) -> SoundConsumer:
        return _WhisperListener(self, emit)


def log_mel(powers: np.ndarray) -> np.ndarray:
    """From (frames, bands) to the network's input, (1, bands, frames)."""
    logs = np.log10(np.maximum(powers.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8)[None] / 4 + 1).astype(np.float32)


class _WhisperListener(SpanListener):
    def __init__(self, settings: Whisper, emit: Emit) -> None:
        rules = _USUAL_SPECTRUM | settings.found.preprocessing
        if rules["sampling_rate"] != SAMPLE_RATE:
            raise settings.found.unusable(f"its {PREPROCESSING} asks for another rate than {SAMPLE_RATE} Hz")
        super().__init__(rules["n_fft"], rules["hop_length"], overlap=0)
        self._settings, self._emit, self._bands = settings, emit, rules["feature_size"]

    def describe(self, start: float, samples: np.ndarray) -> None:
        frames = self.frames(np.pad(samples, self.window // 2, "reflect"))[:-1]
        bands, powers = band_powers(frames, self._bands), frames.var(axis=1)
        if (level := float(powers.mean())) < _SILENCE or is_hiss(bands, level, self.hop):
            return
        states = self._settings.network(log_mel(bands * (EVEN_LEVEL / level)))
        firsts = np.arange(max(1, round(len(states) / _STATES_PER_DESCRIPTOR))) * _STATES_PER_DESCRIPTOR
        sizes = np.diff(firsts, append=len(states))
        audible = np.maximum.reduceat(powers, 2 * firsts) > _SILENCE  # a state spans two frames
        times = start + (2 * firsts + sizes) * self.hop / SAMPLE_RATE
        self._emit(times[audible], (np.add.reduceat(states, firsts) / sizes[:, None])[audible].astype(np.float16))
