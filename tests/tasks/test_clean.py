import shutil

import pytest

from pipeline.storage.cache import Cache
from pipeline.workflows.evaluate import evaluate
from tests.commands import video_rtm
from tests.support import SMALL_SETTINGS, cached, luigi, run_here, watching


@pytest.fixture
def workdir(project):
    """A cache that only this copy of the collection uses."""
    shutil.rmtree(project.flags["workdir"] / "rtm-cache/uses")
    run_here(evaluate, **project.flags)
    return project.flags["workdir"]


def test_clean_removes_only_what_is_outdated(project, workdir):
    project.flags["config"].write_text(SMALL_SETTINGS + "seed = 1")
    run_here(evaluate, **project.flags)
    (project.collection / "test/pulsing/5.mp4").unlink()
    before = cached(workdir)
    assert "Would remove" in video_rtm("clean", "--workdir", workdir, "--dry-run").stdout
    assert cached(workdir) == before
    video_rtm("clean", "--workdir", workdir)
    removed = sorted(path.parts[0] for path in before.keys() - cached(workdir).keys())
    assert removed == ["counts"] * 5 + ["descriptors"] * 3 + ["models", "summaries"]
    with watching(workdir) as written:
        run_here(evaluate, **project.flags)
    assert written == {"baselines": 1, "links": 1}  # for one test video fewer


def test_a_vanished_collection_takes_its_cache_but_no_other_file(project, workdir):
    strangers = [workdir / "notes.txt", workdir / "rtm-cache/models/mine.npz", project.root / f"far/{'0' * 32}.npz"]
    for file in strangers:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    (workdir / "rtm-cache/link").symlink_to(project.root / "far")
    shutil.rmtree(project.collection)
    video_rtm("clean", "--workdir", workdir)
    assert [path.name for path in cached(workdir)] == ["mine.npz"]
    assert all(file.exists() for file in strangers)


def test_clean_keeps_out_of_a_cache_that_a_run_is_using(tmp_path):
    with Cache(tmp_path).in_use():
        assert "a run is at work" in luigi("Clean", workdir=tmp_path, workers=2, status=6).stderr
