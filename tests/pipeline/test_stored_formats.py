"""Files of each format, made from the demo, that every later release must open. Never make them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import VideoClassifier
from pipeline.formats.bow import read_bow
from pipeline.formats.model import read_model
from pipeline.formats.registry import open_registry
from pipeline.workflows import demo
from tests.support import read_rows, write_clip

FIXTURES = Path(__file__).parents[1] / "fixtures"
each_format = pytest.mark.parametrize("folder", sorted(FIXTURES.glob("format*")), ids=lambda path: path.name)


@each_format
def test_stored_counts_and_model_give_the_stored_predictions(folder):
    collection, counts = read_bow(folder / "bow.h5")
    rows = read_rows(folder / "predictions.csv")
    tested = [index for index, video in enumerate(collection.entries) if video.split == "test"]
    assert [(collection.entries[i].name, collection.entries[i].label) for i in tested] == [
        (r["path"], r["label"]) for r in rows
    ]
    expected = [[float(row[f"p_{name}"]) for name in demo.CLASSES] for row in rows]
    np.testing.assert_allclose(
        read_model(folder / "model.h5").classify(tested, counts.rows(tested)).probabilities, expected, atol=1e-4
    )


@each_format
def test_a_stored_model_labels_new_videos(folder, tmp_path):
    clips = [write_clip(tmp_path / f"{kind}.mp4", kind, seed=500) for kind in range(4)]
    assert VideoClassifier.load(folder / "model.h5", workdir=tmp_path, jobs=1).predict(clips) == list(demo.CLASSES)


@pytest.mark.parametrize("folder", sorted(path.parent for path in FIXTURES.glob("*/registry")), ids=lambda p: p.name)
def test_a_stored_registry_opens_and_restores_its_current_model(folder, tmp_path):
    with open_registry(shutil.copytree(folder / "registry", tmp_path / "registry")) as registry:
        registry.restore_current_file()
        assert (list(registry.state.rivals), registry.state.last_version, registry.state.most_labelled) == ([1], 1, 48)
        assert (registry.current, len(registry.record(1).videos)) == (1, 48)
    assert read_model(registry.current_file).classifier.n_features_in_ == sum(
        read_bow(folder / "bow.h5")[1].widths.values()
    )


def test_stored_tags_ranges_and_hints_give_the_stored_predictions():
    folder = FIXTURES / "format3/tagged"
    (collection, blocks), model = read_bow(folder / "bow.h5"), read_model(folder / "model.h5")
    tested, rows = (
        [n for n, own in enumerate(collection.entries) if own.split == "test"],
        read_rows(folder / "predictions.csv"),
    )
    entries = [collection.entries[row] for row in tested]
    assert [(entry.tags, entry.span) for entry in entries] == [
        (tuple(row["tags"].split(";")), (0, 2.5)) for row in rows
    ]
    predictions = model.classify(entries, blocks.rows(tested))
    assert (predictions.predicted, model.clip_seconds) == ([row["predicted"] for row in rows], 2.5)
    expected = [[float(row[name]) for name in row if name.startswith("p_") or name == "familiarity"] for row in rows]
    np.testing.assert_allclose(
        np.column_stack([predictions.probabilities, predictions.familiarity]), expected, atol=1e-4
    )
