"""A decoded frame, converted and scaled only when someone asks for it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from pipeline.media.container import check_size
from pipeline.media.levels import display_levels, display_rgb, is_hdr

type Box = tuple[slice, slice]  # rows and columns of the frame as it is stored
type Matrix = tuple[int, int, int, int]  # a, b, c, d: a stored (x, y) is shown at (ax + cy, bx + dy)
UPRIGHT: Matrix = 1, 0, 0, 1

_LUMA_BITS = {
    **dict.fromkeys(("yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuvj420p", "yuvj422p", "yuvj444p", "nv12"), 8),
    **dict.fromkeys(("yuv420p10le", "yuv422p10le", "yuv444p10le"), 10),
}
_CONVERTIBLE_COLOUR_SPACES = frozenset({0, 1, 2, 4, 5, 6, 7, 9})  # of ITU-T H.273; FFmpeg refuses the others
_BT_2020 = 9
_LONGEST_ASPECT = 3  # a narrower strip is scaled by its long side, which bounds the work per frame


@dataclass
class Picture:
    """Gives the frame as a viewer sees it: upright, with square pixels and ordinary levels from 0 to 255."""

    frame: av.VideoFrame
    since: float  # when it appeared, in seconds
    pixel_aspect: float = 1.0
    matrix: Matrix = UPRIGHT
    box: Box = np.s_[:, :]
    notes: dict[Any, Any] = field(default_factory=dict)  # what one consumer has worked out for all, crops included

    def __post_init__(self) -> None:
        check_size(self.frame.width, self.frame.height)

    def grey(self, short_side: int) -> np.ndarray:
        """uint8 (height, width)."""
        rows, columns = self.box
        halvings = self.notes.setdefault((rows.start, rows.stop, columns.start, columns.stop), [self.luma[0][self.box]])
        # What halving leaves is a factor below two, where averaging over areas costs eight times as much for little.
        image, levels = self._fit(halvings, short_side, cv2.INTER_LINEAR), self.luma[1]
        return cv2.LUT(image, levels) if image.dtype == np.uint8 else levels.take(image, mode="clip")

    def miniature(self, size: tuple[int, int]) -> np.ndarray:
        """uint8, of the frame as it is stored. It samples a few pixels for each, so a large frame costs no more."""
        sampled = cv2.resize(self.luma[0], (4 * size[0], 4 * size[1]), interpolation=cv2.INTER_NEAREST)
        image: np.ndarray = cv2.resize(sampled, size, interpolation=cv2.INTER_AREA)
        return self.luma[1].take(image, mode="clip")

    def rgb(self, short_side: int) -> np.ndarray:
        """uint8 (height, width, 3)."""
        if "rgb" not in self.notes:
            self.notes["rgb"] = self._convert("rgb24")
        image = self._fit([self.notes["rgb"][self.box]], short_side, cv2.INTER_AREA)
        return display_rgb(image, self.frame.color_trc)

    @property
    def is_plain(self) -> bool:
        """Whether the frame is stored as it is shown."""
        frame, (a, b, _, d) = self.frame, self.matrix
        is_usual = frame.colorspace in _CONVERTIBLE_COLOUR_SPACES and not is_hdr(frame.color_trc)
        return is_usual and self.pixel_aspect == 1 and min(a, d) > abs(b)

    @property
    def aspect(self) -> float:
        """Of the whole frame as it is shown."""
        stored, (a, b, _, _) = self.frame.width * self.pixel_aspect / self.frame.height, self.matrix
        return 1 / stored if abs(b) > abs(a) else stored

    def within(self, left: float, top: float, width: float, height: float) -> Self:
        """A part of the frame as it is shown, in shares. Its size in pixels does not depend on where it is."""
        a, b, c, d = self.matrix
        across, down = (c, b) if (is_turned := abs(b) > abs(a)) else (a, d)
        shown = (1 - top - height if down < 0 else top, height), (1 - left - width if across < 0 else left, width)
        stored = zip(shown[:: -1 if is_turned else 1], (self.frame.height, self.frame.width), strict=True)

        def pixels(start: float, share: float, side: int) -> slice:
            count = max(1, round(share * side))
            return slice(first := min(max(round(start * side), 0), side - count), first + count)

        rows, columns = (pixels(*extent, side) for extent, side in stored)
        return self.cropped((rows, columns))

    def cropped(self, box: Box) -> Self:
        part = replace(self, box=box)
        vars(part)["luma"] = self.luma
        return part

    @cached_property
    def luma(self) -> tuple[np.ndarray, np.ndarray]:
        """The whole frame's brightness as it is stored, and the grey level that each stored value stands for."""
        frame = self.frame
        bits = _LUMA_BITS.get(frame.format.name)
        if bits is None:
            return self._convert("gray"), display_levels(8, frame.color_trc, full_range=True)
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
        full_range = frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj")
        levels = display_levels(bits, frame.color_trc, full_range=full_range)
        return rows.view("u1" if bits == 8 else "<u2")[: frame.height, : frame.width], levels

    def _convert(self, pixel_format: str) -> np.ndarray:
        frame = self.frame
        if frame.colorspace not in _CONVERTIBLE_COLOUR_SPACES:
            frame.colorspace = _BT_2020  # the hues may be off, but the brightness is right
        return frame.to_ndarray(
            format=pixel_format, src_color_range=frame.color_range, dst_color_range=ColorRange.JPEG, threads=1
        )

    def _fit(self, halvings: list[np.ndarray], short_side: int, last_step: int) -> np.ndarray:
        """Scale the last of `halvings` that is large enough, and add to them for the next caller."""
        shown = halvings[0].shape[1] * self.pixel_aspect, halvings[0].shape[0]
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
        image = cv2.resize(image, (width, height), interpolation=last_step if shrinking else cv2.INTER_LINEAR)
        return _orient(image, self.matrix)


def _orient(image: np.ndarray, matrix: Matrix) -> np.ndarray:
    """To the nearest quarter turn, mirrored where the matrix says so."""
    a, b, c, d = matrix
    image, across, down = (image.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (image, a, d)
    return np.ascontiguousarray(image[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])
