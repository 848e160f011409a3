"""A few small pictures of a video, for reports."""

import cv2
import numpy as np

from pipeline.media.consumers import PictureConsumer
from pipeline.media.picture import Picture

_COUNT = 3
_SHORT_SIDE = 96
_JPEG_QUALITY = 70


class Thumbnails(PictureConsumer):
    def __init__(self, stated_seconds: float) -> None:
        self.rate = _COUNT / max(stated_seconds, 1.0)
        self.jpegs: list[np.ndarray] = []

    def see(self, time: float, picture: Picture) -> None:
        if len(self.jpegs) < _COUNT:
            bgr = cv2.cvtColor(picture.rgb(_SHORT_SIDE), cv2.COLOR_RGB2BGR)
            self.jpegs.append(cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1])
