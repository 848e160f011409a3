from itertools import chain

import pytest
from filelock import FileLock

from pipeline.storage.text import write_csv
from tests.browser import chromium
from tests.cameras import crossing, record
from tests.labelling import MARKUP, VISITS, labelling_here
from tests.sounds import SETTINGS, Sounds
from tests.support import SMALL_SETTINGS
from tests.videos import encode, scene, tune


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def flags(project):
    """Of a flat pile of 18 videos with no labels, whose names tell a test their classes."""
    (pile := project.root / "pile").mkdir()
    for video in project.collection.rglob("*.mp4"):
        video.rename(pile / f"{video.parent.name} {MARKUP}{video.name}")
    return project.flags | {"collection": pile, "output_dir": project.root / "out", "jobs": 1}


def read_once(folder, settings, make):
    """The flags of a pile that all tests share, with its cache. Give each test an `output_dir` of its own."""
    flags = {
        "collection": folder / "pile/list.csv",
        "workdir": folder / "work",
        "config": folder / "settings.toml",
        "jobs": 1,
    }
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "first/labels.csv").exists():
            (pile := folder / "pile").mkdir(parents=True, exist_ok=True)
            flags["config"].write_text(settings)
            make(pile)
            names = [[file.relative_to(pile).as_posix()] for file in sorted(pile.rglob("*.*"))]
            write_csv(flags["collection"], ["path"], names)  # or else its folders would be classes
            with labelling_here(**flags, output_dir=folder / "first"):
                pass
    return flags


@pytest.fixture
def tunes(shared_folder, tmp_path):
    """90 sounds of three kinds, such as north/1_20260502_080031.wav for one of kind 1."""

    def make(pile):
        for kind in range(3):
            (sounds := Sounds(pile.parent / f"made {kind}")).add(kind, range(30 * kind, 30 * kind + 30))
            for number, file in enumerate(sorted(sounds.root.rglob("*.wav"))):
                (folder := pile / ("north", "south")[number % 2]).mkdir(exist_ok=True)
                file.rename(folder / f"{kind}_2026050{1 + number % 3}_08{number:02}0{kind}.wav")

    return read_once(shared_folder / "tunes", SETTINGS, make) | {"output_dir": tmp_path / "out"}


@pytest.fixture
def page(tunes):
    """With a class for the kinds 0 and 1."""
    with labelling_here(**tunes) as page:
        page.add("zero", "one")
        yield page


@pytest.fixture
def tapes(shared_folder, tmp_path):
    """In a format that browsers lack: a video of 62 seconds, and one of 12."""

    def make(pile):
        for name, seconds in (("tape.avi", 31), ("short.avi", 6)):
            frames = chain(*(scene(kind, size=(64, 48), rate=6, seconds=seconds) for kind in (0, 1)))
            encode(pile / name, frames, tune(seconds=2 * seconds), codec="mpeg4", rate=6, sound_codec="mp2")

    return read_once(shared_folder / "tapes", SMALL_SETTINGS, make) | {"output_dir": tmp_path / "out"}


@pytest.fixture
def camera(shared_folder, tmp_path):
    """Two recordings of one day and one of the next, each of 40 seconds with three visits; and an empty one."""

    def make(pile):
        for take, began in enumerate(("20260501_080000", "20260501_081000", "20260502_080000")):
            visits = [crossing(start, 2, kind=kind, size=0.2) for start, kind in VISITS.items()]
            record(pile / f"cam_{began}.mp4", 3, 40, visits, size=(256, 144), take=take)
        record(pile / "quiet.mp4", 3, 3, size=(256, 144))

    return read_once(shared_folder / "camera", SMALL_SETTINGS, make) | {"output_dir": tmp_path / "out"}
