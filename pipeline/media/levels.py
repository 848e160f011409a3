"""From stored values to the levels of an ordinary display, also for HLG and PQ (ITU-R BT.2100)."""

from functools import cache

import cv2
import numpy as np
from av.video.reformatter import ColorTrc

_WHITE_NITS = 203  # where HDR puts ordinary white
_GAMMA = 2.4
_KNEE = 0.8  # brighter levels are squeezed, so that highlights keep some detail
_BAND_VALUES = 2**15  # mapped at a time: each step on a whole 4K frame would take 100 MB
_TO_BT_709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])


@cache
def display_levels(bits: int, transfer: int, *, full_range: bool) -> np.ndarray:
    """The uint8 grey level of each stored value."""
    values = np.arange(2**bits)
    signal = (values / values[-1] if full_range else (values / 2 ** (bits - 8) - 16) / 219).clip(0, 1)
    return _tone_map(_TO_NITS[transfer](signal)) if is_hdr(transfer) else np.rint(255 * signal).astype(np.uint8)


def is_hdr(transfer: int) -> bool:
    return transfer in _TO_NITS


def display_rgb(rgb: np.ndarray, transfer: int) -> np.ndarray:
    if not is_hdr(transfer):
        return rgb
    nits = _TO_NITS[transfer](np.linspace(0, 1, 256)).astype(np.float32)
    bands = np.array_split(rgb, min(len(rgb), 1 + rgb.size // _BAND_VALUES))
    return np.vstack([_tone_map(cv2.transform(cv2.LUT(band, nits), _TO_BT_709)) for band in bands])


def _pq_nits(signal: np.ndarray) -> np.ndarray:
    root = signal ** (32 / 2523)
    return 10_000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)


def _hlg_nits(signal: np.ndarray) -> np.ndarray:
    """On the reference display of 1,000 nits."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene**1.2


def _tone_map(nits: np.ndarray) -> np.ndarray:
    signal = (np.maximum(nits, 0) / _WHITE_NITS) ** (1 / _GAMMA)
    excess = np.maximum(signal - _KNEE, 0)
    return np.rint(255 * (signal - excess + excess / (1 + excess / (1 - _KNEE)))).astype(np.uint8)


_TO_NITS = {int(ColorTrc.SMPTE2084): _pq_nits, int(ColorTrc.ARIB_STD_B67): _hlg_nits}
