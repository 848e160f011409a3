"""Look: SIFT on sampled frames, as RootSIFT (Arandjelović and Zisserman, 2012)."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import CodebookModality, Emit

if TYPE_CHECKING:
    from pipeline.media.picture import Picture


class Sift(CodebookModality):
    short_side: int = Field(120, ge=32, le=1080)
    frames_per_second: float = Field(1.0, gt=0, le=60)
    points_per_frame: int = Field(150, ge=1)

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _SiftConsumer(self, emit)


class _SiftConsumer(PictureConsumer):
    def __init__(self, settings: Sift, emit: Emit) -> None:
        import cv2

        self.rate = settings.frames_per_second
        self._short_side = settings.short_side
        self._detector = cv2.SIFT.create(settings.points_per_frame)
        self._emit = emit

    def see(self, time: float, picture: "Picture") -> None:
        keypoints, descriptors = self._detector.detectAndCompute(picture.grey(self._short_side), None)
        if keypoints:
            shares = descriptors / np.maximum(descriptors.sum(axis=1, keepdims=True), 1)
            # SIFT clips its peaks, so a root stays below ½ and fills a byte at this scale.
            self._emit(np.full(len(shares), time), np.rint(512 * np.sqrt(shares)).clip(0, 255).astype(np.uint8))
