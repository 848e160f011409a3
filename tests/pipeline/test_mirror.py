from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from pipeline.modalities.kernels.hog_hof import describe_points
from pipeline.modalities.stip import Stip


def texture(*shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 2)
    return (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def test_the_order_for_motion_gives_the_descriptor_of_the_mirrored_volume():
    def describe(frames):
        return describe_points(frames, np.array([[8.0, 15, 15, 4, 2]]))[0]

    frames = texture(16, 30, 30)
    assert describe(frames[..., ::-1]) == pytest.approx(describe(frames).take(Stip().mirror_order()), abs=0.01)


@pytest.mark.parametrize("mirror", [True, False])
@pytest.mark.parametrize("key", ["words", "fisher"])
def test_mirrored_descriptors_give_the_same_block_unless_the_setting_is_off(key, mirror):
    descriptors = np.random.default_rng(0).integers(0, 255, (2200, 162), np.uint8)
    encoder, clip = Stip(words=400, candidates=100, mirror=mirror).encoders[key], descriptors[2000:]
    with ThreadPoolExecutor(1) as threads:
        encode = encoder.load(encoder.fit(descriptors[:2000], seed=0, threads=threads))
    assert np.allclose(encode([clip]), encode([clip[:, Stip().mirror_order()]]), atol=1e-3) == mirror


def test_turning_the_mirror_off_changes_every_encoder_and_needs_no_decoding():
    assert not set(Stip(mirror=False).encoders.values()) & set(Stip().encoders.values())
    assert Stip(mirror=False, gaussians=0, candidates=0).identity() == Stip().identity()
