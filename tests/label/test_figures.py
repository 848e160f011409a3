import pytest

from pipeline.collection.entries import Span
from pipeline.formats.label_file import Key
from pipeline.formats.label_history import Mark
from pipeline.pages.labelling.figures import score_checks
from pipeline.pages.labelling.labels import Snapshot
from pipeline.pages.labelling.sorting import Claim, settle


def test_only_spot_checks_count_for_the_figures():
    marks = [Mark("a"), Mark("a", "a"), Mark("b", "a"), Mark("other", "a"), Mark("other", "other"), Mark("b", "other")]
    scores = score_checks(Snapshot(1, {Key(str(n), None): mark for n, mark in enumerate(marks)}, ["a", "b"], False))
    assert {kind: (score["right"], score["checked"]) for kind, score in scores.items()} == {
        "finds": (1, 3),
        "rest": (1, 2),
    }


@pytest.mark.parametrize(("has_tags", "rain"), [(False, [(0, 3), (5, 8)]), (True, [(0, 8)])])
def test_in_an_export_the_shorter_label_wins_tags_add_up_and_finds_fill_the_rest(has_tags, rain):
    labels = [Claim(Span(3, 5), ["dog"]), Claim(Span(8, 10), []), Claim(Span(0, 10), ["rain"])]
    settled = settle(labels, [Claim(Span(6, 12), ["dog"], 0.5)], has_tags=has_tags)
    spans = {name: [claim.span for claim in settled if claim.names == [name]] for name in ("rain", "dog")}
    assert spans == {"rain": rain, "dog": [(3, 5), (10, 12)]}
