"""What `Evaluate` says of its own figure, and what training makes of labels that disagree."""

import numpy as np
import pytest
from scipy.io import wavfile

from pipeline.collection.entries import Entry
from pipeline.encoders.blocks import Blocks
from pipeline.formats.bow import read_bow, write_bow
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from pipeline.workflows.train import train
from tests.sounds import SETTINGS
from tests.support import read_json, run_here
from tests.videos import tune

SITES = "ABC"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Four sounds at each site, of two classes by turns, and a tape."""
    root = tmp_path_factory.mktemp("sites")
    for name, seed, seconds in [*((seed, seed, 0.6) for seed in range(12)), ("tape", 12, 6)]:
        sound = tune(seed % 2, seed, sample_rate=16_000, seconds=seconds)
        wavfile.write(root / f"{name}.wav", 16_000, (30_000 * sound).astype("<i2"))
    (root / "settings.toml").write_text(SETTINGS)
    return root


@pytest.fixture
def run(root, tmp_path):
    def run(workflow, collection):
        if isinstance(collection, list):
            (root / "list.csv").write_text("\n".join(collection))
            collection = root / "list.csv"
        flags = {"workdir": root / "work", "config": root / "settings.toml", "output_dir": tmp_path, "jobs": 1}
        return run_here(workflow, collection=collection, **flags)

    return run


def rows_at_sites():
    return [f"{seed}.wav,{'xy'[seed % 2]},{SITES[seed // 4]}" for seed in range(12)]


def test_a_site_is_a_group_and_every_result_says_so(run, tmp_path):
    outcome = run(evaluate, ["path,label,site,age_group", *(f"{row},adult" for row in rows_at_sites())])
    metrics, entries = read_json(tmp_path / "metrics.json"), read_bow(tmp_path / "bow.h5")[0].entries
    assert (metrics["grouped_by"], metrics["shared_sites"], metrics["headline"]) == ("site", [], "accuracy")
    assert len({(entry.group, entry.split) for entry in entries}) == len(SITES)
    for text in ("\n".join(outcome.lines), (tmp_path / "report.html").read_text()):
        assert "videos of one site stay on one side" in text


def test_a_given_split_that_shares_sites_is_used_and_every_result_says_so(run, tmp_path):
    rows = [f"{row},{'test' if seed % 4 > 1 else 'train'}" for seed, row in enumerate(rows_at_sites())]
    outcome = run(evaluate, ["path,label,camera,split", *rows])
    metrics = read_json(tmp_path / "metrics.json")
    assert (metrics["grouped_by"], metrics["shared_sites"], metrics["n_test"]) == (None, ["camera"], 6)
    for text in ("\n".join(outcome.lines), (tmp_path / "report.html").read_text()):
        assert "Caution: test videos share their camera with training videos" in text


def test_no_moment_is_learnt_as_two_classes(run, tmp_path):
    rows = ["path,label,start,end", "0.wav,x", "1.wav,y", "tape.wav,x", "tape.wav,y,2,4"]
    outcome = run(train, rows)
    assert "on 5 labelled clips" in outcome.lines[0]
    assert "'x' in row 4 (tape.wav) and 'y' in row 5 (tape.wav) at 0:02-0:04" in outcome.warnings[0]
    run(features, rows)
    tape = [(entry.span, entry.label) for entry in read_bow(tmp_path / "bow.h5")[0].entries if entry.span]
    assert sorted(tape) == [((0, 2), "x"), ((2, 4), "y"), (pytest.approx((4, 6), abs=0.1), "x")]


def test_very_unequal_classes_lead_with_balanced_accuracy(run, root, tmp_path):
    entries = [Entry(f"row {row}", root, "rare" if row < 6 else "usual") for row in range(60)]
    noise = np.random.default_rng(0).poisson(3, (60, 8)).astype(np.float32)
    write_bow(root / "bow.h5", entries, [Blocks(noise, {"mfcc": 8})])
    first, second, *_ = run(evaluate, root / "bow.h5").lines
    metrics, page = read_json(tmp_path / "metrics.json"), (tmp_path / "report.html").read_text()
    assert first.startswith("Balanced accuracy")
    assert first.endswith(f"{metrics['balanced_accuracy']:.1%}, where the commonest class alone gets 50.0%.")
    assert "that class alone gets 88.9%" in second
    assert f"{metrics['balanced_accuracy']:.1%} <small>balanced accuracy" in page
    assert metrics["accuracy"] == np.trace(metrics["confusion"]) / metrics["n_test"]
    assert ("learning_curve" in metrics, "learning curve" in page) == (False, False)
