from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.modalities.sift import Sift


def describe(grey):
    emitted = [np.zeros((0, 128))]
    Sift().consumer(lambda _, block: emitted.append(block)).see(0, SimpleNamespace(grey=lambda _: grey.astype("u1")))
    return np.concatenate(emitted) / 512


@pytest.mark.parametrize(("axis", "directions"), [(0, {2, 6}), (1, {0, 4})])
def test_each_grid_point_gets_an_upright_descriptor_of_unit_length(axis, directions):
    descriptors = describe(128 + 60 * np.sin(np.mgrid[:120, :160][axis] / 2))
    assert len(descriptors) == 11 * 15
    assert np.linalg.norm(descriptors, axis=1) == pytest.approx(1, abs=0.01)
    assert set(descriptors.reshape(-1, 8).argmax(axis=1)) == directions


def test_blank_patches_get_none_even_with_noise():
    grey = np.random.default_rng(0).integers(16, 19, (120, 160))
    assert len(describe(grey)) == 0
    grey[:, 80:] = 200
    assert len(describe(grey)) == 11
