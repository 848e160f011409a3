"""Long labelled ranges as many clips, and the rule by which spans are matched with ranges."""

from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from pipeline.analysis.event_scores import Range, Recording, score_events
from pipeline.analysis.promotion import judge
from pipeline.collection.clips import Video
from pipeline.collection.entries import Span
from pipeline.collection.long_ranges import event_seconds, parts_of, undivided
from pipeline.collection.overlaps import gives_way
from pipeline.collection.ranges import in_stretches
from pipeline.collection.splitting import evaluation_splits, held_out_split
from pipeline.settings import Retraining
from pipeline.workflows import retrain
from tests.support import make_clip, predictions_of


def watch(name, events, gap):
    """Events of three seconds, each followed by that much of `other`."""
    return [
        make_clip(name, label, span=Span(n * (gap + 3) + start, n * (gap + 3) + end))
        for n in range(events)
        for label, start, end in (("xy"[n % 2], 0, 3), ("other", 3, gap + 3))
    ]


def divided(clips, most=2000):
    return list(chain.from_iterable(parts_of(clips, event_seconds(clips, {}), most)))


def test_long_ranges_become_a_bounded_number_of_clips_of_an_events_length():
    clips = [*watch("a", 2, 30), make_clip("b", "other"), make_clip("c", span=Span(0, 600))]
    assert [len(parts) for parts in parts_of(clips, event_seconds(clips, {}))] == [1, 10, 1, 10, 1, 1]
    night = divided(clips := [*watch("a", 2, 6 * 3600), *watch("b", 2, 12)])
    assert 1000 <= len(night) <= 2010
    assert {clip.span.end - clip.span.start for clip in night} == {3}
    assert undivided(night) == clips


def test_gaps_have_no_say_in_the_length():
    assert event_seconds(watch("a", 2, 30)[1:], {}) == 3
    assert event_seconds([make_clip("a", "x"), make_clip("b", "other", span=Span(0, 600))], {Video("a"): 8}) == 8


def test_no_split_of_the_only_video_parts_a_range_or_trains_beside_a_tested_one():
    for split in evaluation_splits(
        Path(), divided(in_stretches(watch("a", 30, 60)), 50), folds=3, test_share=0, seed=0
    ):
        tested = [clip.span for clip in undivided(split.test)]
        assert min(max(a.span.start - b.end, b.start - a.span.end) for a in split.train for b in tested) >= 1.5


def test_a_part_gives_way_to_a_shorter_range():
    clips = [make_clip("a", "other", span=Span(0, 15)), make_clip("a", "x", span=Span(4, 7))]
    assert [gives_way(clip, clips) for clip in divided(clips)] == [False, True, True, False, False, False]


def test_retrain_records_and_judges_ranges_as_they_were_labelled():
    clips = [clip for name in "abcdefghijkl" for clip in watch(name, 2, 90)]
    whole, parts = (held_out_split(Path(), rows, share=0.3) for rows in (clips, divided(clips)))
    assert retrain._rows_of(parts) == retrain._rows_of(whole)

    classes = ["other", "x", "y"]
    truth = np.array([classes.index(clip.label) for clip in parts.clips])
    current, blind = (predictions_of(parts.clips, classes, np.eye(3)[said]) for said in (truth, truth % 2))
    verdict = judge(blind, {1: current}, Retraining())
    assert (verdict.outcome, verdict.metrics["n_held_out"], verdict.metrics["accuracy"]) == ("rejected", 48, 0.75)


@pytest.mark.parametrize(
    ("predicted", "found", "false", "precision"),
    [
        ([(9, 15, "x"), (20, 90, "other")], 1, 0, 1),
        ([(10, 11, "x"), (14, 16, "x")], 1, 0, 1),
        ([(10, 16, "y")], 0, 1, 0),
        ([(15.9, 19, "x")], 0, 1, 0),
        ([(0, 100, "x")], 0, 1, 0),  # saying yes all the time finds nothing
        ([(10, 16, "x"), (50, 53, "x"), (150, 153, "x")], 1, 1, 0.5),  # the last has no label
        ([(97, 103, "y"), (105, 108, "x")], 0, 0, None),  # of the training side
    ],
)
def test_spans_are_matched_with_the_labelled_ranges(predicted, found, false, precision):
    labelled = [(0, 10, "other"), (10, 13, "x"), (13, 16, "x"), (16, 100, "other")]
    ranges = [Range(Span(start, end), (name,)) for start, end, name in labelled]
    ranges += [Range(Span(100, 103), ("y",), is_tested=False), Range(Span(103, 120), ("other",), is_tested=False)]
    spans = [(Span(start, end), name) for start, end, name in predicted]
    events = score_events([Recording(ranges, spans)], ["other", "x", "y"])
    assert (events["n_events"], events["recall"], events["precision"]) == (1, found, precision)
    assert events["false_per_hour"] == pytest.approx(36 * false)
    assert [(name, of["recall"]) for name, of in events["per_class"].items()] == [("x", found), ("y", None)]
