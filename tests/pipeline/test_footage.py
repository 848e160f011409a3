"""One scene gives like descriptors however it was filmed, and a scene with nothing in it gives none."""

import cv2
import numpy as np
import pytest

from pipeline.modalities.kernels import steadying
from pipeline.modalities.mfcc import Mfcc
from pipeline.modalities.stip import Stip
from tests.videos import descriptors_of, encode, scene, tune

SECONDS, RATE = 3, 24
NOISE = np.random.default_rng(0).normal(size=(SECONDS * RATE, 120, 160, 1)).astype(np.float32)
TEXTURE = 90 * cv2.GaussianBlur(NOISE[0], (0, 0), 2)[..., None]
FRAMES = np.array(list(scene(seconds=SECONDS, size=(160, 120)))) + TEXTURE


def write(path, frames, rate=RATE, **options):
    return encode(path, np.clip(frames, 0, 255).round().astype(np.uint8), rate=rate, **options)


def moved(frames, shifts):
    moves = (np.array([[1, 0, x], [0, 1, y]], float) for x, y in shifts)
    pairs = zip(frames, moves, strict=True)
    return np.array([cv2.warpAffine(frame, move, (160, 120), borderMode=cv2.BORDER_REFLECT) for frame, move in pairs])


def wobble(pixels, speed):
    return pixels * np.sin(np.outer(np.arange(len(FRAMES)), (speed, 0.8 * speed)))


def distance(descriptors, reference):
    """The mean distance from each reference descriptor to the nearest of the others, and back."""
    if len(descriptors) == 0:
        return np.inf
    distances = np.linalg.norm(descriptors[:, None].astype(np.float32) - reference, axis=2)
    return distances.min(axis=0).mean() + distances.min(axis=1).mean()


ALTERATIONS = {
    "6 frames a second": ("blend_repeats", lambda path: write(path, FRAMES[::4], rate=6)),
    "6, stored as 24": ("blend_repeats", lambda path: write(path, FRAMES[::4].repeat(4, axis=0))),
    "night": ("even_contrast", lambda path: write(path, FRAMES / 8)),
    "fog": ("even_contrast", lambda path: write(path, 180 + FRAMES / 5)),
    "shake": ("stabilise", lambda path: write(path, moved(FRAMES, wobble(4, 0.9)))),
    "sway": ("stabilise", lambda path: write(path, moved(FRAMES, wobble(7, 0.2)))),
    "bars": ("crop_bars", lambda path: write(path, np.pad(FRAMES, ((0, 0), (40, 160), (20, 20), (0, 0))))),
}


@pytest.mark.parametrize("case", ALTERATIONS)
def test_each_step_brings_the_motion_of_an_altered_copy_nearer_to_the_original(tmp_path, case):
    step, alter = ALTERATIONS[case]
    plain, altered = write(tmp_path / "plain.mp4", FRAMES), alter(tmp_path / "altered.mp4")
    with_step, without = (
        distance(descriptors_of(altered, stip), descriptors_of(plain, stip)) for stip in (Stip(), Stip(**{step: False}))
    )
    assert with_step < (1 if step == "blend_repeats" else 0.6) * without  # what moves here moves too fast to follow


@pytest.mark.parametrize("fading", [1, 12])
def test_a_black_start_does_not_bleach_the_scene_after_it(fading):
    grey = FRAMES[:24, ..., 1].clip(0, 255)
    gains = np.r_[np.zeros(60), np.arange(fading) / fading]
    evened = steadying.even_contrast(np.concatenate([gains[:, None, None] * grey[0], grey]).astype(np.uint8))
    assert np.abs(evened[-24:] - steadying.even_contrast(grey.astype(np.uint8)).astype(int)).mean() < 3


def test_a_night_scene_is_brightened_beside_a_day_scene():
    day = FRAMES[:24, ..., 1].clip(0, 255).astype(np.uint8)
    evened = steadying.even_contrast(np.concatenate([day, day, day // 6]))
    np.testing.assert_array_equal(evened[-24:], steadying.even_contrast(day // 6))


def test_the_cameras_shifts_are_found_whatever_moves_in_the_scene():
    path = wobble(5, 0.9)
    frames = moved(FRAMES, path)[..., 1].clip(0, 255).astype(np.uint8)
    assert np.abs(steadying.camera_shifts(frames) - np.diff(path, axis=0)).mean() < 0.1


def test_repeats_become_the_frames_in_between():
    panning = moved(FRAMES[[0] * 7], [(2 * t, t) for t in range(7)])[..., 1].clip(0, 255).astype(np.uint8)
    blended = steadying.blend_repeats(panning[[0, 0, 0, 3, 3, 3, 6]], np.arange(7))
    assert np.abs(blended - panning.astype(int)).mean() < 0.5


def test_near_repeats_are_found_and_a_cut_stays_a_cut():
    def blend(levels):
        frames = np.array(levels, np.uint8)[:, None, None]
        return steadying.blend_repeats(frames, np.arange(len(levels))).ravel().tolist()

    assert blend([0, 0, 0, 30, 31, 30, 90]) == [0, 10, 20, 30, 50, 70, 90]
    for levels in ([*range(10), *range(200, 210)], [0] * 20 + [200] * 20):
        assert blend(levels) == levels


@pytest.mark.parametrize(("gain", "noise"), [(1, 5), (0.1, 1), (0.1, 5), (0, 3)])
def test_a_still_scene_with_sensor_noise_has_no_motion(tmp_path, gain, noise):
    assert len(descriptors_of(write(tmp_path / "a.mp4", 25 + gain * FRAMES[0] + noise * NOISE), Stip())) == 0


def test_a_recordings_level_matters_little(tmp_path):
    loud, quiet = (
        descriptors_of(encode(tmp_path / f"{gain}.mkv", sound=gain * tune(), sound_codec="flac"), Mfcc())
        for gain in (1, 0.05)
    )
    assert np.abs(loud - quiet).mean() < 0.2  # 26 decibels would move the first coefficient alone by 165


@pytest.mark.parametrize(("hiss", "hum", "heard"), [(0.01, 0, False), (1e-4, 0.02, False), (0.2, 0, True)])
def test_quiet_steady_hiss_or_hum_is_no_sound(tmp_path, hiss, hum, heard):
    sound = hiss * NOISE.ravel()[:66_150] + hum * np.sin(
        np.arange(66_150, dtype=np.float32) * (50 / 22_050 * 2 * np.pi)
    )
    assert bool(len(descriptors_of(encode(tmp_path / "a.mp4", sound=sound), Mfcc()))) == heard
