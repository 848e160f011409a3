from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from pipeline.analysis.scores import paired_lead
from pipeline.collection.entries import Entry
from pipeline.comparison.methods import METHODS
from pipeline.comparison.trial import draw_labels
from pipeline.encoders.blocks import Blocks
from pipeline.errors import PipelineError
from pipeline.formats.bow import write_bow
from pipeline.settings import load_settings
from pipeline.workflows.compare import compare
from pipeline.workflows.evaluate import evaluate
from tests.browser import visit
from tests.comparison.downloads import usaa_variables, write_ccv, write_v73
from tests.support import luigi, read_json, read_rows, run_here

CLASSES = ("<b>x</b>", "cat", "dog")
GRID = "[comparison]\ntable1_topics = [4]\ntable2_topics = [4, 6]\nlabels_per_class = [100, 3]\ndraws = 2\n"


class InProcess:
    """Stands in for the worker processes, which would each spend seconds on imports, and counts their calls."""

    def __init__(self):
        self.trials = []

    def map(self, title, function, calls, **_):
        with ThreadPoolExecutor(1) as thread:
            for key, call in calls.items():
                self.trials.append(call.arguments[0])
                yield key, thread.submit(function, *call.arguments)


@pytest.fixture
def workers(monkeypatch):
    stand_in = InProcess()
    monkeypatch.setattr("pipeline.execution.workers.Workers.map", stand_in.map)
    return stand_in


def write_counts(path, *, signal=6.0, silent=False, change=lambda video: video):
    """Six training and six test videos of each class, with attributes."""
    labels = np.arange(36) % 3
    matrix = np.random.default_rng(0).poisson(2 + signal * (np.arange(21) % 3 == labels[:, None]))
    matrix[:, 12:] *= not silent
    videos = [
        change(Entry(str(row), path, CLASSES[label], split="train" if row < 18 else "test", attributes=flags))
        for row, label in enumerate(labels)
        for flags in [tuple(np.eye(3, dtype=int)[label])]
    ]
    write_bow(path, videos, [Blocks(matrix, {"look": 12, "sound": 9})], "abc")
    return path


def flags(folder, collection, settings):
    (folder / "settings.toml").write_text(settings)
    places = {"workdir": "work", "output_dir": "results", "config": "settings.toml"}
    return {"collection": collection} | {name: folder / place for name, place in places.items()}


def compared(folder, collection, settings):
    outcome = run_here(compare, **flags(folder, collection, settings))
    return read_rows(folder / "results" / "comparison.csv"), outcome


def only(*methods):
    return GRID + f"table1_methods = {list(methods)}\ntable2_methods = {list(methods)}\n"


@pytest.mark.slow
def test_the_command_fills_both_tables_and_a_sound_page(tmp_path):
    done = luigi("Compare", jobs=1, **flags(tmp_path, write_counts(tmp_path / "bow.h5"), GRID.replace("[4, 6]", "[4]")))

    rows = read_rows(tmp_path / "results" / "comparison.csv")
    assert list(rows[0])[:7] == ["table", "method", "modality", "topics", "labels_per_class", "accuracy", "std"]
    assert Counter((row["table"], row["modality"], row["labels_per_class"]) for row in rows) == {
        ("1", "look", "all"): 8,
        ("1", "sound", "all"): 8,
        ("2", "all", "all"): 9,
        ("2", "all", "3"): 10,
    }
    assert {row["method"] for row in rows} == set(METHODS)
    assert min(float(row["accuracy"]) for row in rows) > 0.8
    assert {(row["method"], row["labels_per_class"]) for row in rows if row["used_unlabelled"] == "1"} == {
        (method, "3") for method in ("RTM", "RTM (paper preset)", "RS+SVM", "LDA+SVM")
    }
    assert "Table 2: all modalities, 3 labels per class" in done.stdout and "comparison.html" in done.stdout
    page = visit(tmp_path / "results" / "comparison.html")
    assert page.faults == []
    assert "<b>x</b>" in page.text and "RS+SVM *" in page.text and "USAA" not in page.text


@pytest.mark.slow
def test_only_missing_or_damaged_cells_are_filled(tmp_path, workers):
    collection, settings = write_counts(tmp_path / "bow.h5", signal=1), only("LDA+SVM")
    first, _ = compared(tmp_path, collection, settings)
    luigi("Clean", workdir=tmp_path / "work")
    workers.trials.clear()

    wider, _ = compared(tmp_path, collection, settings.replace("[4, 6]", "[4, 6, 8]"))
    assert [trial.topics for trial in workers.trials] == [8, 8]
    assert [row for row in wider if row["topics"] != "8"] == first

    next((tmp_path / "work").glob("*/cells/*/*")).write_bytes(b"damaged")
    assert compared(tmp_path, collection, settings.replace("[4, 6]", "[8, 6, 4]"))[0] == wider
    assert len(workers.trials) == 3


