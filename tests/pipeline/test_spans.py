from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analysis.spans import _best_paths, cells_of, join_cells, spans_by_class
from pipeline.collection.clips import moments_of
from pipeline.collection.dividing import divide
from pipeline.collection.entries import Span
from pipeline.media.shots import cuts_among
from tests.support import make_clip, predictions_of


def spans_of(probabilities, **changes):
    """Of a window of 3 seconds, around each second."""
    cells = cells_of(Span(0, len(probabilities)), [], 3)
    windows = predictions_of([make_clip("tape")] * len(cells), "ab", np.array(probabilities))
    return join_cells(cells, replace(windows, **changes))


def said(spans):
    return [(*span.clip.span, span.predicted or span.note) for span in spans]


@pytest.mark.parametrize(
    ("end", "options", "starts"),
    [
        (1, {}, [0]),
        (12.4, {}, [0, 5]),
        (12.5, {}, [0, 5, 10]),
        (16, {"cuts": [0.5, 3, 3.5, 15.5]}, [0, 3, 8, 13]),
        (9, {"steps": 2}, [0, 2.25, 4.5, 6.75]),
    ],
    ids=["short", "remainder joins", "remainder stands", "cuts", "steps"],
)
def test_a_span_is_divided_into_parts_of_about_a_length(end, options, starts):
    assert divide(Span(0, end), 5, **options) == list(pairwise([*starts, end]))


def test_moments_end_at_cuts_and_at_whole_milliseconds():
    moments = moments_of(make_clip("tape"), 20.00049, [7.12345])
    assert [moment.span for moment in moments] == [(0, 7.123), (7.123, 13.123), (13.123, 20)]


@given(st.floats(0.3, 200), st.floats(0.25, 30), st.lists(st.floats(0, 200), max_size=8))
def test_cells_cover_the_video_and_each_lies_in_its_window(seconds, window, cuts):
    cells = cells_of(Span(0, seconds), sorted(cuts), window)
    assert (cells[0].span.start, cells[-1].span.end) == (0, seconds)
    assert all(one.span.end == other.span.start for one, other in pairwise(cells))
    starts = [cell.span.start for cell in cells if cell.follows_a_cut]
    for span, around, _ in cells:
        assert around.start <= span.start < span.end <= around.end
        assert not any(around.start < cut < around.end for cut in starts)


def test_the_best_path_is_the_cheapest_of_all():
    rng = np.random.default_rng(0)
    for costs, changes in zip(rng.random((20, 6, 1, 3)), rng.random((20, 6)), strict=True):
        paths = np.array(list(product(range(3), repeat=6)))
        totals = costs[np.arange(6), 0, paths].sum(axis=1) + (np.diff(paths) != 0) @ changes[1:]
        np.testing.assert_array_equal(_best_paths(costs, changes)[:, 0], paths[totals.argmin()])


def test_a_brief_doubt_is_no_flicker_and_a_boundary_is_finer_than_the_window():
    a, doubt, b = [0.95, 0.05], [0.15, 0.85], [0.05, 0.95]
    assert said(spans_of([a] * 3 + [doubt] + [a] * 3 + [b] * 6)) == [(0, 7, "a"), (7, 13, "b")]


@pytest.mark.parametrize("changes", [{}, {"thresholds": np.full(21, 0.5)}], ids=["classes", "tags"])
def test_one_confident_window_is_a_span(changes):
    spans = spans_of([[0.99, 0.01]] * 10 + [[0.02, 0.98]] + [[0.99, 0.01]] * 10, **changes)
    assert (9, 12, "b") in said(spans_by_class(spans))


def test_a_confident_window_that_the_user_sees_is_a_span_within_its_shot():
    cells = cells_of(Span(0, 20), [10], 3)
    chances = np.where(np.arange(20)[:, None] == 10, [0.6, 0.4], [0.99, 0.01])
    seen = predictions_of([make_clip("tape", span=Span(9, 12))], "ab", np.array([[0.02, 0.98]]))
    spans = join_cells(cells, predictions_of([make_clip("tape")] * 20, "ab", chances), seen)
    assert said(spans) == [(0, 10, "a"), (10, 12, "b"), (12, 20, "a")]


def test_an_unfamiliar_stretch_has_no_class():
    spans = spans_of([[0.8, 0.2]] * 20, familiarity=np.repeat([0.0, 0.6, 0.0], [8, 4, 8]), min_familiarity=0.05)
    assert said(spans) == [(0, 8, "none of the classes"), (8, 12, "a"), (12, 20, "none of the classes")]


def test_each_tag_has_spans_of_its_own():
    spans = spans_of([[0.99, 0.01]] * 5 + [[0.99, 0.99]] * 5 + [[0.01, 0.99]] * 5, thresholds=np.full(15, 0.4))
    assert said(spans) == [(0, 5, "a"), (5, 10, "a;b"), (10, 15, "b")]
    assert said(spans_by_class(spans)) == [(0, 10, "a"), (5, 15, "b")]


def test_a_pan_a_flash_and_repeated_frames_are_no_cuts():
    still, pan, flash, slow = [1] * 5, [30] * 8, [60, 60], [20, 0, 0] * 4
    changes = np.array([*still, 40, *still, *pan, *still, *flash, *still, *slow], float)
    assert cuts_among(np.arange(len(changes)), changes).tolist() == [5]
