"""Motion: space-time interest points, found in overlapping chunks so that memory stays flat."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import CodebookModality, Emit

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

CHUNK_FRAMES = 256
_CONTEXT_FRAMES = 16  # beyond the detector's reach of 15 and the descriptor's, and a whole number of time steps
_QUOTA_FRAMES = 16  # points compete within spans this long, which never straddle two chunks


class Stip(CodebookModality):
    title = "motion"

    short_side: int = Field(120, ge=32, le=480)
    frames_per_second: float = Field(12.0, gt=0, le=60)
    points_per_second: int = Field(200, ge=1)
    threshold: float = Field(1e-9, gt=0)

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _StipConsumer(self, emit)


class _StipConsumer(PictureConsumer):
    def __init__(self, settings: Stip, emit: Emit) -> None:
        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit
        self._frames: list[np.ndarray] = []
        self._start_time = 0.0
        self._described = 0  # leading frames that are only context

    def see(self, time: float, picture: "Picture") -> None:
        frame = picture.grey(self._settings.short_side)
        if self._frames and frame.shape != self._frames[-1].shape:
            self.flush()
        if not self._frames:
            self._start_time = time
        self._frames.append(frame)
        end = self._described + CHUNK_FRAMES
        if len(self._frames) == end + _CONTEXT_FRAMES:
            self._describe(end)
            del self._frames[: end - _CONTEXT_FRAMES]
            self._start_time += (end - _CONTEXT_FRAMES) / self.rate
            self._described = _CONTEXT_FRAMES

    def flush(self) -> None:
        if self._frames:
            self._describe(len(self._frames))
        self._frames, self._described = [], 0

    def _describe(self, end: int) -> None:
        from pipeline.modalities.kernels.interest_points import stip_features

        points, descriptors = stip_features(
            np.stack(self._frames), threshold=self._settings.threshold, choose=lambda found: self._strongest(found, end)
        )
        self._emit(self._start_time + points[:, 0] / self.rate, np.rint(255 * np.sqrt(descriptors)).astype(np.uint8))

    def _strongest(self, points: np.ndarray, end: int) -> np.ndarray:
        frames, strengths = points[:, 0], points[:, 5]
        spans = frames // _QUOTA_FRAMES
        order = np.lexsort((-strengths, spans))
        ranks = np.arange(len(order)) - np.searchsorted(spans[order], spans[order])
        kept = order[ranks < self._settings.points_per_second * _QUOTA_FRAMES / self.rate]
        return kept[(frames[kept] >= self._described) & (frames[kept] < end)]
