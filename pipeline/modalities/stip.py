"""Motion: space-time interest points, found in overlapping chunks so that memory stays flat."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from pipeline.encoders.base import Permutation
from pipeline.media.consumers import PictureConsumer
from pipeline.modalities.base import CodebookModality, Emit, mirrored_cells

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

CHUNK_FRAMES = 256
_CONTEXT_FRAMES = 16  # beyond the detector's reach of 15 and the descriptor's, and a whole number of time steps
_QUOTA_FRAMES = 16  # points compete within spans this long, which never straddle two chunks


class Stip(CodebookModality):
    title = "motion"
    sees = True
    skips_stillness_from = 60.0
    encoder_settings = CodebookModality.encoder_settings | {"mirror"}

    short_side: int = Field(120, ge=32, le=480)
    frames_per_second: float = Field(12.0, gt=0, le=60)
    points_per_second: int = Field(200, ge=1)
    threshold: float = Field(1e-9, gt=0)
    scales_per_octave: int = Field(1, ge=1, le=2)
    crop_bars: bool = True
    blend_repeats: bool = True
    even_contrast: bool = True
    stabilise: bool = True
    smoothing_frames: float = Field(0.7, ge=0, le=2)
    gaussians: int = Field(32, ge=0, le=1024)
    mirror: bool = True

    def mirror_order(self) -> Permutation:
        """Two by three by three cells: all their gradient histograms, and then all their flow histograms."""
        gradients = mirrored_cells((2, 3, 3), [0, 3, 2, 1])
        return gradients + mirrored_cells((2, 3, 3), [2, 1, 0, 3, 4], len(gradients)) if self.mirror else ()

    def consumer(self, emit: Emit) -> PictureConsumer:
        return _StipConsumer(self, emit)


class _StipConsumer(PictureConsumer):
    def __init__(self, settings: Stip, emit: Emit) -> None:
        from pipeline.media.bars import BarCropper

        self.rate = settings.frames_per_second
        self._settings = settings
        self._emit = emit
        self._crop = BarCropper()
        self._frames: list[np.ndarray] = []
        self._since: list[float] = []  # when each of them appeared
        self._start_time = 0.0
        self._described = 0  # leading frames that are only context

    def see(self, time: float, picture: Picture) -> None:
        frame = (self._crop(picture) if self._settings.crop_bars else picture).grey(self._settings.short_side)
        if self._frames and frame.shape != self._frames[-1].shape:
            self.flush()
        if not self._frames:
            self._start_time = time
        self._frames.append(frame)
        self._since.append(picture.since)
        end = self._described + CHUNK_FRAMES
        if len(self._frames) == end + _CONTEXT_FRAMES:
            self._describe(end)
            del self._frames[: end - _CONTEXT_FRAMES], self._since[: end - _CONTEXT_FRAMES]
            self._start_time += (end - _CONTEXT_FRAMES) / self.rate
            self._described = _CONTEXT_FRAMES

    def flush(self) -> None:
        if self._frames:
            self._describe(len(self._frames))
        self._frames, self._since, self._described = [], [], 0

    def _describe(self, end: int) -> None:
        from pipeline.modalities.kernels.interest_points import features_of_halved

        points, descriptors = features_of_halved(
            self._steady_and_halve(np.stack(self._frames)),
            threshold=self._settings.threshold,
            scales=self._settings.scales_per_octave,
            choose=lambda found: self._strongest(found, end),
        )
        self._emit(self._start_time + points[:, 0] / self.rate, np.rint(255 * np.sqrt(descriptors)).astype(np.uint8))

    def _steady_and_halve(self, frames: np.ndarray) -> np.ndarray:
        from pipeline.modalities.kernels import steadying

        if self._settings.blend_repeats:
            frames = steadying.blend_repeats(frames, (np.array(self._since) - self._start_time) * self.rate)
        if self._settings.even_contrast:
            frames = steadying.even_contrast(frames)
        halved = steadying.halve(frames)
        if self._settings.stabilise:
            halved = steadying.stabilise(halved)
        return steadying.blur_in_time(halved, self._settings.smoothing_frames)

    def _strongest(self, points: np.ndarray, end: int) -> np.ndarray:
        frames, strengths = points[:, 0], points[:, 5]
        spans = frames // _QUOTA_FRAMES
        order = np.lexsort((-strengths, spans))
        ranks = np.arange(len(order)) - np.searchsorted(spans[order], spans[order])
        kept = order[ranks < self._settings.points_per_second * _QUOTA_FRAMES / self.rate]
        return kept[(frames[kept] >= self._described) & (frames[kept] < end)]
