"""Files of each format, made from the demo, that every later release must open. Never make them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import VideoClassifier, demo
from pipeline.prediction import probabilities_of
from pipeline.storage.bow_file import read_bow
from pipeline.storage.model_file import ModelFile
from pipeline.storage.registry import Registry
from tests.support import read_rows, write_clip

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parents[1].glob("fixtures/*")), ids=lambda p: p.name
)


def test_stored_counts_and_model_give_the_stored_predictions(folder):
    collection, counts = read_bow(folder / "bow.h5")
    rows = read_rows(folder / "predictions.csv")
    tested = [index for index, video in enumerate(collection.videos) if video.split == "test"]
    assert [(collection.videos[i].name, collection.videos[i].label) for i in tested] == [
        (r["path"], r["label"]) for r in rows
    ]
    expected = [[float(row[f"p_{name}"]) for name in demo.CLASSES] for row in rows]
    np.testing.assert_allclose(
        probabilities_of(ModelFile(folder / "model.h5"), counts.rows(tested)), expected, atol=1e-4
    )


def test_a_stored_model_labels_new_videos(folder, tmp_path):
    clips = [write_clip(tmp_path / f"{kind}.mp4", kind, seed=500) for kind in range(4)]
    assert VideoClassifier.load(folder / "model.h5", workdir=tmp_path, jobs=1).predict(clips) == list(demo.CLASSES)


def test_a_stored_registry_opens_and_restores_its_current_model(folder, tmp_path):
    registry = Registry(shutil.copytree(folder / "registry", tmp_path / "registry"))
    with registry.locked():
        assert (registry.current, len(registry.record(1).videos)) == (1, 48)
    assert ModelFile(registry.current_file).classifier.n_features_in_ == 160
