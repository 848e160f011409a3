from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, softmax

from pipeline.analysis.recall import plan_recall
from pipeline.analysis.spans import cells_of, join_cells, spans_by_class
from pipeline.collection.entries import Span
from pipeline.collection.labels import memberships
from pipeline.errors import PipelineError
from pipeline.formats.model import read_model
from pipeline.formats.recall import RecallCurves
from tests.support import make_clip, predictions_of

CLASSES = ["badger", "fox", "other"]


@pytest.mark.parametrize("tag_threshold", [None, 0.5], ids=["classes", "tags"])
def test_new_clips_reach_the_recall_at_the_stated_cost_however_unfamiliar(tag_threshold):
    rng = np.random.default_rng(0)
    members = np.eye(3, dtype=bool)[np.arange(3000) % 3]
    scores = members + rng.normal(size=(2, *members.shape))
    held_out, new = expit(scores - 1) if tag_threshold else softmax(scores, axis=2)
    curves = RecallCurves.of(held_out, members, np.arange(3000), tag_threshold)
    level = curves.recalls.tolist().index(0.9)
    predictions = replace(
        predictions_of([make_clip()] * 3000, CLASSES, new),
        min_familiarity=2,
        thresholds=tag_threshold and np.full(3000, tag_threshold),
        recall_thresholds=curves.thresholds[:, level],
    )
    given = memberships(list(predictions), CLASSES)
    for column in (0, 1):
        assert given[members[:, column], column].mean() == pytest.approx(0.9, abs=0.03)
        assert given[~members[:, column], column].sum() == pytest.approx(curves.false[column, level], rel=0.1)


def test_a_faint_and_wavering_find_is_one_span_and_may_have_two_classes():
    probabilities = np.tile([0.01, 0.01, 0.98], (15, 1))
    probabilities[[5, 7]], probabilities[12] = [0.01, 0.2, 0.79], [0.2, 0.3, 0.5]
    windows = predictions_of([make_clip("tape")] * 15, CLASSES, probabilities)
    spans = join_cells(cells_of(Span(0, 15), [], 3), replace(windows, recall_thresholds=np.array([0.1, 0.1, np.inf])))
    assert [span.predicted for span in spans] == ["other", "fox", "other", "fox", "other"]
    finds = [(s.predicted, *s.clip.span, round(s.confidence, 2)) for s in spans_by_class(spans[1::2])]
    assert finds == [("fox", 5, 8, 0.14), ("fox", 12, 13, 0.3), ("badger", 12, 13, 0.2)]


def test_what_has_no_held_out_scores_is_named():
    model = read_model(Path(__file__).parents[1] / "fixtures/format3/model.h5")
    with pytest.raises(PipelineError, match=r"model\.h5 has no held-out scores.*train it again"):
        plan_recall(model, 0.95)
    members = np.eye(4, dtype=bool).repeat(2, axis=0)
    model.recall_curves = RecallCurves.of(members * 1.0, members, np.array([0, 0, 1, 2, 3, 4, 5, 6]), None)
    few, unset = plan_recall(model, 0.95).warnings
    assert ("label 19 clips" in few, f"no threshold for {model.classes[0]};" in unset) == (True, True)
    model.recall_curves = RecallCurves.of(members * np.nan, members, np.arange(8), None)
    with pytest.raises(PipelineError, match="at least two recordings"):
        plan_recall(model, 0.95)
