"""A decoded frame, converted and scaled only when someone asks for it."""

from functools import cached_property

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from pipeline.media.container import check_size

_LUMA_FIRST = frozenset({"yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuvj420p", "yuvj422p", "yuvj444p", "nv12"})
_TO_FULL_RANGE = np.rint((np.arange(256) - 16) * 255 / 219).clip(0, 255).astype(np.uint8)
_LONGEST_ASPECT = 3  # a narrower strip is scaled by its long side, which bounds the work per frame


class Picture:
    """Gives the frame as a viewer sees it: upright, with square pixels and levels from 0 to 255."""

    def __init__(self, frame: av.VideoFrame, pixel_aspect: float) -> None:
        check_size(frame.width, frame.height)
        self._frame = frame
        self._pixel_aspect = pixel_aspect

    def grey(self, short_side: int) -> np.ndarray:
        """uint8 (height, width)."""
        halvings, limited_range = self._luma
        image = self._fit(halvings, short_side)
        return cv2.LUT(image, _TO_FULL_RANGE) if limited_range else image

    def rgb(self, short_side: int) -> np.ndarray:
        """uint8 (height, width, 3)."""
        return self._fit([self._convert("rgb24")], short_side)

    @cached_property
    def _luma(self) -> tuple[list[np.ndarray], bool]:
        frame = self._frame
        if frame.format.name not in _LUMA_FIRST:
            return [self._convert("gray")], False
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        return [rows[: frame.height, : frame.width]], not full_range

    def _convert(self, pixel_format: str) -> np.ndarray:
        frame = self._frame
        return frame.to_ndarray(
            format=pixel_format, src_color_range=frame.color_range, dst_color_range=ColorRange.JPEG, threads=1
        )

    def _fit(self, halvings: list[np.ndarray], short_side: int) -> np.ndarray:
        """Scale the last of `halvings` that is large enough, and add to them for the next caller."""
        shown = self._frame.width * self._pixel_aspect, self._frame.height
        scale = min(short_side / min(shown), _LONGEST_ASPECT * short_side / max(shown))
        width, height = (max(1, round(side * scale)) for side in shown)
        # Exact halving is OpenCV's fast path, and it blends the two fields of an interlaced frame.
        level = 0
        while (image := halvings[level]).shape[0] >= 2 * height and image.shape[1] >= 2 * width:
            level += 1
            if level == len(halvings):
                even = image[: image.shape[0] & ~1, : image.shape[1] & ~1]
                halvings.append(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        shrinking = image.shape[0] > height and image.shape[1] > width
        image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
        turns = round(self._frame.rotation / 90) % 4
        return np.ascontiguousarray(np.rot90(image, turns)) if turns else image
