"""A few kilobytes of each video's picture and sound, by which its near-copies are known. No setting bears on them."""

import cv2
import numpy as np

from pipeline.media.bars import BarCropper
from pipeline.media.consumers import PictureConsumer, SoundConsumer
from pipeline.media.picture import Picture

type Print = dict[str, np.ndarray]  # empty where there is too little to go by

_FRAMES = 6
_SHORT_SIDE = 96
_BLANK = 2  # a standard deviation, in grey levels
_STRIPES, _COLOUR_BINS, _COLOUR_RANGES = 3, [8, 16, 16], [0, 256, 64, 192, 64, 192]
_MINIATURE = 16, 12
_KEYPOINTS = 150  # in every third frame
_SAME_CORNER = 50  # differing bits, of 256
_LEAST_COLOUR = 0.55  # a cosine, below which matching corners is not worth its time
_SKETCH_WIDTH = 384

_WINDOW = 1024
_MOST_WINDOWS, _FEWEST_WINDOWS = 1000, 15  # the latter is a second
_AUDIBLE = 1e-4
_BANDS = np.unique(np.geomspace(3, 470, 41).astype(int))  # their edges, in bins of the spectrum
_FINE_BINS = np.s_[4:440]  # codecs cut off what lies above


class PicturePrinter(PictureConsumer):
    def __init__(self, stated_seconds: float) -> None:
        self.rate = _FRAMES / max(stated_seconds, 1.0)
        self._crop = BarCropper()
        self._frames: list[np.ndarray] = []

    def see(self, time: float, picture: Picture) -> None:
        if len(self._frames) < _FRAMES:
            self._frames.append(self._crop(picture).rgb(_SHORT_SIDE))

    def finish(self) -> Print:
        converted = (cv2.cvtColor(frame, cv2.COLOR_RGB2YCrCb) for frame in self._frames)
        frames = [frame for frame in converted if cv2.meanStdDev(frame)[1][0, 0] > _BLANK]
        if not frames:
            return {}
        greys = [np.ascontiguousarray(frame[..., 0]) for frame in frames]
        stripes = zip(*(np.array_split(frame, _STRIPES) for frame in frames), strict=True)
        colours = [
            sum(cv2.calcHist([part], [0, 1, 2], None, _COLOUR_BINS, _COLOUR_RANGES) for part in s) for s in stripes
        ]
        orb = cv2.ORB.create(_KEYPOINTS, scaleFactor=1.25, nlevels=4, edgeThreshold=8, patchSize=19, fastThreshold=7)
        found = [pair for grey in greys[len(greys) > 1 :: 3] if (pair := orb.detectAndCompute(grey, None))[0]]  # type: ignore[call-overload]
        return {
            "colours": _unit(np.sqrt(np.ravel(colours))).astype(np.float16),
            "miniatures": np.stack([cv2.resize(grey, _MINIATURE, interpolation=cv2.INTER_AREA) for grey in greys]),
            "places": np.array([point.pt for points, _ in found for point in points], np.float32),
            "corners": np.vstack([np.zeros((0, 32), np.uint8), *(corners for _, corners in found)]),
        }


def picture_sketch(own: Print) -> np.ndarray:
    """A short vector whose inner products put like pictures first. Its layout serves where there is no colour."""
    colours, layout = own["colours"].astype(np.float32), own["miniatures"].mean(axis=0)[::2, ::2].ravel()
    rng = np.random.default_rng(0)
    hashed = np.bincount(rng.integers(_SKETCH_WIDTH, size=len(colours)), rng.choice([-1, 1], len(colours)) * colours)
    return np.concatenate([_unit(hashed), 0.4 * _unit(layout - layout.mean())])


def scene_likeness(one: Print, other: Print) -> float:
    """How many corners match under one shift, turn and zoom, discounted as the colours differ."""
    colour = float(one["colours"].astype(np.float32) @ other["colours"].astype(np.float32))
    if colour < _LEAST_COLOUR or min(len(one["corners"]), len(other["corners"])) == 0:
        return 0.0
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(one["corners"], other["corners"])
    pairs = np.array([(match.queryIdx, match.trainIdx) for match in matches if match.distance < _SAME_CORNER])
    if len(pairs) < 4:
        return 0.0
    places = one["places"][pairs[:, 0]], other["places"][pairs[:, 1]]
    _, agreeing = cv2.estimateAffinePartial2D(*places, ransacReprojThreshold=2.5, maxIters=200, refineIters=0)
    return float(agreeing.sum()) * colour**2


def action_likeness(one: Print, other: Print) -> float:
    """The cosine of what changes in two videos, frame for frame. A background that they share has no part in it."""
    if one["miniatures"].shape != other["miniatures"].shape:
        return 0.0
    first, second = (_unit(np.ravel(own["miniatures"] - own["miniatures"].mean(axis=0))) for own in (one, other))
    return float(first @ second)


class SoundPrinter(SoundConsumer):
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

    def finish(self) -> Print:
        """The spectrum's quiet, usual and loud levels in wide bands, and the ripple that room and microphone add."""
        if len(self._windows) < _FEWEST_WINDOWS:
            return {}
        power = np.square(np.abs(np.fft.rfft(self._windows * np.hanning(_WINDOW).astype(np.float32))))
        levels = np.quantile(10 * np.log10(np.add.reduceat(power, _BANDS, axis=1)[:, :-1] + 1e-7), [0.1, 0.5, 0.9], 0)
        fine = 10 * np.log10(power[:, _FINE_BINS] + 1e-8).mean(axis=0, keepdims=True)
        ripples = 2**0.5 * _unit(_smooth(fine, 2) - _smooth(fine, 25)), _unit(levels - _smooth(levels, 7))
        arrays = {"levels": levels - levels.mean(), "ripple": np.concatenate(ripples, axis=None)}
        return {name: values.astype(np.float32) for name, values in arrays.items()}


def sound_sketch(own: Print) -> np.ndarray:
    return own["ripple"]


def sound_likeness(one: Print, other: Print) -> float:
    """Up to 4.2, for the same sound. Unrelated sounds get under 0."""
    decibels_apart = np.sqrt(np.square(one["levels"] - other["levels"]).mean())
    return float(one["ripple"] @ other["ripple"] - np.log(decibels_apart + 0.3))


def _smooth(rows: np.ndarray, width: int) -> np.ndarray:
    return cv2.blur(rows, (width, 1), borderType=cv2.BORDER_REFLECT)


def _unit(values: np.ndarray) -> np.ndarray:
    return values / max(float(np.linalg.norm(values)), 1e-9)
