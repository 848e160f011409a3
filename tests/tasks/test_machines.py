"""Forbidden folders, file systems without locks, and upgraded libraries."""

import errno
import fcntl
import os
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from pipeline.errors import PipelineError
from pipeline.formats.label_file import LabelFile
from pipeline.formats.registry import open_registry
from pipeline.storage import releases
from pipeline.workflows.evaluate import evaluate
from pipeline.workflows.train import train
from tests.support import cached, run_here, unprivileged, watching


@contextmanager
def forbidden(folder):
    folder.chmod(0)
    try:
        yield
    finally:
        folder.chmod(0o700)


@pytest.mark.parametrize(
    ("task", "flags", "closed"),
    [
        ("Clean", {"workdir": "work"}, "work"),
        ("Clean", {"workdir": "work"}, "work/rtm-cache/uses"),
        ("Label", {"collection": "videos", "labels": "first/labels.csv", "workdir": "work"}, "first"),
        ("Train", {"collection": "videos/pulsing", "workdir": "work", "output_dir": "out"}, "videos"),
        ("Train", {"collection": "videos", "workdir": "work", "output_dir": "first/more"}, "first"),
        ("Predict", {"collection": "videos", "model": "registry/current.h5", "workdir": "work"}, "registry"),
        ("Rollback", {"registry": "registry", "workdir": "work"}, "registry"),
    ],
)
def test_a_forbidden_folder_is_named_and_never_taken_for_an_empty_one(sounds, monkeypatch, task, flags, closed):
    monkeypatch.chdir(sounds.root)
    before = cached(sounds.flags["workdir"])
    with forbidden(sounds.root / closed):
        done = unprivileged(task, **flags)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert f"{sounds.root / closed}: this account may not enter that folder" in done.stderr
    assert cached(sounds.flags["workdir"]) == before


def test_training_does_not_go_on_without_a_forbidden_class(sounds):
    with forbidden(sounds.collection / "pulsing"):
        done = unprivileged("Train", output_dir=sounds.root / "out", **sounds.flags)
    assert (done.returncode, "pulsing may be a class, but this account cannot read it" in done.stderr) == (1, True)


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named_at_once(sounds, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    for action, folder in (
        (lambda: run_here(train, output_dir=sounds.root / "out", **sounds.flags), "work/rtm-cache/locks"),
        (lambda: open_registry(sounds.registry).__enter__(), "registry"),
        (lambda: LabelFile(sounds.root / "first/labels.csv").add_missing([]), "first"),
    ):
        with pytest.raises(PipelineError, match=f"{sounds.root / folder} is on a file system without locks"):
            action()


@pytest.mark.slow
def test_an_upgrade_redoes_what_its_library_can_change_and_no_more(sounds, monkeypatch, request):
    (sounds.collection / "bouncing/odd.mp4").write_text("not yet a known format")
    installed, upgraded = releases.metadata.distributions, set()

    def distributions(name):
        return [SimpleNamespace(version=found.version + ".1" * (name in upgraded)) for found in installed(name=name)]

    def redone_after(library):
        upgraded.add(library)
        releases.releases.cache_clear()
        with watching(sounds.flags["workdir"]) as written:
            run_here(evaluate, output_dir=sounds.root / "out", jobs=1, **sounds.flags)
        return set(written)

    monkeypatch.setattr(releases, "metadata", SimpleNamespace(distributions=distributions))
    request.addfinalizer(releases.releases.cache_clear)
    redone_after("nothing")
    assert redone_after("flask") == set()
    assert redone_after("faiss-cpu") == {"links"}
    assert redone_after("scikit-learn") == {"codebooks", "models", "baselines"}
    assert redone_after("librosa") == {"descriptors", "codebooks", "counts", "models", "baselines"}
    assert redone_after("opencv-python-headless") > {"descriptors", "summaries", "verdicts", "links", "models"}
