"""Gaussian filters. Taps are tuples, whose length the compiler knows: it unrolls them and vectorises the row."""

from functools import cache

import numpy as np

from pipeline.execution.compiling import kernel

type Taps = tuple[np.float32, ...]


@cache
def gaussian_taps(variance: float, radius: int) -> Taps:
    """The centre and one side of a Gaussian that sums to 1."""
    side = np.exp(-(np.arange(radius + 1) ** 2) / (2 * variance))
    return tuple((side / (2 * side.sum() - side[0])).astype(np.float32))


@kernel
def smooth_across(out: np.ndarray, rows: np.ndarray, centre: int, count: int, taps: Taps) -> None:
    """Blend the rows around `centre`, of `count` in all, repeating the first and last. `rows` may be a ring."""
    ring = np.uint64(len(rows))
    middle = np.uint64(centre) % ring
    for i in range(len(out)):
        total = taps[0] * rows[middle, i]
        for k in range(1, len(taps)):
            before, after = np.uint64(max(centre - k, 0)) % ring, np.uint64(min(centre + k, count - 1)) % ring
            total += taps[k] * (rows[before, i] + rows[after, i])
        out[i] = total


@kernel
def smooth_along(out: np.ndarray, line: np.ndarray, stride: int, taps: Taps) -> None:
    """Blend values `stride` apart. Both ends of `out`, where the taps would overhang, are left as they are."""
    reach = (len(taps) - 1) * stride
    for i in range(len(line) - 2 * reach):
        centre = i + reach
        total = taps[0] * line[np.uint64(centre)]
        for k in range(1, len(taps)):
            total += taps[k] * (line[np.uint64(centre - k * stride)] + line[np.uint64(centre + k * stride)])
        out[np.uint64(centre)] = total


@kernel
def smooth_time(volume: np.ndarray, taps: Taps) -> np.ndarray:
    frames = volume.reshape(len(volume), -1)
    smooth = np.empty_like(frames)
    for t in range(len(frames)):
        smooth_across(smooth[t], frames, t, len(frames), taps)
    return smooth.reshape(volume.shape)
