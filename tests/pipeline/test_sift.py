import cv2
import numpy as np
import pytest

from pipeline.modalities.sift import Sift
from tests.videos import picture_of, scene


def describe(grey, **settings):
    emitted = [np.zeros((0, 128))]
    Sift(crop_bars=False, **settings).consumer(lambda _, block: emitted.append(block)).see(0, picture_of(grey))
    return np.concatenate(emitted) / 512


@pytest.mark.parametrize(("axis", "directions"), [(0, {2, 6}), (1, {0, 4})])
def test_each_grid_point_gets_an_upright_descriptor_of_unit_length(axis, directions):
    descriptors = describe(128 + 60 * np.sin(np.mgrid[:120, :160][axis] / 2))
    assert len(descriptors) == 11 * 15
    assert np.linalg.norm(descriptors, axis=1) == pytest.approx(1, abs=0.01)
    assert set(descriptors.reshape(-1, 8).argmax(axis=1)) == directions


def test_the_descriptors_are_those_of_opencv():
    grey = next(scene(size=(160, 120)))[..., 0].copy()
    keypoints = [cv2.KeyPoint(x, y, 3, 0) for x in range(10, 160, 10) for y in range(10, 120, 10)]
    expected = cv2.SIFT.create().compute(grey, keypoints)[1]
    expected = np.sqrt(expected / expected.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(describe(grey, min_contrast=0), expected, atol=0.02)


def test_blank_patches_get_none_even_with_noise():
    grey = np.random.default_rng(0).integers(16, 19, (120, 160))
    assert len(describe(grey)) == 0
    grey[:, 80:] = 200
    assert len(describe(grey)) == 11
