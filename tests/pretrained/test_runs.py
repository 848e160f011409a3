"""The real networks, through the tasks."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from pipeline import VideoClassifier
from pipeline.errors import PipelineError
from pipeline.formats.bow import read_bow
from pipeline.formats.model import read_model
from pipeline.workflows.features import features
from pipeline.workflows.predict import predict
from tests.cameras import crossing, record
from tests.labelling import labelling
from tests.support import SMALL_SETTINGS, luigi, read_json, read_rows, run_here, watching
from tests.videos import encode, scene

pytestmark = pytest.mark.pretrained
SHAPES = {"bouncing": "circles", "orbiting": "stars", "pulsing": "squares"}


def test_the_preset_trains_searches_and_labels_by_name_from_one_decoding(extra, project):
    descriptions = "".join(f'{name} = "{shape}"\n' for name, shape in SHAPES.items())
    project.flags["config"].write_text(
        f"extends = 'pretrained'\n{SMALL_SETTINGS}[classes.descriptions]\n{descriptions}"
    )
    with watching(project.flags["workdir"]) as written:
        done = luigi("Evaluate", jobs=1, **project.flags)
    assert "Using the CPU: " in done.stderr
    assert (written["descriptors"], written["summaries"]) == (2 * 18, 0)
    figures = read_json(project.results / "metrics.json")["modalities"]
    assert min(figures[name]["accuracy"] for name in ("xclip", "whisper")) > 0.8
    assert np.linalg.norm(read_model(project.model).classifier.hint_coef_) > 1

    flags = {"collection": project.collection, "workdir": project.flags["workdir"], "output_dir": project.root / "out"}
    with watching(flags["workdir"]) as written:
        luigi("Search", text="stars", **flags)
        run_here(predict, classes="circles, stars,Stars,squares,", **flags)
    assert written["descriptors"] == 6  # the activity of the test videos, which training had no need of
    assert {row["path"].split("/")[1] for row in read_rows(project.root / "out/matches.csv")[:5]} == {"orbiting"}
    rows = read_rows(project.root / "out/predictions.csv")
    assert [name for name in rows[0] if name.startswith("p_")] == ["p_circles", "p_stars", "p_squares"]
    assert np.mean([row["predicted"] == SHAPES[row["label"]] for row in rows]) > 0.8
    run_here(predict, classes="a wedding cake,ice hockey", **flags)
    assert {row["note"] for row in read_rows(project.root / "out/predictions.csv")} == {"none of the classes"}

    (project.root / "pile.csv").write_text("\n".join(["path", *map(str, project.collection.rglob("*.mp4"))]))
    with labelling(**project.flags | {"collection": project.root / "pile.csv"}) as page:
        assert all("orbiting" in card["name"] for card in page.cards("search", text="stars")[:5])


def test_a_networks_block_depends_on_its_clip_alone_and_is_centred_when_it_is_read(extra, tmp_path):
    def stored(collection):
        run_here(features, collection=collection, workdir=tmp_path, output_dir=tmp_path / "out", config=config, jobs=1)
        with h5py.File(tmp_path / "out/bow.h5") as file:
            return file["dense/xclip"][:]

    (config := tmp_path / "settings.toml").write_text('modalities = ["xclip"]')
    videos = [encode(tmp_path / f"videos/{kind}.mp4", scene(kind, seconds=0.5)) for kind in range(2)]
    encode(tmp_path / "videos/blank.mp4", np.zeros((6, 48, 64, 3), np.uint8))
    (alone,), together = stored(videos[0]), stored(tmp_path / "videos")
    assert np.linalg.norm(alone) == pytest.approx(1)
    np.testing.assert_array_equal(together[0], alone)
    read = read_bow(tmp_path / "out/bow.h5")[1].rows(range(3)).matrix
    np.testing.assert_allclose(read @ read[0], [1, -1, 0], atol=1e-4)


def test_weights_other_than_a_models_own_are_refused(tiny, save_network):
    from pipeline.modalities.pretrained.image import Pretrained

    pinned = Pretrained(weights=str(tiny)).resolved()
    save_network(tiny, seed=1)
    with pytest.raises(PipelineError, match=f"{tiny} holds other weights"):
        pinned.resolved()


def test_a_model_of_format_1_gives_the_answers_that_it_gave(extra, tmp_path):
    gave = [[0.8948, 0.0519, 0.0457, 0.0076], [0.1274, 0.7266, 0.0089, 0.1371]]
    classifier = VideoClassifier.load(
        Path(__file__).parents[1] / "fixtures/format1/pretrained.h5", workdir=tmp_path, jobs=1
    )
    clips = [encode(tmp_path / f"{kind}.mp4", scene(kind, 500)) for kind in range(2)]
    np.testing.assert_allclose(classifier.predict_proba(clips), gave, atol=0.05)  # 8 bits round otherwise elsewhere


def test_words_are_matched_with_the_subjects_of_a_fixed_camera(extra, tmp_path):
    for kind in ("animal", "car"):
        record(tmp_path / f"pile/{kind}.mp4", 3, 16, [crossing(9, 2, kind=kind, size=0.15)], size=(640, 360))
    flags = {"collection": tmp_path / "pile", "workdir": tmp_path / "work", "output_dir": (out := tmp_path / "out")}
    (settings := tmp_path / "settings.toml").write_text("prediction.min_familiarity = 0")
    luigi("Search", text="a cartoon car", jobs=1, **flags)
    assert [row["path"] for row in read_rows(out / "matches.csv")] == ["car.mp4", "animal.mp4"]
    run_here(predict, classes="a cartoon dog,a cartoon car", config=settings, **flags)
    spans = [(round(float(row["start"])), row["label"]) for row in read_rows(out / "spans.csv")]
    assert spans == [(9, "a cartoon dog"), (9, "a cartoon car")]
