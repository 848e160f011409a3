"""What counts as activity before a fixed camera, and what does not."""

import tracemalloc
from itertools import chain, cycle, islice

import cv2
import numpy as np
import pytest

from pipeline.activity.events import RATE
from pipeline.modalities.activity import Activity, Gait
from tests import cameras
from tests.cameras import Visit, crossing, film
from tests.videos import picture_of, scene, tune


def timeline_of(frames, samples=None, **settings):
    finder = Activity(**settings).consumer(lambda *_: None)
    for index, frame in enumerate(islice(frames, 0, None, cameras.RATE // RATE)):
        finder.see(index / RATE, picture_of(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)))
    if samples is not None:
        finder.hear(0, samples)
    return finder.timeline()


def spans(frames, samples=None, **settings):
    return [(event.start, event.end) for event in timeline_of(frames, samples, **settings).events]


def fidgeting(start, end, reach):
    return {time: (0.5 + reach * (time % 2), 0.7) for time in range(start, end + 1)}


def near(*expected):
    return [pytest.approx(span, abs=0.5) for span in expected]


@pytest.mark.parametrize(
    "changes",
    [
        {"light": lambda time: 0.8 + 0.25 * np.sin(time / 4)},
        {"light": lambda time: 0.5 if 9 < time < 19 else 1},
        {"infrared": lambda time: time > 13},
    ],
    ids=["drifting light", "a lamp", "infrared"],
)
def test_noise_a_bush_a_clock_and_light_are_nothing_and_hide_no_visitor(changes):
    assert spans(film(1, 32, [crossing(22)], **changes)) == near((22, 25))


@pytest.mark.parametrize(
    ("visit", "size"),
    [
        (crossing(5, 0.5, kind="car", size=0.25), (320, 180)),
        (Visit({4: (0.3, 0.16), 8: (0.7, 0.13)}, size=0.012, kind="car"), (640, 360)),
        (Visit({3: (0.1, 0.7), 6: (0.5, 0.7), 46: (0.5, 0.7), 49: (0.9, 0.7)}, size=0.2), (320, 180)),
        (Visit({3: (0.1, 0.7), **fidgeting(6, 60, 0.02), 63: (0.9, 0.7)}, size=0.2), (320, 180)),
    ],
    ids=["for half a second", "of a few pixels", "that stands still", "that grazes"],
)
def test_a_subject_is_one_event(visit, size):
    start, *_, end = visit.stops
    assert spans(film(2, int(end) + 10, [visit], size=size)) == near((start, end))


@pytest.mark.parametrize(("seconds", "reach"), [(10, 0.02), (20, 0.04), (30, 0.08)])
def test_a_brief_clip_is_not_empty_if_its_subject_is_there_throughout(seconds, reach):
    found = spans(film(1, seconds, [Visit(fidgeting(0, seconds, reach), size=0.2)]))
    assert sum(end - start for start, end in found) > 0.8 * seconds
    assert spans(film(1, seconds)) == []


def test_the_crop_follows_the_subject_at_one_size():
    (event,) = timeline_of(film(3, 12, [crossing(4, 4)])).events
    crops = np.array([event.crop_at(time, 16 / 9) for time in (5, 6, 7)])
    assert crops[:, :2] + crops[:, 2:] / 2 == pytest.approx(
        np.array([[0.325, 0.66], [0.5, 0.675], [0.675, 0.69]]), abs=0.04
    )
    assert np.ptp(crops[:, 2:], axis=0).max() == 0
    assert 0.1 < crops[0, 2] < 0.2


def test_a_near_and_a_far_subject_fill_their_close_ups_and_have_one_gait():
    def seen(size, kind="animal", lengths=4):
        visit = Visit({4: (0.2, 0.65), 8: (0.2 + lengths * size * 9 / 16, 0.65)}, size, kind)
        timeline = timeline_of(film(3, 12, [visit], size=(480, 270)))
        return timeline.events[0].close_up_at(6, 16 / 9), Gait().load({})([timeline.samples])

    (near_box, near_gait), (far_box, far_gait) = seen(0.24), seen(0.12)
    assert near_box.height == pytest.approx(2 * far_box.height, rel=0.2)
    assert near_box.width * 16 / 9 == pytest.approx(near_box.height)
    assert near_gait @ far_gait > near_gait @ seen(0.24, lengths=1)[1]
    assert near_gait @ far_gait > 0.9


def test_a_mask_hides_only_its_region():
    visits = [crossing(2, height=0.5), crossing(9, height=0.85)]
    assert spans(film(1, 16, visits), mask=[(0, 0.3, 1, 0.4)]) == near((9, 12))


def test_sensitivity_decides_about_a_faint_subject():
    def faint():
        flutter = Visit({5: (0.5, 0.7), 6: (0.53, 0.7), 7: (0.5, 0.7)}, size=0.2)
        pairs = zip(film(1, 16, [flutter]), film(1, 16), strict=True)
        return (cv2.addWeighted(one, 0.4, other, 0.6, 0) for one, other in pairs)

    assert spans(faint(), sensitivity=0.25) == []
    assert spans(faint(), sensitivity=2) == near((5, 7))


def test_a_sound_that_stands_out_is_activity_and_a_hum_is_not():
    sound = 0.1 * tune(3, sample_rate=16_000, seconds=16)
    sound[8 * 16_000 : 10 * 16_000] += tune(1, sample_rate=16_000, seconds=2)
    assert spans(film(1, 16), sound) == near((8, 10))
    assert spans(film(1, 16), sound, sound=False) == []


def test_a_moving_camera_has_no_subject():
    frames = (np.roll(frame, 5 * index, axis=1) for index, frame in enumerate(film(1, 6)))
    timeline = timeline_of(frames)
    assert timeline.is_mostly_moving
    assert not timeline.is_of_a_fixed_camera
    assert not any(event.has_subject for event in timeline.events)


def test_what_never_stops_moving_is_not_taken_for_empty():
    timeline = timeline_of(islice(cycle(scene(rate=cameras.RATE, seconds=8)), 40 * cameras.RATE))
    covered = np.any([(start <= timeline.times) & (timeline.times < end) for start, end in timeline.busy_spans], axis=0)
    assert covered.mean() > 0.95
    assert timeline_of(film(1, 16)).busy_spans == []


def test_pictures_are_not_kept():
    frames, peaks = list(film(1, 8)), []
    for repeats in (8, 24):
        tracemalloc.start()
        timeline_of(chain.from_iterable([frames] * repeats))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
