"""Look: SIFT on a grid over sampled frames, as RootSIFT (Arandjelović and Zisserman, 2012).

Videos are upright and their background matters, so a grid of upright patches tells classes apart better than
SIFT's own detector does, and costs less.
"""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import CodebookModality, Emit

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

_PATCH_PER_KEYPOINT_SIZE = 6  # OpenCV's descriptor is four cells of 1.5 sizes across


class Sift(CodebookModality):
    title = "look"

    short_side: int = Field(120, ge=32, le=1080)
    frames_per_second: float = Field(1.0, gt=0, le=60)
    grid: int = Field(12, ge=2, le=100)
    patch: float = Field(0.15, ge=0.02, le=1)
    min_contrast: float = Field(1.0, ge=0)

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _SiftConsumer(self, emit)


class _SiftConsumer(PictureConsumer):
    def __init__(self, settings: Sift, emit: Emit) -> None:
        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit

    def see(self, time: float, picture: "Picture") -> None:
        import cv2

        settings = self._settings
        grey = picture.grey(settings.short_side)
        patch = max(2, round(settings.patch * settings.short_side))
        y, x = np.meshgrid(*(_grid_line(side, settings.short_side / settings.grid) for side in grey.shape))
        # SIFT normalises away contrast, so it would make words of the noise on a blank patch.
        mean, mean_square = (box(grey, cv2.CV_64F, (patch, patch))[y, x] for box in (cv2.boxFilter, cv2.sqrBoxFilter))
        textured = mean_square - mean**2 > settings.min_contrast**2
        size = patch / _PATCH_PER_KEYPOINT_SIZE
        keypoints = [cv2.KeyPoint(*at, size, 0) for at in zip(x[textured].tolist(), y[textured].tolist(), strict=True)]
        if keypoints:
            descriptors = cv2.SIFT.create().compute(grey, keypoints)[1]
            shares = descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1)
            # SIFT clips its peaks, so a root stays below ½ and fills a byte at this scale.
            self._emit(np.full(len(shares), time), np.rint(512 * np.sqrt(shares)).clip(0, 255).astype(np.uint8))


def _grid_line(length: int, step: float) -> np.ndarray:
    """Pixels `step` apart, centred, that keep about a step from either end."""
    count = max(1, round(length / step) - 1)
    return (length / 2 + step * (np.arange(count) - (count - 1) / 2)).astype(int)
