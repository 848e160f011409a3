"""What a video looks like over time: a thumbnail every few seconds, and where one shot gives way to another."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.media.bars import BarCropper
from pipeline.media.consumers import PictureConsumer
from pipeline.media.picture import Picture

_THUMBNAIL_SIDE, _JPEG_QUALITY = 120, 70
_THUMBNAIL_SECONDS, _MOST_THUMBNAILS = 2.0, 2000
_ONE_SHOT_SECONDS = 8  # a shorter video is not searched for cuts
_RATE = 12  # that of the motion modality, so that no further frames need decoding
_MINIATURE = 32, 24
_LEAST_CHANGE = 8.0  # grey levels, on average
_STANDS_OUT = 1.6  # times the largest change among the neighbours
_NEIGHBOURS = 3  # on each side; more than a slow video repeats a frame


class ShotFinder(PictureConsumer):
    def __init__(self, stated_seconds: float) -> None:
        self._finds_cuts = not 0 < stated_seconds < _ONE_SHOT_SECONDS
        self.rate = _RATE if self._finds_cuts else 2 / stated_seconds
        self._step = max(_THUMBNAIL_SECONDS, stated_seconds / _MOST_THUMBNAILS) if self._finds_cuts else 0
        self._crop = BarCropper()
        self._thumbnails: list[tuple[float, np.ndarray]] = []
        self._changes: list[tuple[float, float]] = []
        self._last: np.ndarray | None = None

    def see(self, time: float, picture: Picture) -> None:
        if not self._thumbnails or time >= self._thumbnails[-1][0] + self._step:
            frame = cv2.cvtColor(self._crop(picture).rgb(_THUMBNAIL_SIDE), cv2.COLOR_RGB2BGR)
            self._thumbnails.append((time, cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1]))
            if len(self._thumbnails) > 2 * _MOST_THUMBNAILS:  # it is longer than it said
                self._thumbnails, self._step = self._thumbnails[::2], max(2 * self._step, _THUMBNAIL_SECONDS)
        if self._finds_cuts:
            miniature = picture.miniature(_MINIATURE)
            if self._last is not None:
                self._changes.append((picture.since, cv2.norm(miniature, self._last, cv2.NORM_L1) / miniature.size))
            self._last = miniature

    def finish(self) -> dict[str, np.ndarray]:
        """The times of the cuts; and the thumbnails' times, their JPEG files in a row, and where each ends."""
        jpegs = [jpeg.ravel() for _, jpeg in self._thumbnails]
        return {
            "cuts": cuts_among(*np.reshape(self._changes, (-1, 2)).T),
            "times": np.array([time for time, _ in self._thumbnails]),
            "jpegs": np.concatenate([np.zeros(0, np.uint8), *jpegs]),
            "ends": np.cumsum([len(jpeg) for jpeg in jpegs], dtype=int),
        }


def cuts_among(times: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """A cut changes the picture far more than the frames around it do, which a pan or a flash does not."""
    if not len(times):
        return times
    around = np.delete(sliding_window_view(np.pad(changes, _NEIGHBOURS), 2 * _NEIGHBOURS + 1), _NEIGHBOURS, axis=1)
    return times[changes > np.maximum(_LEAST_CHANGE, _STANDS_OUT * around.max(axis=1))]
