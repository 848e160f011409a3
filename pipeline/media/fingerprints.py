"""A few kilobytes of each video's picture and sound, by which its near-copies are known. No setting bears on them."""

import math
from functools import cache

import cv2
import numpy as np

from pipeline.media.bars import BarCropper
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.picture import Picture

type Fingerprint = dict[str, np.ndarray]  # empty where there is too little to go by

_FRAMES = 6
_MOMENT_SECONDS, _MOST_MOMENTS = 2.0, 1800  # most shots last longer than that step
_SHORT_SIDE = 96
_BLANK = 2  # a standard deviation, in grey levels
_STRIPES, _COLOUR_BINS, _COLOUR_RANGES = 3, [8, 16, 16], [0, 256, 64, 192, 64, 192]
_MINIATURE = 16, 12
_KEYPOINTS = 150  # in every third frame
_SAME_CORNER = 50  # differing bits, of 256
_LEAST_COLOUR = 0.55  # a cosine, below which matching corners is not worth its time
_SKETCH_WIDTH = 384
_SAME_SHOT = 0.5  # a correlation of miniatures

_WINDOW = 1024
_MOST_WINDOWS, _FEWEST_WINDOWS = 1000, 15  # the latter is a second
_AUDIBLE = 1e-4
_BANDS = np.unique(np.geomspace(3, 470, 41).astype(int))  # their edges, in bins of the spectrum
_FINE_BINS = np.s_[4:440]  # codecs cut off what lies above


