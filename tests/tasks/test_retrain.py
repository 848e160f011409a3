import json
import random
import re
import signal
import subprocess
import sys

import pytest
from filelock import FileLock

from pipeline import VideoClassifier
from pipeline.presets import CONFIG_FOLDER
from pipeline.workflows import demo
from pipeline.workflows.retrain import retrain
from tests.support import luigi, read_json, run_here, watching
from tests.videos import encode, tune

KILLED_WHILE_PROMOTING = """
import os, signal
from pipeline.storage import files
replace = files.replace_durably
files.replace_durably = lambda source, target: (
    os.kill(os.getpid(), signal.SIGKILL) if target.name == {name!r} else replace(source, target)
)
"""


class Site:
    """A growing collection of sounds, which are quick to make and to decode, and its registry."""

    def __init__(self, root):
        self.root, self.labels, self.registry = root, {}, root / "registry"
        self.flags = {
            "collection": root / "labels.csv",
            "workdir": root / "work",
            "registry": self.registry,
            "config": root / "settings.toml",
        }
        self.flags["config"].write_text(
            'modalities = ["mfcc"]\n[mfcc]\nwords = 40\n[model]\ntopics = 6\n[retraining]\nheld_out_share = 0.4'
        )

    def add(self, kind, count):
        for seed in range(len(self.labels), len(self.labels) + count):
            self.labels[encode(self.root / f"{seed}.mp4", sound=tune(kind, seed, seconds=0.6)).name] = demo.CLASSES[
                kind
            ]
        self.list(self.labels)

    def list(self, labels):
        rows = "".join(f"{name},{label},{name}\n" for name, label in labels.items())
        self.flags["collection"].write_text(f"path,label,group\n{rows}")

    def retrain(self):
        return (run_here(retrain, jobs=1, **self.flags).exit_status, *self.state())

    def state(self):
        """The last recorded outcome, and the version that current.h5 is. That file must load."""
        current = VideoClassifier.load(self.registry / "current.h5").model
        assert current.classifier.modality_sizes[0] == 40
        version = read_json(self.registry / "registry.json")["promoted"][-1]
        assert current.content == (self.registry / f"versions/{version:04}/model.h5").read_bytes()
        return self.history()[-1]["outcome"], version

    def history(self):
        return [json.loads(line) for line in (self.registry / "history.jsonl").read_text().splitlines()]

    def record(self, version):
        return read_json(self.registry / f"versions/{version:04}/record.json")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    for kind in range(3):
        site.add(kind, 12)
    return site


@pytest.mark.slow
def test_a_week_of_retraining(site):
    assert site.retrain() == (0, "promoted", 1)
    with watching(site.flags["workdir"]) as written:
        assert site.retrain() == (0, "unchanged", 1)
    assert written.keys() <= {"codebooks"}  # the current model's own, copied

    site.add(0, 3)
    with watching(site.flags["workdir"]) as written:
        assert site.retrain() == (0, "promoted", 2)
    assert (written["descriptors"], written["counts"], site.record(2)["metrics"]["kept_codebooks"]) == (3, 6, True)

    site.add(3, 10)
    assert site.retrain() == (0, "promoted", 3)
    assert site.record(3)["metrics"]["shared_classes"] == list(demo.CLASSES[:3])
    assert VideoClassifier.load(site.registry / "current.h5").classes == list(demo.CLASSES)

    (site.root / "0.mp4").unlink()
    assert site.retrain() == (0, "promoted", 4)
    sides = [{video["path"]: video["split"] for video in site.record(version)["videos"]} for version in (1, 4)]
    assert sides[0].items() - sides[1].items() == {("0.mp4", sides[0]["0.mp4"])}

    site.list(
        dict(zip(site.labels, random.Random(0).sample(list(site.labels.values()), len(site.labels)), strict=True))
    )
    assert "does not clearly beat chance" in luigi("Retrain", status=3, **site.flags).stdout
    assert site.state() == ("rejected", 4)

    luigi("Rollback", registry=site.registry)
    assert site.state() == ("rolled back", 3)
    assert site.retrain() == (0, "unchanged", 3)

    with FileLock(site.registry / ".lock"):
        assert "another run is at work" in luigi("Retrain", status=6, **site.flags).stderr
    assert site.state() == ("busy", 3)

    site.add(1, 45)
    assert site.retrain() == (0, "promoted", 6)
    assert not site.record(6)["metrics"]["kept_codebooks"]


@pytest.mark.parametrize(("moment", "after"), [("registry.json", ("promoted", 3)), ("current.h5", ("unchanged", 2))])
def test_a_kill_during_promotion_leaves_a_whole_model_and_the_next_run_finishes(sounds, moment, after):
    first = (sounds.registry / "current.h5").read_bytes()
    sounds.add(0, [100])
    sounds.retrain(status=-signal.SIGKILL, env=sounds.starting_with(KILLED_WHILE_PROMOTING.format(name=moment)))
    assert (sounds.registry / "current.h5").read_bytes() == first
    assert run_here(retrain, jobs=1, registry=sounds.registry, **sounds.flags).exit_status == 0
    assert (sounds.outcomes()[-1], sounds.current()) == after
    assert VideoClassifier.load(sounds.registry / "current.h5").classes == list(demo.CLASSES[:3])


def test_too_few_held_out_videos_promote_only_a_first_model(tmp_path):
    site = Site(tmp_path)
    for kind in range(2):
        site.add(kind, 4)
    assert site.retrain() == (0, "promoted", 1)
    assert "untested" in site.record(1)["reason"]
    site.add(0, 2)
    assert site.retrain() == (5, "undecided", 1)
    luigi("Rollback", registry=site.registry, version=2)
    assert site.state() == ("rolled back", 2)


def test_new_feature_settings_refit_the_codebooks_and_each_model_is_judged_by_its_own(site):
    site.retrain()
    site.flags["config"].write_text(site.flags["config"].read_text().replace("[mfcc]", "[mfcc]\nhop_seconds = 0.02"))
    assert site.retrain() == (0, "promoted", 2)
    metrics = site.record(2)["metrics"]
    assert (metrics["kept_codebooks"], metrics["current_shared_accuracy"]) == (False, 1)


@pytest.mark.parametrize(
    ("example", "line"), [("crontab", r"^30 4 \* \* \* (.*)"), ("retrain.service", "^ExecStart=(.*)")]
)
def test_the_scheduling_examples_run_in_a_bare_environment(tmp_path, example, line):
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "videos").mkdir()
    text = (CONFIG_FOLDER / example).read_text().replace("/srv/video-rtm", str(tmp_path))
    script = re.search(line, text, re.MULTILINE)[1]
    subprocess.run(["sh", "-c", script], cwd=tmp_path, env={"PROJECT": str(tmp_path)}, capture_output=True)
    assert "videos holds no videos" in read_json(tmp_path / "registry/history.jsonl")["reason"]
