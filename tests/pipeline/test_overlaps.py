from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.collection.clips import ClipSet, Video
from pipeline.collection.entries import Collection, Span, pool_tags
from pipeline.collection.overlaps import settle_overlaps
from tests.support import make_clip


def settled(rows, *, tagged=False):
    clips = [
        make_clip("a", span=span and Span(*span), row=row, **pool_tags(label) if tagged else {"label": label})
        for row, (span, label) in enumerate(rows, 2)
    ]
    clip_set = settle_overlaps(ClipSet(Collection(Path("m.csv"), []), clips, []), {Video("a"): 30})
    return [(clip.span, clip.label) for clip in clip_set.clips], clip_set.warnings()


@pytest.mark.parametrize(
    ("rows", "tagged", "expected"),
    [
        ([(None, "x"), ((5, 8), "y")], False, [((0, 5), "x"), ((8, 30), "x"), ((5, 8), "y")]),
        ([((0, 10), "x"), ((5, 15), "y")], False, [((0, 5), "x"), ((10, 15), "y")]),
        ([((0, 10), "x"), ((0.5, 10), "y")], False, [((0.5, 10), "y")]),
        ([((0, 10), "x"), ((8, 10), "none")], True, [((0, 8), "x"), ((8, 10), "none")]),
    ],
)
def test_the_shorter_wins(rows, tagged, expected):
    clips, (warning,) = settled(rows, tagged=tagged)
    assert clips == expected
    assert "'x' in row 2 (a)" in warning
    assert f"{rows[1][1]!r} in row 3 (a)" in warning


def test_tags_add_up_without_a_warning():
    expected = [((0, 8), "x"), ((8, 10), "x;y"), ((10, 12), "y")]
    assert settled([((0, 10), "x"), ((8, 12), "y")], tagged=True) == (expected, [])


def test_ranges_that_agree_or_only_touch_stay_as_they_are():
    rows = [(None, ""), ((0, 10), "x"), ((5, 12.0004), "x"), ((12, 15), "y")]
    assert settled(rows) == (rows, [])


spans = st.tuples(st.integers(0, 20), st.integers(1, 10)).map(lambda pair: (pair[0], sum(pair)))


@given(st.dictionaries(spans, st.sampled_from(["x", "y", "none"]), min_size=2), st.booleans())
def test_no_moment_keeps_two_labels(rows, tagged):
    for (one, label), (other, other_label) in combinations(settled(rows.items(), tagged=tagged)[0], 2):
        assert label == other_label or one.end <= other.start or other.end <= one.start
