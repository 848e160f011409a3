import errno
import os
import random
import resource
import signal
from contextlib import suppress

import psutil
import pytest

from pipeline.errors import PipelineError
from pipeline.stages import extract
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.features import features
from tests.support import (
    SMALL_SETTINGS,
    assert_same_results,
    cached,
    luigi,
    read_counts,
    read_json,
    run_here,
    running,
    start,
    wait_until,
    watching,
    write_clip,
)
from tests.videos import encode, scene, tune


def from_scratch(evaluated, tmp_path):
    return evaluated.flags | {"workdir": tmp_path / "work", "output_dir": tmp_path / "out"}


def count_cached(workdir, kind):
    return len(list(workdir.glob(f"rtm-cache/{kind}/**/*.npz")))


def test_runs_killed_in_any_stage_resume_to_the_same_result_on_one_core(evaluated, tmp_path):
    flags = from_scratch(evaluated, tmp_path) | {"jobs": 1}
    for kind, count in (("summaries", 9), ("codebooks", 1), ("counts", 20), ("models", 1)):
        before = cached(flags["workdir"])
        with running("Evaluate", **flags) as run:
            wait_until(lambda kind=kind, count=count: count_cached(flags["workdir"], kind) >= count)
            os.killpg(run.pid, signal.SIGKILL)
        assert before.items() <= cached(flags["workdir"]).items()  # nothing was done twice
        assert kind != "summaries" or count_cached(flags["workdir"], kind) < 18
    luigi("Evaluate", **flags)
    assert_same_results(flags["output_dir"], evaluated.results)


def test_ctrl_c_stops_the_run_and_its_worker(evaluated, tmp_path):
    """In new interpreters, since a worker must ignore it from its start."""
    flags = from_scratch(evaluated, tmp_path)
    with start("Evaluate", jobs=1, **flags) as run:
        children = children_at_work(run, flags["workdir"])
        os.killpg(run.pid, signal.SIGINT)
        _, errors = run.communicate(timeout=30)
    assert run.returncode == 128 + signal.SIGINT, errors
    assert_stopped_early(errors, flags["workdir"], children)


def test_sigterm_stops_the_run_and_its_workers(evaluated, tmp_path):
    flags = from_scratch(evaluated, tmp_path)
    with running("Evaluate", jobs=2, **flags) as run:
        children, command = children_at_work(run, flags["workdir"]), psutil.Process(run.pid)
        command.terminate()
        wait_until(lambda: not is_alive(command), seconds=30)
    assert run.returncode == 128 + signal.SIGTERM, run.stderr
    assert_stopped_early(run.stderr, flags["workdir"], children)


def children_at_work(run, workdir):
    wait_until(lambda: count_cached(workdir, "summaries"))
    return psutil.Process(run.pid).children(recursive=True)


def assert_stopped_early(errors, workdir, children):
    assert errors.splitlines()[-1].startswith("Stopped."), errors
    assert "Traceback" not in errors
    assert count_cached(workdir, "summaries") < 18
    wait_until(lambda: not any(map(is_alive, children)), seconds=10)


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_two_runs_share_a_work_folder(evaluated, tmp_path):
    flags = from_scratch(evaluated, tmp_path) | {"jobs": 1}
    with running("Evaluate", **flags) as other:
        assert run_here(evaluate, **flags).exit_status == 0
    assert (other.returncode, "Traceback" in other.stderr) == (0, False), other.stderr
    assert_same_results(flags["output_dir"], evaluated.results)


@pytest.mark.slow
def test_damaged_cache_files_are_made_again(project, evaluated):
    root, rng = project.flags["workdir"] / "rtm-cache", random.Random(0)
    for kind in ("digests", "summaries", "descriptors", "codebooks", "counts", "models"):
        files = sorted((root / kind).rglob("*.npz"))
        for file in files[::5]:
            content = file.read_bytes()
            middle = len(content) // 2
            file.write_bytes(
                rng.choice([content[:middle], content[:middle] + b"damage" * 20 + content[middle + 120 :]])
            )
    run_here(evaluate, **project.flags)
    assert_same_results(project.results, evaluated.results)


def test_unreadable_videos_are_named_and_too_many_fail_the_run(project):
    folder = project.collection / "train/bouncing"
    (folder / "empty.mp4").touch()
    os.mkfifo(folder / "pipe.mp4")
    whole = encode(folder / "cut.mkv", scene(0, seconds=3))
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    done = luigi("Evaluate", **project.flags)
    metrics = read_json(project.results / "metrics.json")
    assert metrics["skipped"] == [
        {"path": "train/bouncing/empty.mp4", "reason": "the file is empty"},
        {"path": "train/bouncing/pipe.mp4", "reason": "not a regular file"},
    ]
    assert ([note["path"] for note in metrics["partial"]], metrics["n_train"]) == (["train/bouncing/cut.mkv"], 13)
    assert "skipped train/bouncing/empty.mp4: the file is empty" in done.stderr
    (project.collection / "train/pulsing/empty.mp4").touch()
    errors = luigi("Evaluate", status=1, **project.flags).stderr
    assert "3 of 22 videos are unreadable" in errors
    assert "\n  train/pulsing/empty.mp4: the file is empty" in errors