class PictureFingerprinter(PictureConsumer):
    """It keeps a few frames whole, and the colours and miniature of every moment that it sees."""

    def __init__(self, stated_seconds: float) -> None:
        self._stride = min(math.ceil(stated_seconds / _MOMENT_SECONDS / _FRAMES) or 1, _MOST_MOMENTS // _FRAMES)
        self.rate = _FRAMES * self._stride / max(stated_seconds, 1.0)
        self._crop, self._count = BarCropper(), 0
        self._frames: list[np.ndarray] = []
        self._moments: list[tuple[np.ndarray, np.ndarray]] = []

    def see(self, time: float, picture: Picture) -> None:
        if self._count < _FRAMES * self._stride:
            self.add(cv2.cvtColor(self._crop(picture).rgb(_SHORT_SIDE), cv2.COLOR_RGB2YCrCb))

    def add(self, frame: np.ndarray) -> None:
        """In YCrCb."""
        if cv2.meanStdDev(frame)[1][0, 0] > _BLANK:
            self._moments.append((_hashed(np.sqrt(_colours(frame))).astype(np.float16), _miniature(frame)))
            self._frames += [frame] * (self._count % self._stride == 0)
        self._count += 1

    def finish(self) -> Fingerprint:
        if not (frames := self._frames):
            return {}
        greys = [np.ascontiguousarray(frame[..., 0]) for frame in frames[len(frames) > 1 :: 3]]
        mirrored = _corners([cv2.flip(grey, 1) for grey in greys])
        return {
            "colours": _unit(np.sqrt(np.sum(list(map(_colours, frames)), axis=0))).astype(np.float16),
            "miniatures": np.stack(list(map(_miniature, frames))),
            "moment_colours": np.stack([colours for colours, _ in self._moments]),
            "moment_miniatures": np.stack([miniature for _, miniature in self._moments]),
            **_corners(greys),
            **{f"mirrored_{name}": values for name, values in mirrored.items()},
        }


def _colours(frame: np.ndarray) -> np.ndarray:
    stripes = np.array_split(frame, _STRIPES)
    return np.ravel([cv2.calcHist([stripe], [0, 1, 2], None, _COLOUR_BINS, _COLOUR_RANGES) for stripe in stripes])


def _miniature(frame: np.ndarray) -> np.ndarray:
    return cv2.resize(frame[..., 0], _MINIATURE, interpolation=cv2.INTER_AREA)


def _corners(greys: list[np.ndarray]) -> Fingerprint:
    orb = cv2.ORB.create(_KEYPOINTS, scaleFactor=1.25, nlevels=4, edgeThreshold=8, patchSize=19, fastThreshold=7)
    found = [pair for grey in greys if (pair := orb.detectAndCompute(grey, None))[0]]  # type: ignore[call-overload]
    return {
        "places": np.array([point.pt for points, _ in found for point in points], np.float32),
        "corners": np.vstack([np.zeros((0, 32), np.uint8), *(corners for _, corners in found)]),
    }


def _hashed(colours: np.ndarray) -> np.ndarray:
    """A shorter vector with about the same cosines."""
    columns, signs = _hash(len(colours))
    return _unit(np.bincount(columns, signs * colours))


@cache
def _hash(width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.integers(_SKETCH_WIDTH, size=width), rng.choice([-1, 1], width)


def mirror_image(fingerprint: Fingerprint) -> Fingerprint:
    """As of the video with left and right swapped, which has the same colours in each stripe."""
    flipped = {name: fingerprint[name][..., ::-1] for name in ("miniatures", "moment_miniatures")}
    return fingerprint | flipped | {name: fingerprint[f"mirrored_{name}"] for name in ("places", "corners")}


def picture_sketch(fingerprint: Fingerprint) -> np.ndarray:
    """A short vector whose inner products rank pictures by similarity, mirrored or not. Layout needs no colour."""
    left, right = np.split(fingerprint["miniatures"].mean(axis=0)[::2], 2, axis=1)
    both, apart = (left + right[:, ::-1])[:, ::2], np.abs(left - right[:, ::-1])[:, ::2]
    layout = np.concatenate([both - both.mean(), apart - apart.mean()], axis=None)
    return np.concatenate([_hashed(fingerprint["colours"].astype(np.float32)), 0.4 * _unit(layout)])


def moment_similarities(one: Fingerprint, other: Fingerprint) -> np.ndarray:
    """Up to 1, (moments of one, moments of the other). Colours count double: a crop or a pan changes them less."""
    colours = one["moment_colours"].astype(np.float32) @ other["moment_colours"].astype(np.float32).T
    return (2 * colours + _layouts(one["moment_miniatures"]) @ _layouts(other["moment_miniatures"]).T) / 3


def _layouts(miniatures: np.ndarray) -> np.ndarray:
    """Rows whose inner products are correlations."""
    rows = miniatures.reshape(len(miniatures), -1).astype(np.float32)
    return np.stack([_unit(row - row.mean()) for row in rows])


def scene_similarity(one: Fingerprint, other: Fingerprint) -> float:
    """How many corners match under one shift, turn and zoom, discounted as the colours differ."""
    colour = float(one["colours"].astype(np.float32) @ other["colours"].astype(np.float32))
    if colour < _LEAST_COLOUR or min(len(one["corners"]), len(other["corners"])) == 0:
        return 0.0
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(one["corners"], other["corners"])
    pairs = np.array([(match.queryIdx, match.trainIdx) for match in matches if match.distance < _SAME_CORNER])
    if len(pairs) < 4:
        return 0.0
    points = one["places"][pairs[:, 0]], other["places"][pairs[:, 1]]
    _, agreeing = cv2.estimateAffinePartial2D(*points, ransacReprojThreshold=2.5, maxIters=200, refineIters=0)
    return float(agreeing.sum()) * colour**2


def action_similarity(one: Fingerprint, other: Fingerprint) -> float:
    """The cosine of what changes in two videos, frame for frame. A shared background, or lamp, has no part in it."""
    if one["miniatures"].shape != other["miniatures"].shape:
        return 0.0

    def cosine(frames: np.ndarray | slice) -> float:
        first, second = (_layouts(video["miniatures"][frames]) for video in (one, other))
        return float(_unit(np.ravel(first - first.mean(axis=0))) @ _unit(np.ravel(second - second.mean(axis=0))))

    # The cut from an intro outweighs all other change, so the middle shot must agree too.
    layouts = _layouts(one["miniatures"])
    shot = layouts @ layouts[len(layouts) // 2] > _SAME_SHOT
    return min(cosine(np.s_[:]), cosine(shot) if shot.sum() >= _FRAMES / 2 else 1)


class SoundFingerprinter(SoundConsumer):
    def __init__(self, stated_seconds: float) -> None:
        self._stride = 1 + int(stated_seconds * self.sample_rate / _WINDOW / _MOST_WINDOWS)
        self._held, self._count = np.zeros(0, np.float32), 0
        self._windows: list[np.ndarray] = []

    def hear(self, time: float, samples: np.ndarray) -> None:
        whole, self._held = np.split(held := np.concatenate([self._held, samples]), [len(held) // _WINDOW * _WINDOW])
        windows = whole.reshape(-1, _WINDOW)
        taken = windows[-self._count % self._stride :: self._stride]
        self._windows += list(taken[taken.std(axis=1) > _AUDIBLE][: _MOST_WINDOWS - len(self._windows)])
        self._count += len(windows)

    def finish(self) -> Fingerprint:
        """The spectrum's quiet, usual and loud levels in wide bands, and the ripple that room and microphone add."""
        if len(self._windows) < _FEWEST_WINDOWS:
            return {}
        power = np.square(np.abs(np.fft.rfft(self._windows * np.hanning(_WINDOW).astype(np.float32))))
        levels = np.quantile(10 * np.log10(np.add.reduceat(power, _BANDS, axis=1)[:, :-1] + 1e-7), [0.1, 0.5, 0.9], 0)
        fine = 10 * np.log10(power[:, _FINE_BINS] + 1e-8).mean(axis=0, keepdims=True)
        ripples = 2**0.5 * _unit(_smooth(fine, 2) - _smooth(fine, 25)), _unit(levels - _smooth(levels, 7))
        arrays = {"levels": levels - levels.mean(), "ripple": np.concatenate(ripples, axis=None)}
        return {name: values.astype(np.float32) for name, values in arrays.items()}


def sound_sketch(fingerprint: Fingerprint) -> np.ndarray:
    return fingerprint["ripple"]


def sound_similarity(one: Fingerprint, other: Fingerprint) -> float:
    """Up to 4.2, for the same sound. Unrelated sounds get under 0."""
    decibels_apart = np.sqrt(np.square(one["levels"] - other["levels"]).mean())
    return float(one["ripple"] @ other["ripple"] - np.log(decibels_apart + 0.3))


def _smooth(rows: np.ndarray, width: int) -> np.ndarray:
    return cv2.blur(rows, (width, 1), borderType=cv2.BORDER_REFLECT)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / max(float(np.linalg.norm(values)), 1e-9)