def test_test_labels_reach_no_model(tmp_path, workers):
    def mislabel(video):
        return replace(video, label=CLASSES[CLASSES.index(video.label) - 1]) if video.split == "test" else video

    rows, _ = compared(tmp_path, write_counts(tmp_path / "bow.h5", change=mislabel), only("RTM", "SLAS+LR"))
    assert max(float(row["accuracy"]) for row in rows) < 0.1


@pytest.mark.parametrize("folds", [1, 3])
def test_rtm_scores_as_in_evaluate(tmp_path, workers, folds):
    collection = write_counts(tmp_path / "bow.h5", signal=0.7)
    settings = f"[model]\ntopics = 6\n[evaluation]\nfolds = {folds}\n" + only("RTM")
    rows, _ = compared(tmp_path, collection, settings)
    run_here(evaluate, **flags(tmp_path, collection, settings))
    (cell,) = (row for row in rows if (row["topics"], row["labels_per_class"]) == ("6", "all"))
    assert float(cell["accuracy"]) == round(read_json(tmp_path / "results" / "metrics.json")["accuracy"], 4) < 1


def test_a_modality_that_no_video_has_is_left_out(tmp_path, workers):
    rows, outcome = compared(tmp_path, write_counts(tmp_path / "bow.h5", silent=True), only("RS+SVM", "gClassRBM"))
    assert {row["modality"] for row in rows} == {"look", "all"}
    assert outcome.warnings == ["Table 1 leaves out sound: too few videos have it"]


def test_usaa_gets_the_published_figures_beside_its_own(tmp_path, workers):
    settings = "[comparison]\ntable1_topics = [20]\ntable1_methods = ['rtm']\ntable2_methods = ['SLAS+LR']\n"
    rows, _ = compared(tmp_path, write_v73(tmp_path / "input.mat", usaa_variables(2)), settings)
    assert [row["published"] for row in rows] == ["0.5199", "0.4829", "0.4535", "0.65"]
    assert "[51.99]" in (tmp_path / "results" / "comparison.html").read_text()


def test_ccv_shows_rtm_with_and_without_its_unlabelled_videos(tmp_path, workers):
    write_ccv(tmp_path / "ccv")
    rows, _ = compared(tmp_path, tmp_path / "ccv", only("RTM", "RTM (labelled only)", "SLAS+LR"))
    assert {(row["method"], row["used_unlabelled"]) for row in rows if row["table"] == "1"} == {
        ("RTM", "1"),
        ("RTM (labelled only)", "0"),
    }
    with pytest.raises(PipelineError, match="has no attributes"):
        compared(tmp_path, tmp_path / "ccv", only("SLAS+LR"))


def test_videos_are_compared_by_their_own_modalities(project, workers):
    settings = project.flags["config"]
    settings.write_text(settings.read_text() + only("Hellinger SVM"))
    run_here(compare, **project.flags)
    assert [row["modality"] for row in read_rows(project.results / "comparison.csv")] == [
        *("sift", "stip", "stip.fisher", "mfcc", "mfcc.fisher"),
        *("all", "all"),
    ]


def test_there_is_no_demo(tmp_path):
    with pytest.raises(PipelineError, match="Compare needs --collection"):
        run_here(compare, workdir=tmp_path, output_dir=tmp_path / "results")


@pytest.mark.parametrize("line", ["table1_methods = ['SVM']", "table2_topics = []", "labels_per_class = [0]"])
def test_a_wrong_setting_is_named(tmp_path, line):
    (tmp_path / "settings.toml").write_text(f"[comparison]\n{line}\n")
    with pytest.raises(PipelineError, match=f"comparison.{line.split()[0]}"):
        load_settings(str(tmp_path / "settings.toml"))


def test_draws_keep_some_true_labels_of_each_class():
    labels = np.array([0] * 20 + [1] * 2 + [-1] * 5)
    drawn = draw_labels(labels, 3, seed=0, draw=0)
    assert Counter(drawn) == {0: 3, 1: 2, -1: 22}
    assert np.array_equal(drawn[drawn >= 0], labels[drawn >= 0])
    assert np.array_equal(drawn, draw_labels(labels, 3, seed=0, draw=0))
    assert not np.array_equal(drawn, draw_labels(labels, 3, seed=0, draw=1))
    assert np.array_equal(draw_labels(labels, None, seed=0, draw=0), labels)


def test_a_lead_has_students_interval_and_gains_nothing_from_copies_in_a_group():
    differences = np.random.default_rng(0).normal(0.1, 1, 20)
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    expected = pytest.approx(((low + high) / 2, (high - low) / 2))
    assert paired_lead(differences, np.arange(20)) == expected
    assert paired_lead(differences.repeat(5), np.arange(20).repeat(5)) == expected
