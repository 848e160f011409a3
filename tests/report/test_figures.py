"""The numbers behind the pages' figures."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.analysis.mistakes import calibration_of, confident_mistakes, confusion_of
from pipeline.analysis.scores import score_classes
from pipeline.collection.entries import Span
from pipeline.collection.times import clock
from pipeline.formats.bow import read_bow
from pipeline.formats.model import read_model
from pipeline.formats.predictions import NO_EVIDENCE, Prediction
from pipeline.pages.charts import Axis, Series, line_chart, round_ticks
from pipeline.pages.timelines import timelines_of
from pipeline.pages.topics import class_topics
from tests.support import answered, make_clip, predictions_of


def answer(label, predicted, confidence):
    return Prediction(make_clip("clip", label), predicted, confidence)


def timeline_of(numbers, classes="abcdefgh"):
    """Of one-second windows with these class numbers; -1 has no evidence."""
    probabilities = np.vstack([np.eye(len(classes)), np.full(len(classes), np.nan)])[numbers]
    windows = [make_clip(span=Span(start, start + 1)) for start in range(len(numbers))]
    (timeline,) = timelines_of([list(predictions_of(windows, classes, probabilities))])
    return timeline


@given(st.floats(-1e6, 1e6), st.just(0) | st.floats(1e-2, 1e6))
def test_a_few_ticks_span_any_range(low, width):
    ticks = round_ticks(low, low + width)
    slack = 1e-6 * (ticks[1] - ticks[0])
    assert 2 <= len(ticks) <= 7
    assert ticks[0] - slack <= low <= low + width <= ticks[-1] + slack


def test_a_chart_places_points_by_its_axes_and_leaves_out_missing_ones():
    chart = line_chart([Series("a", [0, 1, 2, 4], [0, 0.25, np.nan, 1])], x=Axis("x", [0, 4]), y=Axis("y", [0, 1]))
    points = [tuple(map(float, point.split(","))) for point in re.search('points="(.*?)"', chart)[1].split()]
    assert points == [(0, 100), (25, 75), (100, 0)]


@pytest.mark.parametrize(("seconds", "shown"), [(0, "0:00"), (10, "0:10"), (7.25, "0:07.25"), (3599.999, "1:00:00")])
def test_times_read_as_in_a_player(seconds, shown):
    assert clock(seconds) == shown


def test_calibration_measures_the_gap_between_confidence_and_accuracy():
    modest = [answer("a", "ab"[row % 2], 0.5) for row in range(20)]
    boastful = [answer("a", "aaab"[row % 4], 0.95) for row in range(20)]
    calibration = calibration_of([*boastful, answer("a", "", np.nan), *modest])
    assert calibration.confidences == pytest.approx([0.5, 0.95])
    assert calibration.accuracies == [0.5, 0.75]
    assert calibration.error == pytest.approx(0.1)
    assert calibration.thresholds[-2:] == [(0.9, 20, 0.75), (0.99, 0, None)]
    assert calibration_of([answer("a", "", np.nan)]) is None


def test_mistakes_come_most_confident_first():
    answers = [answer("a", "b", 0.6), answer("a", "a", 0.99), answer("b", "", np.nan), answer("b", "a", 0.9)]
    assert confident_mistakes(answers) == [answers[3], answers[0]]


def test_a_large_confusion_matrix_keeps_the_confused_classes_and_every_video_of_theirs():
    classes = [f"{number:04}" for number in range(1000)]
    errors = [("0999", "0998")] * 5 + [("0999", "")] * 2 + [("0999", name) for name in classes[500:540]]
    labels, predicted = zip(*errors, *zip(classes, classes, strict=True), strict=True)
    confusion = confusion_of(score_classes(answered(labels, predicted, classes)))
    assert len(confusion.labels) == 30
    assert confusion.columns[-4:] == ["0998", "0999", "another class", NO_EVIDENCE]
    assert confusion.cells[-1][-4:] == [5, 1, 12, 2]
    assert sum(confusion.cells[-1]) == labels.count("0999")


def test_a_class_is_shown_by_topics_that_speak_for_it_and_by_the_videos_that_express_them(evaluated):
    (collection, counts), model = read_bow(evaluated.results / "bow.h5"), read_model(evaluated.model)
    videos = [make_clip(video.name, video.label, group=str(row // 2)) for row, video in enumerate(collection.entries)]
    expressed = model.classifier.transform(counts.rows(range(len(videos))).matrix)
    for weights, shown in zip(
        model.classifier.coef_, class_topics(model, videos, expressed, model.classes), strict=True
    ):
        assert shown.topics[0].clips[0].label == shown.name
        for topic in shown.topics:
            assert weights[topic.index] > 0
            assert topic.clips[0] == videos[expressed[:, topic.index].argmax()]
            assert len({video.group for video in topic.clips}) == len(topic.clips)


def test_a_timeline_leaves_gaps_without_evidence():
    timeline = timeline_of([0, 0, -1, 1])
    assert [(lane.name, lane.share) for lane in timeline.lanes] == [("a", 0.5), ("b", 0.25)]
    assert timeline.lanes[1].bars == [(0.75, 1, 1)]


def test_one_second_in_an_hour_still_shows():
    ((start, end, _),) = timeline_of([0] * 1805 + [1] + [0] * 1794).lanes[1].bars
    assert start <= 1805 / 3600 < end < start + 0.01


def test_minor_classes_share_a_lane():
    lanes = timeline_of([0, 1, 2, 3, 4] * 2 + [5, 6]).lanes
    assert [lane.name for lane in lanes] == [*"abcde", None]
    assert lanes[-1].share == pytest.approx(2 / 12)
