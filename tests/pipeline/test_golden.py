"""An output may change only together with its version, or cached files and stored models would silently go stale.

After raising a version, run this file as a script to record the new outputs.
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pipeline.activity.events import COLUMNS
from pipeline.formats.model_migration import _FORMAT_1_SETTINGS
from pipeline.media.container import open_media
from pipeline.media.decoding import decode
from pipeline.settings import Settings
from pipeline.stages.extract import DECODER_VERSION
from pipeline.stages.fit import MODEL_VERSION
from rtm import RelevanceTopicModel
from tests.cameras import crossing, film
from tests.videos import encode, scene, tune

GOLDEN = Path(__file__).with_name("golden.json")
# Speech gives words and not numbers, and its own tests name them.
MODALITIES = {name: modality for name, modality in Settings() if hasattr(modality, "consumer") and name != "speech"}
NETWORKS = {"pretrained": {"dimensions": 384}, "xclip": {"dimensions": 512}, "whisper": {"dimensions": 512}}
FEW_WORDS = {"words": 30, "iterations": 3}
BLOCKS = Settings(
    modalities=(*MODALITIES, "mirrored"),
    sift=FEW_WORDS,
    stip=FEW_WORDS | {"mirror": False},
    mfcc=FEW_WORDS | {"dimensions": 39},
    mirrored=FEW_WORDS | {"kind": "stip", "candidates": 10},
    **NETWORKS,
).blocks


def sketch(values):
    """Their length and a few random projections, which a real change moves and rounding does not."""
    values = np.asarray(values, float).ravel()
    length = np.linalg.norm(values)
    return [np.log(length), *np.random.default_rng(0).normal(size=(8, len(values))) @ values / length]


def extracted(name, **settings):
    modality, emitted = MODALITIES[name].model_copy(update=settings).resolved(), []
    with tempfile.TemporaryDirectory() as folder:
        frames = film(1, 12, [crossing(5, 2)]) if name == "activity" else scene()
        lossless = encode(Path(folder, "a.mkv"), frames, tune(), codec="ffv1", sound_codec="pcm_f32le")
        with open_media(lossless) as media:
            decode(media, [modality.consumer(lambda _, descriptors: emitted.append(descriptors))])
    descriptors = np.concatenate(emitted).astype(float)
    spread = [*sketch(descriptors.mean(axis=0)), *sketch(np.square(descriptors).mean(axis=0))]
    return [DECODER_VERSION, modality.version], [np.log(len(descriptors)), *spread]


def extracted_for_format_1(name):
    """No change of the decoder may move these: stored models depend on them."""
    named = {"window_seconds": 0.032} if name == "mfcc" else {}  # the models state this one themselves
    return [MODALITIES[name].version], extracted(name, **_FORMAT_1_SETTINGS[name], **named)[1]


def encoded(name):
    modality, encoder = BLOCKS[name]
    width = {"sift": 128, "stip": 162, "mfcc": 39, "mirrored": 162, "activity": COLUMNS}.get(modality, encoder.width)
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(40, width)) * np.linspace(3, 0.5, width)
    sample, clip = (centres[rng.integers(40, size=n)] + rng.normal(size=(n, width)) for n in (3000, 200))
    with ThreadPoolExecutor(1) as threads:
        return [encoder.version], sketch(encoder.load(encoder.fit(sample, seed=0, threads=threads))([clip]))


def fitted(preset):
    rng, labels = np.random.default_rng(0), np.arange(90) % 3
    counts = rng.poisson(2 + (np.arange(30) % 3 == labels[:, None]))
    rows = np.hstack([counts, rng.normal(size=(90, 6)) + np.eye(6)[labels]])
    model = RelevanceTopicModel(5, modality_sizes=(30, 6), dense_modalities=(1,), preset=preset)
    model.fit(rows[:60], np.where(np.arange(60) < 30, labels[:60], -1))
    return [MODEL_VERSION], sketch(model.predict_proba(rows[60:]))


CASES = {
    f"{make.__name__} {name}": (make, name)
    for make, names in (
        (extracted, MODALITIES),
        (extracted_for_format_1, ["sift", "stip", "mfcc"]),
        (encoded, BLOCKS),
        (fitted, ["default", "paper"]),
    )
    for name in names
}


@pytest.mark.parametrize("case", CASES)
def test_an_output_changes_only_with_its_version(case):
    make, name = CASES[case]
    if runs_a_network := make is extracted and name in NETWORKS:
        pytest.importorskip("onnxruntime")
    (versions, output), golden = make(name), json.loads(GOLDEN.read_text())[case]
    assert versions == golden["versions"], "record the outputs of the new version"
    # Products of 8 bits round otherwise on each kind of processor.
    tolerance = 0.3 if runs_a_network else 0.003
    np.testing.assert_allclose(output, golden["output"], atol=tolerance, err_msg="raise the version, and record it")


if __name__ == "__main__":
    recorded = json.loads(GOLDEN.read_text()) if GOLDEN.exists() else {}
    for case, (make, name) in CASES.items():
        versions, output = make(name)
        if recorded.get(case, {}).get("versions") != versions:
            recorded[case] = {"versions": versions, "output": np.round(output, 4).tolist()}
    GOLDEN.write_text("{\n" + ",\n".join(f' "{case}": {json.dumps(recorded[case])}' for case in CASES) + "\n}\n")
