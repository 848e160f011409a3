"""A small synthetic collection of real video files, whose classes differ in look, motion and sound."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import numpy as np

from pipeline.execution.progress import progress_bar
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.cache import Cache
from pipeline.storage.files import writing
from pipeline.storage.text import write_csv

NOTICE = "This is the demo. Its videos are synthetic, so its accuracy says nothing about real ones."
CLASSES = ("bouncing", "orbiting", "pulsing", "swaying")
VIDEOS_PER_CLASS = 12
SECONDS = 3.0
FRAME_RATE = 24
SIZE = 320, 240
SAMPLE_RATE = 22_050


def folder_in(cache: Cache) -> Path:
    return cache.root / "demo"


def generate(workspace: Workspace) -> None:
    folder = folder_in(workspace.cache)
    files = [folder / name / f"{name}-{index:02}.mp4" for name in CLASSES for index in range(VIDEOS_PER_CLASS)]
    if all(file.exists() for file in (*files, folder / "labels.csv")):
        return
    # A second run must not replace files that the first is reading.
    with workspace.working(Stage.Scan), workspace.cache.lock("demo"), progress_bar("Make the demo", len(files)) as bar:
        for seed, file in enumerate(files):
            if not file.exists():
                kind = seed // VIDEOS_PER_CLASS
                sound = _in_a_room(play_sound(kind, seed=seed), seed)
                write_video(file, draw_frames(look=kind, motion=kind, seed=seed), sound)
            bar.update()
        sides = cycle(("train", "train", "test"))
        rows = [(file.relative_to(folder).as_posix(), file.parent.name, next(sides)) for file in files]
        write_csv(folder / "labels.csv", ("path", "label", "split"), rows)


def draw_frames(
    *, look: int, motion: int, seed: int, seconds: float = SECONDS, rate: float = FRAME_RATE
) -> Iterator[np.ndarray]:
    """RGB frames in which a few shapes of one of four looks make one of four motions over a cloudy ground."""
    import cv2

    rng = np.random.default_rng(seed)
    ground = cv2.resize(rng.integers(40, 110, (6, 8, 3), np.uint8), SIZE, interpolation=cv2.INTER_CUBIC)
    shapes = [
        (
            rng.uniform(0.2, 0.8, 2) * SIZE,
            rng.uniform(20, 32),
            rng.uniform(0, 2 * np.pi),
            rng.uniform(0.9, 1.4),
            rng.integers(170, 256, 3),
        )
        for _ in range(4)
    ]
    for index in range(round(seconds * rate)):
        frame = ground.copy()
        for centre, radius, phase, speed, colour in shapes:
            x, y, scale = _move(motion, phase + 2 * np.pi * speed * index / rate)
            corners = centre + (x, y) + radius * scale * _outline(look, phase)
            cv2.fillPoly(frame, [np.rint(16 * corners).astype(np.int32)], colour.tolist(), cv2.LINE_AA, shift=4)
        yield frame


def play_sound(kind: int, *, seed: int, seconds: float = SECONDS, sample_rate: int = SAMPLE_RATE) -> np.ndarray:
    """Low beats, a siren, a high trill or a buzz, over hiss."""
    rng = np.random.default_rng(seed)
    tuning, rhythm = rng.uniform(0.9, 1.1, 2)
    time = np.arange(round(seconds * sample_rate)) / sample_rate
    wave = np.sin(2 * np.pi * 3 * rhythm * time)
    pitch = tuning * (180 + 0 * wave, 900 + 300 * wave, 2600 + 200 * np.sign(wave), 420 + 0 * wave)[kind]
    tone = np.sin(2 * np.pi * np.cumsum(pitch) / sample_rate)
    voice = (tone * (wave > 0), tone, tone, 0.6 * np.sign(tone))[kind]
    return (0.25 * voice + 0.02 * rng.standard_normal(len(time))).astype(np.float32)


def write_video(path: Path, frames: Iterable[np.ndarray], sound: np.ndarray | None) -> None:
    """H.264 and AAC in MP4, from frames of `SIZE` at `FRAME_RATE` and sound at `SAMPLE_RATE`."""
    import av

    with writing(path) as file, av.open(file, "w", format="mp4") as container:
        picture = container.add_stream("libx264", FRAME_RATE, {"preset": "ultrafast", "threads": "1"})
        picture.cctx.width, picture.cctx.height = SIZE
        if sound is not None:
            audio = container.add_stream("aac", SAMPLE_RATE, layout="mono")
            samples = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
            samples.sample_rate, samples.pts, samples.time_base = SAMPLE_RATE, 0, Fraction(1, SAMPLE_RATE)
            container.mux(audio.encode(samples) + audio.encode(None))
        for frame in frames:
            container.mux(picture.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(picture.encode(None))


def _in_a_room(sound: np.ndarray, seed: int) -> np.ndarray:
    """With echoes of its own, since sounds of one kind would otherwise pass for cuts of one recording."""
    echoes = np.random.default_rng(seed).normal(0, 0.1, 200)
    return (0.5 * np.convolve(sound, [1, *echoes], "same")).astype(np.float32)


def _move(motion: int, angle: float) -> tuple[float, float, float]:
    """Offsets in x and y, and a scale."""
    return (
        (0, 20 - 50 * abs(np.sin(angle / 2)), 1),
        (25 * np.cos(angle), 25 * np.sin(angle), 1),
        (0, 0, 1 + 0.45 * np.sin(angle)),
        (30 * np.sin(angle), 0, 1),
    )[motion]


def _outline(look: int, turn: float) -> np.ndarray:
    """A disc, a star, a square or a triangle, of radius 1."""
    corners = (24, 12, 4, 3)[look]
    angles = turn + 2 * np.pi * np.arange(corners) / corners
    radii = np.resize([1.3, 0.55] if look == 1 else [1.0], corners)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])