def test_a_missing_file_is_named_by_its_row(project):
    rows = [f"{path.relative_to(project.collection)},{path.parent.name}" for path in project.collection.rglob("*.mp4")]
    (project.collection / "labels.csv").write_text("\n".join(["path,label", "gone.mp4,pulsing", *rows]))
    assert run_here(features, **project.flags).warnings == ["skipped row 2 (gone.mp4): the file is missing"]


def test_identical_videos_on_both_sides_stop_the_evaluation(project):
    (project.collection / "test/pulsing/copy.mp4").write_bytes(
        (project.collection / "train/pulsing/0.mp4").read_bytes()
    )
    with pytest.raises(
        PipelineError, match=r"identical videos in train as train/pulsing/0\.mp4 and in test as test/pul"
    ):
        run_here(evaluate, **project.flags)


def crash(*_):
    signal.raise_signal(signal.SIGKILL)


def hang(*_):
    signal.pause()


def deny(video, *_):
    raise PermissionError(errno.EACCES, "Permission denied", video.path)


def fill_the_disk(*arguments):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        extract.extract_video(*arguments)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)  # the worker is kept for other tests


def keep_copying(video, *arguments):
    with video.path.open("ab") as file:
        file.write(bytes(100))
    extract.extract_video(video, *arguments)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (crash, "its worker crashed twice"),
        (hang, "did not finish within its time limit of 9 s"),
        (deny, "cannot be read (Permission denied)"),
        (keep_copying, "it changed while being read"),
        (fill_the_disk, "File too large; fix that or use another folder"),
    ],
)
@pytest.mark.slow
def test_a_passing_fault_is_reported_and_not_held_against_the_video(project, monkeypatch, fault, message):
    write_clip(project.collection / "test/pulsing/new.mp4", 2, seed=80)
    if fault is hang:
        project.flags["config"].write_text(
            f"videos.time_limit_seconds = 7.5\nvideos.time_limit_per_second = 1{SMALL_SETTINGS}"
        )
    with monkeypatch.context() as patch, watching(project.flags["workdir"]) as written:
        patch.setattr(extract, "extract_video", fault)
        try:
            (told,) = run_here(features, **project.flags).warnings
        except PipelineError as error:
            told = str(error)
    assert message in told
    assert not written
    project.flags["config"].write_text(SMALL_SETTINGS)
    run_here(features, **project.flags)
    assert "test/pulsing/new.mp4" in read_counts(project.results / "bow.h5")


@pytest.mark.slow
def test_two_hundred_corrupted_videos_are_each_used_or_refused(project):
    kinds = {
        "a.mp4": {},
        "b.mkv": {},
        "c.ts": {},
        "d.avi": {"codec": "mpeg4", "sound_codec": "mp3"},
        "e.flv": {"codec": "flv", "sound_codec": "mp3"},
    }
    clips = [encode(project.root / n, scene(size=(64, 48), seconds=0.4), tune(seconds=0.4), **kinds[n]) for n in kinds]
    folder, rng = project.root / "corrupted", random.Random(0)
    folder.mkdir()
    for index in range(200):
        content = bytearray(clips[index % 5].read_bytes())
        for _ in range(rng.choice([1, 5, 40])):
            at, length = rng.randrange(len(content)), rng.choice([1, 4, 60])
            content[at : at + length] = rng.choice([rng.randbytes(length), bytes(length), b"\xff" * length])
        (folder / f"{index}{clips[index % 5].suffix}").write_bytes(content[: rng.choice([None, None, at + 1])])
    small = "short_side = 32\nwords = 20"
    project.flags["config"].write_text(
        f"[sift]\n{small}\n[stip]\n{small}\n[mfcc]\nwords = 20\n[videos]\nmax_unreadable = 1"
    )
    with watching(project.flags["workdir"]) as written:
        warnings = run_here(features, **project.flags | {"collection": folder}).warnings
    skipped = [warning for warning in warnings if warning.startswith("skipped")]
    assert len(skipped) + len(read_counts(project.results / "bow.h5")) == 200
    assert [
        warning
        for warning in skipped
        if any(word in warning for word in ("unexpected", "limit of 1", "crash", "be read"))
    ] == []
    assert 8 < written["verdicts"] <= len(skipped) < 100
