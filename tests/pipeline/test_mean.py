import numpy as np

from pipeline.encoders.base import Mean

ENCODER = Mean(dimensions=6, sample=10, split_signs=False)
TRAINING, VIDEO = np.random.default_rng(0).normal(1, 1, (2, 10, 6))
encode = ENCODER.load(ENCODER.fit(TRAINING, seed=0, threads=None))


def test_the_block_is_the_direction_from_the_training_mean_however_the_frames_are_batched():
    offset = VIDEO.mean(axis=0) - TRAINING.mean(axis=0)
    np.testing.assert_allclose(encode([VIDEO[:3], VIDEO[3:]]), offset / np.linalg.norm(offset))


def test_there_is_no_block_without_frames():
    np.testing.assert_array_equal(encode([]), np.zeros(ENCODER.width))
