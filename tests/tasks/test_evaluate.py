import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from pipeline.workflows import demo
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from tests.commands import video_rtm
from tests.support import SMALL_SETTINGS, luigi, read_counts, read_json, read_rows, run_here, watching, write_clip


def test_the_demo_runs_from_any_folder_with_default_settings(tmp_path):
    done = video_rtm("evaluate", "--workdir=work", cwd=tmp_path)
    (results,) = (tmp_path / "rtm-results").iterdir()
    metrics = read_json(results / "metrics.json")
    assert "synthetic" in done.stdout
    assert f"{metrics['accuracy']:.1%}  (95% interval" in done.stdout
    assert "left" in done.stderr
    assert (metrics["accuracy"] >= 0.9, metrics["n_copies"], metrics["folds"]) == (True, 0, 1)
    assert all(figures["accuracy"] >= 0.6 for figures in metrics["modalities"].values())
    counts = next(iter(read_counts(results / "bow.h5").values()))
    assert {name: len(row) for name, row in counts.items()} == {"sift": 5000, "stip": 5000, "mfcc": 4000}


def test_the_result_files_agree_with_each_other(evaluated):
    metrics, rows = read_json(evaluated.results / "metrics.json"), read_rows(evaluated.results / "predictions.csv")
    assert (metrics["n_train"], metrics["n_test"], metrics["skipped"]) == (12, 6, [])
    assert metrics["accuracy"] == np.mean([row["label"] == row["predicted"] for row in rows]) == 1
    assert metrics["baselines"].keys() == {"hellinger_svm", "chi2_svm"}
    assert metrics["seconds"]["Extract"] > 0
    for row in rows:
        assert row["path"].startswith("test/")
        assert row["confidence"] == row[f"p_{row['predicted']}"]
        assert sum(float(row[f"p_{name}"]) for name in metrics["classes"]) == pytest.approx(1, abs=1e-5)


def test_a_second_run_computes_and_imports_nothing(project):
    run_here(evaluate, **project.flags)
    written_at = project.model.stat().st_mtime_ns
    with watching(project.flags["workdir"]) as written:
        done = luigi("Evaluate", env={"PYTHONPROFILEIMPORTTIME": "1"}, **project.flags)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (written, project.model.stat().st_mtime_ns) == ({}, written_at)
    assert "100.0%" in done.stdout
    assert imported & {"luigi", "av", "cv2", "h5py", "numba", "scipy", "sklearn"} == {"luigi"}


def test_only_added_and_edited_videos_are_decoded(project):
    write_clip(project.collection / "train/bouncing/new.mp4", 0, seed=77)
    write_clip(project.collection / "train/orbiting/0.mp4", 1, seed=78)
    with watching(project.flags["workdir"]) as written:
        run_here(evaluate, **project.flags)
    assert (written["summaries"], written["descriptors"]) == (2, 2 * 4)  # three modalities, and the activity
    assert read_json(project.results / "metrics.json")["n_train"] == 13


def test_renaming_moving_and_relabelling_decode_nothing(project):
    moved = project.collection.rename(project.root / "moved")
    (moved / "test/bouncing/4.mp4").rename(moved / "test/bouncing/renamed.mp4")
    (moved / "train/bouncing/0.mp4").rename(moved / "train/pulsing/relabelled.mp4")
    with watching(project.flags["workdir"]) as written:
        run_here(evaluate, **project.flags | {"collection": moved})
    assert written == {"models": 1, "baselines": 1}
    assert "test/bouncing/renamed.mp4" in [row["path"] for row in read_rows(project.results / "predictions.csv")]


@pytest.mark.parametrize(
    ("table", "setting", "recomputed"),
    [
        ("stip", "threshold = 1e-8", {"descriptors": 18, "codebooks": 2, "counts": 36, "models": 1, "baselines": 1}),
        ("model", "seed = 1", {"models": 1}),
    ],
)
def test_a_setting_recomputes_only_what_it_bears_on(project, table, setting, recomputed):
    project.flags["config"].write_text(SMALL_SETTINGS.replace(f"[{table}]", f"[{table}]\n{setting}"))
    with watching(project.flags["workdir"]) as written:
        run_here(evaluate, **project.flags)
    assert written == recomputed


def test_the_test_videos_bear_on_neither_codebooks_nor_model(project, evaluated):
    shutil.rmtree(project.collection / "test")
    for kind, name in enumerate(demo.CLASSES[:2]):
        write_clip(project.collection / "test" / name / "other.mp4", 3, seed=90 + kind)
    for kind in ("codebooks", "counts", "models"):
        shutil.rmtree(project.flags["workdir"] / "rtm-cache" / kind)
    run_here(evaluate, **project.flags)
    assert read_json(project.results / "metrics.json")["n_test"] == 2
    assert project.model.read_bytes() == evaluated.model.read_bytes()


def test_cross_validation_tests_every_video_by_a_model_of_its_own_fold(project):
    project.flags["config"].write_text(SMALL_SETTINGS + "[evaluation]\nfolds = 2")
    with watching(project.flags["workdir"]) as written:
        outcome = run_here(evaluate, **project.flags)
    assert (written["codebooks"], written["models"]) == (2 * 5, 2)
    assert len({row["path"] for row in read_rows(project.results / "predictions.csv")}) == 18
    assert "2-fold cross-validation" in outcome.lines[0]


def test_ready_counts_are_evaluated_and_a_telling_modality_is_flagged(project):
    counts = shutil.copy(project.results / "bow.h5", project.root / "counts.h5")
    with h5py.File(counts, "r+") as file:
        file["counts/mfcc"][file["label"].asstr()[:] == "pulsing", :] = 0
    outcome = run_here(evaluate, **project.flags | {"collection": counts})
    assert read_json(project.results / "metrics.json")["accuracy"] == 1
    assert [line for line in outcome.lines if "Caution" in line] == [outcome.lines[-1]]
    assert "whether a video has sound (mfcc) predicts its class (6 videos lack it)" in outcome.lines[-1]


def test_a_stage_runs_by_name_and_a_program_sees_changes_between_builds(project):
    write_clip(project.root / "new.mp4", 0, seed=79)
    program = f"""
import luigi, pathlib, shutil, tasks
flags = { {name: str(value) for name, value in project.flags.items()} }
assert luigi.build([tasks.Extract(**flags)], local_scheduler=True)
shutil.copy("new.mp4", "videos/train/bouncing")
assert luigi.build([tasks.Extract(**flags)], local_scheduler=True)
"""
    with watching(project.flags["workdir"]) as written:
        subprocess.run([sys.executable, "-c", program], cwd=project.root, check=True)
    assert written == {"descriptors": 4, "summaries": 1, "links": 1}


def test_by_default_nothing_is_written_into_the_collection(project, monkeypatch):
    before = set(project.collection.rglob("*"))
    monkeypatch.chdir(project.collection)
    monkeypatch.setenv("XDG_DATA_HOME", str(project.root / "data"))
    run_here(features, **project.flags | {"output_dir": None})
    assert set(project.collection.rglob("*")) == before
    assert len(read_counts(next(project.root.glob("data/**/bow.h5")))) == 18
