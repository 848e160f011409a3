import pytest

from pipeline.errors import PipelineError
from pipeline.modalities.pretrained.network import Graph
from pipeline.workflows.features import features
from tests.support import read_counts, run_here, watching, write_clip


@pytest.mark.slow
def test_a_worker_converts_its_own_network_or_stops_the_run(tiny, scheduler, tmp_path, monkeypatch):
    monkeypatch.setattr(Graph, "_export", lambda _: None)  # only the worker runs it
    monkeypatch.setenv("HF_ASSETS_CACHE", str(assets := tmp_path / "the worker's"))
    scheduler.add_worker()
    for kind in range(2):
        write_clip(tmp_path / f"videos/{kind}.mp4", kind, seed=0, seconds=0.5)
    config = tmp_path / "settings.toml"
    config.write_text(f"modalities = ['pretrained']\npretrained.weights = '{tiny}'\npretrained.precision = 'float32'")
    flags = {"collection": tmp_path / "videos", "workdir": tmp_path, "output_dir": tmp_path / "out", "config": config}

    assets.touch()
    cause = r"the Dask worker on .* cannot prepare for its videos: cannot write .*the worker's"
    with watching(tmp_path) as written, pytest.raises(PipelineError, match=cause):
        run_here(features, cluster=scheduler.address, **flags)
    assert not written

    assets.unlink()
    assert not run_here(features, cluster=scheduler.address, **flags).warnings
    assert len(list(assets.rglob("*.onnx"))) == 1
    assert len(read_counts(tmp_path / "out/bow.h5")) == 2
