"""Generated footage of fixed cameras: a garden with noise, a swaying bush and a clock, and its visitors."""

from dataclasses import dataclass

import cv2
import numpy as np

from tests.videos import encode

RATE = 12


@dataclass(frozen=True)
class Visit:
    """`stops` are times, each with a place in shares of the frame. `size` is a share of its height."""

    stops: dict
    size: float = 0.12
    kind: str = "animal"

    def draw(self, frame, time):
        times, (height, width) = list(self.stops), frame.shape[:2]
        if not times[0] <= time < times[-1]:
            return
        x, y = np.array([np.interp(time, times, axis) for axis in zip(*self.stops.values(), strict=True)])
        centre, radius = np.array([x * width, y * height]), self.size * height / 2

        def at(across, down):
            return np.rint(16 * (centre + radius * np.array([across, down]))).astype(int).tolist()

        def line(start, end, thickness, colour):
            cv2.line(frame, at(*start), at(*end), colour, max(1, round(thickness * radius)), cv2.LINE_AA, 4)

        step = np.sin(x * width / radius * 2)
        if self.kind == "animal":
            line((-0.7, 0), (0.7, 0), 0.9, (225, 150, 70))
            line((1, -0.4), (1.4, -0.3), 0.5, (245, 235, 220))
            for hip, swing in ((-0.7, step), (-0.6, -step), (0.6, step), (0.7, -step)):
                line((hip, 0.3), (hip + 0.3 * swing, 1), 0.18, (30, 20, 15))
        else:
            line((-1.2, 0.1), (1.2, 0.1), 0.9, (200, 205, 230))
            line((-0.4, -0.5), (0.4, -0.5), 0.6, (20, 30, 60))
            for wheel in (-0.9, 0.9):
                line((wheel, 0.7), (wheel, 0.7), 0.6, (10, 10, 10))


def crossing(start, seconds=3, *, height=0.65, **look):
    return Visit({start: (0.15, height), start + seconds: (0.85, height + 0.05)}, **look)


def film(camera, seconds, visits=(), *, size=(320, 180), light=lambda _: 1, infrared=lambda _: False, take=0):
    """RGB frames. `camera` chooses the scene, and `take` the noise and the clock's hour."""
    (width, height), scene, rng = size, _scene(camera, size), np.random.default_rng([camera, take])
    noise, side = rng.normal(0, 2.5, (2 * height, width, 1)).round().astype(np.int16).repeat(3, axis=2), height // 5
    for time in np.arange(seconds * RATE) / RATE:
        frame, sway = scene.copy(), height / 200 * np.sin([2.3 * time, 3.1 * time])
        frame[side : 2 * side, :side] = cv2.getRectSubPix(scene, (side, side), sway + np.array([side / 2, 1.5 * side]))
        for visit in visits:
            visit.draw(frame, time)
        if infrared(time):  # leaves turn pale, the sky dark, and the gain rises
            frame = cv2.transform(frame, np.tile(np.float32([0.7, 0.7, -0.6]), (3, 1)))
        rows = noise[(top := rng.integers(height)) : top + height]
        frame = cv2.addWeighted(frame, light(time), rows, 1 + infrared(time), 0, dtype=cv2.CV_8U)
        clock = f"{take % 24:02}:{int(time) // 60:02}:{int(time) % 60:02}"
        cv2.putText(frame, clock, (2 * width // 3, height // 14), cv2.FONT_HERSHEY_SIMPLEX, height / 600, (255,) * 3)
        yield frame


def record(path, *arguments, sound=None, **options):
    return encode(path, film(*arguments, **options), sound, rate=RATE, x264="keyint=48:crf=24")


def _scene(camera, size):
    rng, (width, height) = np.random.default_rng(camera), size
    texture = sum(
        cv2.resize(rng.normal(0, spread, (cells, 2 * cells)), size, interpolation=cv2.INTER_CUBIC)
        for cells, spread in ((3, 14), (12, 8), (45, 7))
    )
    scene = rng.normal((70, 110, 55), 10) + texture[..., None]
    horizon = int(rng.uniform(0.25, 0.35) * height)
    scene[:horizon] = rng.normal((140, 170, 215), 10)
    scene = scene.clip(0, 255).astype(np.uint8)
    for left in rng.integers(width, size=6).tolist():
        foot = horizon + int(rng.uniform(0.05, 0.2) * height)
        cv2.line(scene, (left, foot), (left, horizon), (70, 50, 35), max(2, height // 50))
        cv2.circle(scene, (left, horizon), height // 12, rng.integers((30, 70, 30), (60, 110, 50)).tolist(), -1)
    return scene
