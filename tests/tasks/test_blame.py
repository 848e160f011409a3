"""Only a fault in a video's own bytes is blamed on it, and no finished work is lost."""

import os
import shutil
import signal
import stat
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.comparison.downloads import usaa_variables, write_v73
from tests.sounds import SETTINGS
from tests.support import luigi, read_json, running, wait_until, watching
from tests.videos import encode, scene

ROOT = Path(__file__).parents[2]
FAILING = """
import av, pipeline.media.picture
def fail(*_):
    raise {error}
pipeline.media.picture.Picture.rgb = fail
"""


@pytest.mark.parametrize(
    "error",
    ["AttributeError('no such attribute')", "MemoryError()", "av.error.ArgumentError(22, 'cannot convert')"],
)
def test_a_fault_of_the_machine_or_a_library_is_neither_blamed_nor_remembered(sounds, error):
    for seed in range(2):
        encode(sounds.root / f"new/{seed}.mp4", scene(seed=seed, size=(64, 48), seconds=0.2))
    flags, env = {"collection": sounds.root / "new"}, sounds.starting_with(FAILING.format(error=error))
    with watching(sounds.flags["workdir"]) as written:
        errors = sounds.run("Extract", status=1, env=env, **flags).stderr
    assert "the file may well be fine" in errors
    assert "remove" not in errors
    assert not written


@pytest.mark.slow
def test_kernels_need_nothing_but_the_work_folder(sounds):
    copy = sounds.root / "installed"
    for name in "pipeline", "config":
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for package in copy.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # not even root can make a folder of that name now
    sounds.add(0, [100])
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], "/dev/null/home")
    unoptimised = {"NUMBA_OPT": "0"}  # they compile sooner
    sounds.run("Predict", model=sounds.model(1), env=home | unoptimised | {"PYTHONPATH": f"{copy}:{ROOT}"})
    assert list(sounds.flags["workdir"].rglob("nearest*.nbi"))


def test_a_shared_work_folder_is_open_to_its_group_and_needs_no_links(sounds):
    work = sounds.root / "shared"
    work.mkdir()
    work.chmod(0o770)
    exfat = "import os\nos.umask(0o077)\ndef link(*_, **__): raise PermissionError(1, 'no links')\nos.link = link"
    sounds.run("Extract", workdir=work, env=sounds.starting_with(exfat))
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode) & 0o077) for path in work.rglob("*")}
    assert modes == {(True, 0o070), (False, 0o060)}
    for lock in work.rglob("*"):
        if lock.is_file() and lock.suffix != ".npz":
            lock.write_bytes(b"damage" * 999)
    luigi("Clean", workdir=work)


SLOW_DISK = """
import pathlib, time
real = pathlib.Path.open
def slowly(path, *args, **kwargs):
    if path.suffix == ".wav":
        print(path, file=open({log!r}, "a"))
        time.sleep({seconds})
    return real(path, *args, **kwargs)
pathlib.Path.open = slowly
"""


def test_a_killed_scan_keeps_its_hashes(sounds):
    log = sounds.root / "hashed"
    log.touch()
    for path in sounds.collection.glob("*/*"):
        os.utime(path, (0, 0))
    env = sounds.starting_with(SLOW_DISK.format(log=str(log), seconds=0.1))
    with running("Scan", env=env, jobs=1, **sounds.flags) as run:
        wait_until(lambda: log.read_text().count("\n") >= 25)
        os.killpg(run.pid, signal.SIGKILL)
    log.write_text("")
    sounds.run("Scan", env=sounds.starting_with(SLOW_DISK.format(log=str(log), seconds=0)))
    assert 0 < log.read_text().count("\n") < 30


BUSY = """
import pathlib, time, pipeline.media.decoding as decoding
real = decoding.decode
def decode(*args, **kwargs):
    pathlib.Path({started!r}).touch()
    for _ in range(50):
        time.sleep(0.01)
    return real(*args, **kwargs)
decoding.decode = decode
"""


@pytest.mark.slow
def test_sleep_does_not_count_against_the_time_limit(sounds):
    sounds.add(0, [100])
    sounds.flags["config"].write_text("videos.time_limit_seconds = 4\nvideos.time_limit_per_second = 0\n" + SETTINGS)
    started = sounds.root / "started"
    env = sounds.starting_with(BUSY.format(started=str(started)))
    with watching(sounds.flags["workdir"]) as written, running("Extract", env=env, jobs=1, **sounds.flags) as run:
        wait_until(started.exists)
        os.killpg(run.pid, signal.SIGSTOP)
        time.sleep(4.5)
        os.killpg(run.pid, signal.SIGCONT)
    assert written == {"descriptors": 1, "summaries": 1, "links": 1}


def test_a_truncated_matlab_73_file_is_named(tmp_path):
    path = write_v73(tmp_path / "input.mat", usaa_variables(per_class=1))
    path.write_bytes(path.read_bytes()[:300])
    assert "truncated" in luigi("Evaluate", collection=path, workdir=tmp_path, output_dir=tmp_path, status=1).stderr


def test_a_name_in_a_warning_is_escaped_once(sounds):
    (sounds.collection / os.fsdecode(b"bouncing/caf\xe9.mp4")).touch()
    assert r"skipped bouncing/caf\xe9.mp4:" in sounds.run("Features").stderr


def write_noise_in_triplicate(path, **columns):
    with h5py.File(path, "w") as file:
        file.attrs["modalities"] = ["noise"]
        file["counts/noise"] = np.random.default_rng(0).poisson(2, (60, 200)).repeat(3, axis=0)
        file.update({"label": ["a", "a", "a", "b", "b", "b"] * 30, **columns})
    return path


def test_copies_among_ready_counts_stay_on_one_side(tmp_path):
    (tmp_path / "folds.toml").write_text("[model]\ntopics = 30\n[evaluation]\nfolds = 3")
    flags = {"workdir": tmp_path, "output_dir": tmp_path / "out"}
    luigi(
        "Evaluate", collection=write_noise_in_triplicate(tmp_path / "bow.h5"), config=tmp_path / "folds.toml", **flags
    )
    metrics = read_json(tmp_path / "out/metrics.json")
    assert (metrics["n_test"], metrics["accuracy"] < 0.7) == (60, True)

    split = write_noise_in_triplicate(tmp_path / "split.h5", split=["train"] * 121 + ["test"] * 59)
    assert (
        "row 121: it is marked train, and is a copy of a test row"
        in luigi("Evaluate", collection=split, **flags).stderr
    )
