import numpy as np
import pytest

from pipeline.analysis.learner import Example, Learner
from pipeline.collection.entries import Span
from pipeline.encoders.base import unit
from pipeline.formats.label_file import Key
from pipeline.formats.label_history import Mark
from pipeline.pages.labelling.figures import score_checks
from pipeline.pages.labelling.labels import Snapshot
from pipeline.pages.labelling.sorting import Claim, settle

KINDS = np.arange(120) % 6


@pytest.fixture
def learner():
    vectors = unit(np.eye(30)[KINDS] + 0.1 * np.random.default_rng(0).normal(size=(120, 30))).astype(np.float32)
    return Learner(vectors, vectors)


def fit(learner, labels, names=None):
    """Of two classes. `labels` has a class's number, or 2 for none, by row."""
    examples = [Example(np.array([row]), np.ones(1), np.arange(2) == label) for row, label in labels.items()]
    return learner.fit(examples, np.zeros((120, 2)) if names is None else names, exclusive=True)


def test_with_no_labels_every_kind_is_offered_first(learner):
    offered = learner.worth_labelling(fit(learner, {}), np.arange(120), np.zeros(0, int), 6)
    assert sorted(KINDS[offered]) == list(range(6))


def test_a_label_finds_its_kind_and_not_the_kinds_that_nobody_has_seen(learner):
    np.testing.assert_array_equal(fit(learner, {0: 0, 1: 1}).found, KINDS[:, None] == np.arange(2))


def test_a_name_finds_its_class_until_labels_contradict_it(learner):
    names = 7.0 * (KINDS[:, None] == [0, 5])
    assert fit(learner, {}, names).found.sum() == 40
    assert not fit(learner, {5: 2, 11: 2, 1: 1}, names).found[KINDS == 5].any()


def test_only_a_label_that_the_others_contradict_is_doubted(learner):
    ((example, given),) = fit(learner, {0: 0, 6: 0, 12: 0, 18: 1, 1: 1, 7: 1, 3: 2, 4: 0}).doubts
    assert (example, given.tolist()) == (3, [True, False])


def test_only_spot_checks_count_for_the_figures():
    marks = [Mark("a"), Mark("a", "a"), Mark("b", "a"), Mark("other", "a"), Mark("other", "other"), Mark("b", "other")]
    scores = score_checks(Snapshot(1, {Key(str(n), None): mark for n, mark in enumerate(marks)}, ["a", "b"], False))
    assert {kind: (own["right"], own["checked"]) for kind, own in scores.items()} == {"finds": (1, 3), "rest": (1, 2)}


@pytest.mark.parametrize(("has_tags", "rain"), [(False, [(0, 3), (5, 8)]), (True, [(0, 8)])])
def test_in_an_export_the_shorter_label_wins_tags_add_up_and_finds_fill_the_rest(has_tags, rain):
    labels = [Claim(Span(3, 5), ["dog"]), Claim(Span(8, 10), []), Claim(Span(0, 10), ["rain"])]
    settled = settle(labels, [Claim(Span(6, 12), ["dog"], 0.5)], has_tags=has_tags)
    spans = {name: [claim.span for claim in settled if claim.names == [name]] for name in ("rain", "dog")}
    assert spans == {"rain": rain, "dog": [(3, 5), (10, 12)]}


def test_many_later_labels_of_one_class_crowd_out_no_other(learner, monkeypatch):
    monkeypatch.setattr("pipeline.analysis.learner.MOST_COMPARED", 10)
    beliefs = fit(learner, {0: 0} | dict.fromkeys(range(1, 120, 6), 1))
    np.testing.assert_array_equal(beliefs.found, KINDS[:, None] == np.arange(2))
