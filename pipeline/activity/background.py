"""What a scene looks like when nothing happens, and where a picture departs from that. Pictures are uint8 grey."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import cv2
import numpy as np

_DARK = 48  # grey levels added before dividing, or the noise of a night would be amplified
_LIGHT_CELLS = 120  # along the short side. Light is the mean of 9 by 9 of them, and what is finer is the scene.
_SORTED = 9  # pictures of a stretch that its median is taken from
_CLOCK_MARGIN, _CLOCK_UNREST, _RESTLESS = 0.1, 60, 30
BREEZE, _REACH = 16, 0.01  # levels of unrest, and the share of the short side by which a plant sways
_SWAY = np.ones((3, 3), np.uint8)  # how far the scene may tremble
_AROUND = np.ones((7, 7), np.uint8)


def evenly_lit(grey: np.ndarray) -> np.ndarray:
    """Each pixel over the mean of its surroundings, times 128. Drifting light and lamps leave that alone."""
    height, width = grey.shape
    step = max(1, min(height, width) // _LIGHT_CELLS)
    lifted = cv2.convertScaleAbs(grey, alpha=1 - _DARK / 255, beta=_DARK)
    light = cv2.resize(cv2.blur(lifted[::step, ::step], (9, 9)), (width, height))
    return cv2.divide(lifted, light, scale=128)


class Background(NamedTuple):
    """Of one stretch of some seconds."""

    low: np.ndarray
    high: np.ndarray
    """The range of the median picture around each pixel"""
    unrest: np.ndarray
    """How far the pixels around each one usually change: their quartiles' distance"""

    @classmethod
    def of(cls, pictures: Sequence[np.ndarray]) -> Self:
        chosen = np.unique(np.linspace(0, len(pictures) - 1, _SORTED).round().astype(int))
        ranked = _sorted([pictures[index] for index in chosen])
        median, quarter = ranked[len(ranked) // 2], len(ranked) // 4
        unrest = cv2.dilate(cv2.subtract(ranked[-1 - quarter], ranked[quarter]), _AROUND)
        return cls(cv2.erode(median, _SWAY), cv2.dilate(median, _SWAY), unrest)

    def swaying(self, where: np.ndarray) -> Self:
        """With room there for a plant to sway."""
        reach = np.ones((max(1, 2 * round(_REACH * min(where.shape)) - 1),) * 2, np.uint8)
        low, high = (
            np.where(where, cv2.erode(self.low, reach), self.low),
            np.where(where, cv2.dilate(self.high, reach), self.high),
        )
        return self._replace(low=low, high=high)

    def departure(self, picture: np.ndarray) -> np.ndarray:
        return cv2.max(cv2.subtract(picture, self.high), cv2.subtract(self.low, picture))


def usual_unrest(backgrounds: Sequence[Background]) -> np.ndarray:
    """That of most stretches. A swaying plant or a clock has it all the time, and a visitor does not."""
    unrest = _sorted([background.unrest for background in backgrounds])[(len(backgrounds) - 1) // 2].copy()
    height, width = unrest.shape
    margin, line = max(1, int(_CLOCK_MARGIN * height)), np.ones((1, width // 2 | 1), np.uint8)
    for rows in (np.s_[:margin], np.s_[-margin:]):  # a clock's slower digits are in line with its seconds
        unrest[rows] = (
            cv2.dilate(cv2.threshold(unrest[rows], _CLOCK_UNREST, 255, cv2.THRESH_BINARY)[1], line) | unrest[rows]
        )
    return unrest


def beyond_a_breeze(unrest: np.ndarray) -> np.ndarray:
    """Where it is more than noise and a light breeze give, apart from where clocks are."""
    margin, is_beyond = (
        int(1.5 * _CLOCK_MARGIN * len(unrest)) + 1,
        unrest > max(BREEZE, 2 * np.median(unrest[::8, ::8])),
    )
    is_beyond[:margin] = is_beyond[-margin:] = False
    return is_beyond


def restless_share(unrest: np.ndarray) -> float:
    """Of the frame, apart from where clocks are."""
    margin = int(_CLOCK_MARGIN * len(unrest)) + 1
    return float(np.mean(inner > _RESTLESS)) if (inner := unrest[margin:-margin:2, ::2]).size else 0.0


def _sorted(pictures: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An insertion sort of every pixel at once, which for so few is ten times as fast as NumPy's."""
    ranked: list[np.ndarray] = []
    for picture in pictures:
        for rank, other in enumerate(ranked):
            ranked[rank], picture = cv2.min(other, picture), cv2.max(other, picture)
        ranked.append(picture)
    return ranked
