import librosa
import numpy as np
import pytest

from pipeline.modalities import mfcc
from pipeline.workflows import demo

SOUND = demo.play_sound(1, seed=0, seconds=2, sample_rate=16_000)


def describe(samples, piece):
    emitted = [(np.zeros(0), np.zeros((0, 60)))]
    consumer = mfcc.Mfcc(even_level=False).consumer(lambda *block: emitted.append(block))
    for start in range(0, len(samples), piece):
        consumer.hear(start / 16_000, samples[start : start + piece])
    consumer.flush()
    return [np.concatenate(column) for column in zip(*emitted, strict=True)]


@pytest.mark.parametrize("piece", [300, 5000, 99_999])
def test_any_chunking_gives_what_librosa_gives_for_the_whole(piece, monkeypatch):
    monkeypatch.setattr("pipeline.modalities.sound._SPAN_SAMPLES", 9000)
    sound = SOUND * np.geomspace(1, 0.01, len(SOUND), dtype=np.float32)
    power = librosa.feature.melspectrogram(y=sound, sr=16_000, n_fft=1024, hop_length=160, n_mels=40, center=False)
    cepstra = librosa.feature.mfcc(S=librosa.power_to_db(power, amin=1e-8, top_db=None), n_mfcc=20)
    expected = np.vstack([cepstra, librosa.feature.delta(cepstra), librosa.feature.delta(cepstra, order=2)]).T[4:-4]
    times, descriptors = describe(sound, piece)
    np.testing.assert_allclose(descriptors, expected, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(times, 0.072 + 0.01 * np.arange(len(expected)))


def test_silence_and_very_short_sounds_give_no_descriptors():
    times, _ = describe(np.r_[np.zeros(16_000, np.float32), SOUND], 16_000)
    assert times[0] == pytest.approx(1, abs=0.04)
    assert len(describe(SOUND[:3900], 16_000)[0]) == 0
