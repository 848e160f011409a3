import shutil
from pathlib import Path

import numpy as np
import pytest

from pipeline import VideoClassifier
from pipeline.collection.clips import Video
from pipeline.errors import PipelineError
from pipeline.execution.sandbox import Call
from pipeline.execution.workers import Workers
from pipeline.formats.model import read_model
from pipeline.modalities.pretrained import Pretrained
from pipeline.stages.extract import extract_video
from pipeline.storage.files import signature_of
from pipeline.workflows.evaluate import evaluate
from tests.support import SMALL_SETTINGS, luigi, read_json, run_here, watching
from tests.videos import encode, scene


@pytest.fixture
def flags(project, tiny):
    """Those of a finished `Evaluate`, now with a tiny network as a fourth modality."""
    project.flags["config"].write_text(f"extends = 'pretrained'\n{SMALL_SETTINGS}\n[pretrained]\nweights = '{tiny}'")
    return project.flags | {"jobs": 1}


def test_a_model_adds_the_modality_to_the_cache_and_predicts_only_with_its_own_weights(
    project, flags, tiny, save_network, tmp_path
):
    videos = sorted(project.collection.glob("*/*/*.mp4"))
    with watching(flags["workdir"]) as written:
        run_here(evaluate, **flags)
    assert (written["descriptors"], written["codebooks"]) == (len(videos), 1)
    assert "pretrained" in (project.results / "report.html").read_text()

    classifier = VideoClassifier.load(project.model, workdir=flags["workdir"], jobs=1)
    black = encode(tmp_path / "black.mp4", [np.zeros((120, 160, 3), np.uint8)] * 24)
    assert classifier.predict([videos[0], black]) == [videos[0].parent.name, None]

    save_network(tiny, seed=1)
    with pytest.raises(PipelineError, match=f"{tiny} holds other weights"):
        classifier.predict(videos[:1])


def test_retrain_records_the_weights_and_rests_while_they_stay_the_same(flags, tiny, tmp_path):
    flags |= {"registry": tmp_path / "registry", "output_dir": tmp_path / "out"}
    luigi("Retrain", **flags)
    recorded = read_model(next(flags["registry"].rglob("*.h5"))).features.pretrained
    assert recorded == Pretrained(weights=str(tiny)).resolved()
    with watching(flags["workdir"]) as written:
        luigi("Retrain", **flags)
    assert not written


def test_a_worker_loads_the_weights_once(evaluated, tiny, tmp_path):
    def extract(video):
        call = Call((Video("", video, signature_of(video.stat())), [(modality, tmp_path / f"{video.stem}.npz")], None))
        return [future.result() for _, future in workers.map("Extract", extract_video, {video: call})]

    modality, workers = Pretrained(weights=str(tiny)).resolved(), Workers(tmp_path, jobs=1)
    first, second = sorted(evaluated.collection.glob("*/*/*.mp4"))[:2]
    try:
        extract(first)
        shutil.rmtree(tiny)
        extract(second)
    finally:
        workers.close()
    assert (tmp_path / f"{second.stem}.npz").exists()


@pytest.mark.pretrained
def test_the_real_network_runs_on_the_demo(extra, tmp_path):
    luigi("Evaluate", config="pretrained", workdir=tmp_path / "work", output_dir=tmp_path / "out", jobs=1)
    metrics = read_json(tmp_path / "out" / "metrics.json")
    assert metrics["accuracy"] >= 0.9
    assert metrics["modalities"]["pretrained"]["accuracy"] >= 0.9


@pytest.mark.pretrained
def test_a_model_of_format_1_gives_the_answers_that_it_gave(extra, tmp_path):
    gave = [[0.8948, 0.0519, 0.0457, 0.0076], [0.1274, 0.7266, 0.0089, 0.1371]]
    classifier = VideoClassifier.load(
        Path(__file__).parents[1] / "fixtures/format1/pretrained.h5", workdir=tmp_path, jobs=1
    )
    clips = [encode(tmp_path / f"{kind}.mp4", scene(kind, 500)) for kind in range(2)]
    np.testing.assert_allclose(classifier.predict_proba(clips), gave, atol=0.05)  # 8 bits round otherwise elsewhere
