import numpy as np

from pipeline.modalities.pretrained import Pretrained

MODALITY = Pretrained(dimensions=6)
TRAINING, VIDEO = np.random.default_rng(0).normal(1, 1, (2, 10, 6))


def encoder_for(sample):
    return MODALITY.encoder(MODALITY.fit(sample, seed=0, threads=None))


def test_the_roots_of_the_counts_give_back_the_direction_from_the_training_mean():
    above, below = np.sqrt(encoder_for(TRAINING)([VIDEO])).reshape(2, 6)
    offset = VIDEO.mean(axis=0) - TRAINING.mean(axis=0)
    np.testing.assert_allclose((above - below) / np.sqrt(len(VIDEO)), offset / np.linalg.norm(offset))


def test_counts_sum_to_the_number_of_frames_however_those_are_split_into_blocks():
    encode = encoder_for(TRAINING)
    counts = encode([VIDEO[:3], VIDEO[3:]])
    np.testing.assert_allclose(counts, encode([VIDEO]))
    np.testing.assert_allclose(counts.sum(), len(VIDEO))


def test_there_are_no_counts_without_frames_or_without_training_frames():
    nothing = np.zeros(MODALITY.width)
    np.testing.assert_array_equal(encoder_for(TRAINING)([]), nothing)
    np.testing.assert_array_equal(encoder_for(np.zeros((0, 0)))([VIDEO]), nothing)
