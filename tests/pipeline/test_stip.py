import numpy as np
import pytest
from scipy import ndimage

from pipeline import stip_features
from pipeline.modalities import stip
from pipeline.modalities.kernels import harris3d
from pipeline.modalities.kernels.smoothing import gaussian_taps
from pipeline.workflows import demo
from tests.videos import picture_of


def square_at(columns):
    frames = np.zeros((len(columns), 96, 160), np.uint8)
    for frame, x in zip(frames, columns, strict=True):
        frame[40:56, x : x + 16] = 255
    return frames


def test_the_response_is_the_plain_formula():
    volume = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(21, 18, 40)), 1).astype(np.float32)
    space, time = gaussian_taps(2.0, 4), gaussian_taps(4.0, 6)
    gradients = [
        gain * ndimage.correlate1d(volume, [-1, 0, 1], axis, mode="nearest") for axis, gain in enumerate((3, 2, 2))
    ]
    mu = np.einsum("ityx,jtyx->tyxij", gradients, gradients).astype(float)
    for axis, taps in enumerate((time, space, space)):
        mu = ndimage.correlate1d(mu, [*taps[:0:-1], *taps], axis, mode="nearest")
    expected = np.linalg.det(mu) - 0.0005 * np.trace(mu, axis1=3, axis2=4) ** 3
    response = harris3d.corner_response(volume, np.float32(2), np.float32(3), space, time)
    np.testing.assert_allclose(response.transpose(1, 0, 2), expected[::2, :, 5:-5], atol=1e-5 * expected.max())


def test_a_square_that_turns_round_gives_its_strongest_point_at_the_turn():
    frames = square_at([100 - 2 * abs(t - 30) for t in range(60)])
    (t, y, x, _, _), *_ = stip_features(frames, choose=lambda points: points[:, 5].argsort()[-1:])[0]
    assert abs(t - 30) <= 2
    assert 36 <= y <= 60
    assert 90 <= x <= 120


@pytest.mark.parametrize("frames", [square_at([50] * 40), square_at([50]), np.zeros((9, 2, 3), "u1"), square_at([])])
def test_without_motion_there_are_no_points(frames):
    points, descriptors = stip_features(frames)
    assert (points.shape, descriptors.shape) == ((0, 5), (0, 162))


@pytest.mark.parametrize(("transposed", "before", "after", "edge"), [(False, 0, 2, 2), (True, 1, 3, 0)])
def test_descriptors_tell_the_direction_of_edges_and_of_flow(transposed, before, after, edge):
    from pipeline.modalities.kernels.hog_hof import describe_points

    y, x = np.mgrid[:40, :40]
    stripes = [128 + 80 * np.sin(y / 2) + 25 * np.sin((x + abs(t - 10)) / 2) for t in range(21)]
    frames = np.array([frame.T if transposed else frame for frame in stripes]).astype(np.uint8)
    descriptor = describe_points(frames, np.array([[10, 20, 20, 4, 4]], float))[0]
    gradients, flow = descriptor[:72].reshape(2, 9, 4), descriptor[72:].reshape(2, 9, 5)
    assert (gradients.argmax(axis=2) == edge).all()
    assert (flow.argmax(axis=2) == [[before], [after]]).all()
    np.testing.assert_allclose(np.r_[gradients.sum(axis=2), flow.sum(axis=2)], 1, rtol=1e-5)


def stream(frames, **settings):
    emitted = []
    consumer = stip.Stip(frames_per_second=12, **settings).consumer(lambda *block: emitted.append(block))
    for index, frame in enumerate(frames):
        consumer.see(index / 12, picture_of(frame, index / 12))
    consumer.flush()
    return [np.concatenate(column) for column in zip(*emitted, strict=True)]


def test_chunks_do_not_change_the_result_and_the_quota_holds(monkeypatch):
    frames = [frame[::2, ::2, 0].copy() for frame in demo.draw_frames(look=1, motion=1, seed=0, seconds=12, rate=12)]
    settings = {"points_per_second": 30, "even_contrast": False, "stabilise": False}  # those two look at a whole chunk
    whole = stream(frames, **settings)
    monkeypatch.setattr(stip, "CHUNK_FRAMES", 32)
    chunked = stream(frames, **settings)
    assert 300 < len(whole[0]) <= 12 * 30 < len(stream(frames)[0])
    np.testing.assert_allclose(chunked[0], whole[0])
    np.testing.assert_array_equal(chunked[1], whole[1])
