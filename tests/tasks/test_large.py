"""What keeps a large evaluation within bounds, and what survives when a part of it fails."""

import os
import resource
import signal
import time

import h5py
import numpy as np
import pytest

from pipeline.collection.entries import Collection, Entry
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.execution import memory
from pipeline.formats.bow import read_bow, write_bow
from pipeline.formats.model import read_model
from pipeline.settings import Settings
from pipeline.stages.needs import check_room_to_train
from pipeline.workflows.compare import compare
from pipeline.workflows.evaluate import FILES, evaluate
from pipeline.workflows.predict import predict
from pipeline.workflows.train import train
from tests.support import read_json, run_here, running, wait_until, watching

pytestmark = pytest.mark.slow

COUNTS = np.random.default_rng(0).poisson(3 + 9 * np.eye(3, 24)[np.arange(600) // 200]).astype(np.float32)


@pytest.fixture
def flags(tmp_path):
    entries = [Entry(f"row {row}", tmp_path, "abc"[row // 200]) for row in range(len(COUNTS))]
    batches = (Blocks(part, {"look": 16, "sound": 8}) for part in np.array_split(COUNTS, 7))
    write_bow(tmp_path / "counts.h5", entries, batches)
    (tmp_path / "settings.toml").write_text("model.topics = 4")
    names = {"collection": "counts.h5", "workdir": "work", "output_dir": "out", "config": "settings.toml"}
    return {flag: tmp_path / name for flag, name in names.items()}


def fail(*_, **__):
    raise MemoryError


def published(flags):
    return {file.name for file in flags["output_dir"].glob("[!.]*")}


def test_stored_rows_are_read_in_any_order_until_their_file_changes(flags):
    blocks, rows = read_bow(flags["collection"])[1], [599, 3, 64, 3, 31, 32]
    np.testing.assert_array_equal(blocks.rows(rows).matrix, COUNTS[rows])
    with h5py.File(flags["collection"], "r+") as file:
        file["counts/look"][0] = 1
    with pytest.raises(PipelineError, match="changed while it was in use"):
        blocks.rows(rows)


def test_baselines_on_a_sample_say_so_and_are_cached(flags, monkeypatch):
    monkeypatch.setattr("pipeline.stages.baselines.MOST_TRAINED", 30)
    monkeypatch.setattr("pipeline.stages.baselines.MOST_TESTED", 60)
    said = "trained on 30 of 420 labelled videos, and tested on 60 of 180"
    assert said in run_here(evaluate, **flags).lines[-1]
    assert said in (flags["output_dir"] / "report.html").read_text()
    assert min(read_json(flags["output_dir"] / "metrics.json")["baselines"].values()) > 0.8
    np.testing.assert_array_equal(read_bow(flags["output_dir"] / "bow.h5")[1].rows(range(600)).matrix, COUNTS)
    flags["config"].write_text("model.topics = 5")
    with watching(flags["workdir"]) as written:
        run_here(evaluate, **flags)
    assert written == {"models": 1}


@pytest.mark.parametrize(
    ("step", "lost"),
    [
        ("rtm.baselines.Chi2SVM.fit", set()),
        ("pipeline.workflows.evaluate.write_evaluation_page", {"report.html"}),
        ("pipeline.formats.bow._create_tables", {"bow.h5"}),
        ("pipeline.workflows.evaluate.assess", set(FILES) - {"model.h5", "bow.h5"}),
    ],
)
def test_the_model_is_published_whatever_fails_after_it_and_the_next_run_makes_the_rest(flags, monkeypatch, step, lost):
    if lost:  # no file of another model may be left beside the new one
        (other := flags["config"].with_name("other.toml")).write_text("model.topics = 2")
        run_here(evaluate, **flags | {"config": other})
    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        outcome = run_here(evaluate, **flags)
    assert published(flags) == set(FILES) - lost and outcome.exit_status == bool(lost)
    assert len(outcome.warnings) == 1 and "memory ran out" in outcome.warnings[0]
    assert read_model(flags["output_dir"] / "model.h5").classifier.n_components == 4
    with watching(flags["workdir"]) as written:
        assert run_here(evaluate, **flags).warnings == []
    assert published(flags) == set(FILES) and "models" not in written
    assert read_json(flags["output_dir"] / "metrics.json")["baselines"]["chi2_svm"] > 0.8


def test_a_failure_does_not_remove_the_bow_h5_that_is_being_read(flags, monkeypatch):
    run_here(evaluate, **flags)
    monkeypatch.setattr("pipeline.formats.bow._create_tables", fail)
    assert run_here(evaluate, **flags | {"collection": flags["output_dir"] / "bow.h5"}).exit_status == 1
    assert published(flags) == set(FILES)


def test_a_signal_does_not_wait_for_the_baselines(flags, tmp_path):
    started = tmp_path / "started"
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, time, rtm.baselines\n"
        f"rtm.baselines.Chi2SVM.fit = lambda *_: pathlib.Path({str(started)!r}).touch() or time.sleep(100)"
    )
    with running("Evaluate", env={"PYTHONPATH": str(tmp_path)}, jobs=1, **flags) as run:
        wait_until(started.exists)
        os.kill(run.pid, signal.SIGTERM)
        sent = time.monotonic()
    assert (run.returncode, time.monotonic() - sent < 30) == (128 + signal.SIGTERM, True), run.stderr


def test_a_disk_that_fills_up_under_bow_h5_raises_a_plain_error(tmp_path):
    batches = (Blocks(np.random.default_rng(0).random((50, 2000), np.float32), {"look": 2000}) for _ in range(40))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            write_bow(tmp_path / "bow.h5", [Entry("", tmp_path)] * 2000, batches)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert next(batches, None) is not None  # it gave up early


def test_the_cache_keeps_few_models_and_results_do_not_need_theirs(flags):
    for seed in range(5):
        flags["config"].write_text(f"model = {{topics = 2, seed = {seed}}}")
        run_here(evaluate, **flags | {"output_dir": flags["output_dir"] / str(seed)})
    assert len(list(flags["workdir"].glob("rtm-cache/models/*/*.npz"))) == 3
    flags["config"].write_text("model = {topics = 2, seed = 0}")
    with watching(flags["workdir"]) as written:
        run_here(evaluate, **flags | {"output_dir": flags["output_dir"] / "0"})
    assert not written


@pytest.mark.parametrize("workflow", [evaluate, compare, train, predict])
def test_work_that_cannot_fit_is_refused_before_any_is_done(evaluated, tmp_path, monkeypatch, workflow):
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in {
        "own": "0::/job/step\n",
        "job/step/memory.max": "max\n",
        "job/memory.max": "200000000\n",
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "own")
    with pytest.raises(PipelineError, match=r"needs about \d\.\d GB of memory, and this run may use 0\.2 GB; "):
        run_here(
            workflow, collection=evaluated.collection, model=evaluated.model, workdir=tmp_path, output_dir=tmp_path
        )
    assert not list(tmp_path.glob("rtm-cache/summaries"))


def test_the_memory_that_is_asked_for_grows_with_labels_and_classes_but_little_with_the_pile(monkeypatch, tmp_path):
    def check(n_labels, n_classes, n_unlabelled=0):
        entries = [Entry("", tmp_path, str(row)) for row in range(n_classes)] * (n_labels // n_classes)
        collection = Collection(tmp_path, entries + [Entry("", tmp_path)] * n_unlabelled)
        check_room_to_train(collection, {"look": 5000, "motion": 5000, "sound": 4000}, Settings())

    monkeypatch.setattr(memory, "memory_limit", lambda: 4e9)
    check(50_000, 20), check(1000, 20, 300_000)
    for too_much in (150_000, 20), (50_000, 1000):
        with pytest.raises(PipelineError, match=f"{too_much[0]:,} labels"):
            check(*too_much)
