"""Look: SIFT on a grid over sampled frames, as RootSIFT (Arandjelović and Zisserman, 2012).

Videos are upright and their background matters, so a grid of upright patches tells classes apart better than
SIFT's own detector does, and costs less.
"""

from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from pipeline.activity.events import RATE, Event
from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import CodebookModality, Emit

if TYPE_CHECKING:
    from pipeline.media.excerpts import Crop
    from pipeline.media.picture import Picture

_CLOSE_UP = {"close_up": True, "frames_per_second": float(RATE), "short_side": 72, "grid": 9, "patch": 0.28}


class Sift(CodebookModality):
    title = "look"
    sees = True

    short_side: int = Field(120, ge=32, le=1080)
    frames_per_second: float = Field(1.0, gt=0, le=60)
    grid: int = Field(12, ge=2, le=100)
    patch: float = Field(0.15, ge=0.02, le=1)
    min_contrast: float = Field(1.0, ge=0)
    crop_bars: bool = True
    close_up: bool = False

    def crop_of(self, event: Event) -> Crop:
        return event.close_up_at if self.close_up else super().crop_of(event)

    def for_subjects(self) -> Self:
        """An event is brief and its subject small, so more frames are taken, with fewer and wider patches."""
        return super().for_subjects().model_copy(update=_CLOSE_UP | {"gaussians": self.gaussians or 16})

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _SiftConsumer(self, emit)


class _SiftConsumer(PictureConsumer):
    def __init__(self, settings: Sift, emit: Emit) -> None:
        from pipeline.media.bars import BarCropper

        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit
        self._crop = BarCropper()
        self._patch = max(2, round(settings.patch * settings.short_side))

    def see(self, time: float, picture: Picture) -> None:
        from pipeline.modalities.kernels.dense_sift import blur, describe_grid

        settings = self._settings
        grey = (self._crop(picture) if settings.crop_bars else picture).grey(settings.short_side)
        rows, columns = (_grid_line(side, settings.short_side / settings.grid) for side in grey.shape)
        # SIFT normalises away contrast, so it would make words of the noise on a blank patch.
        textured = _patch_variances(grey, self._patch, np.ix_(rows, columns)) > settings.min_contrast**2
        if textured.any():
            descriptors = describe_grid(blur(grey), rows, columns, self._patch).swapaxes(0, 1)[textured.T]
            shares = descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1)
            # SIFT clips its peaks, so a root stays below ½ and fills a byte at this scale.
            self._emit(np.full(len(shares), time), np.rint(512 * np.sqrt(shares)).clip(0, 255).astype(np.uint8))


def _patch_variances(image: np.ndarray, patch: int, grid: tuple[np.ndarray, ...]) -> np.ndarray:
    import cv2

    mean, mean_square = (box(image, cv2.CV_64F, (patch, patch))[grid] for box in (cv2.boxFilter, cv2.sqrBoxFilter))
    return mean_square - mean**2


def _grid_line(length: int, step: float) -> np.ndarray:
    """Pixels `step` apart, centred, that keep about a step from either end."""
    count = max(1, round(length / step) - 1)
    return (length / 2 + step * (np.arange(count) - (count - 1) / 2)).astype(int)
