import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from pipeline import demo
from tests.support import SMALL_SETTINGS, luigi, write_clip

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@dataclass(frozen=True)
class Project:
    """Three classes of six short clips under train/ and test/, and an `Evaluate` of them that has finished."""

    root: Path

    @property
    def collection(self):
        return self.root / "videos"

    @property
    def results(self):
        return self.root / "results"

    @property
    def model(self):
        return self.results / "model.h5"

    @property
    def flags(self):
        return {
            "collection": self.collection,
            "workdir": self.root / "work",
            "output_dir": self.results,
            "config": self.root / "settings.toml",
        }


@pytest.fixture(scope="session")
def evaluated(tmp_path_factory, worker_id):
    """Made once for all test processes. Do not change it: `project` is a copy."""
    base = tmp_path_factory.getbasetemp()
    project = Project((base if worker_id == "master" else base.parent) / "evaluated")
    with FileLock(project.root.with_suffix(".lock")):
        if not project.model.exists():
            for kind, name in enumerate(demo.CLASSES[:3]):
                for index in range(6):
                    side = "train" if index < 4 else "test"
                    write_clip(project.collection / side / name / f"{index}.mp4", kind, seed=10 * kind + index)
            project.flags["config"].write_text(SMALL_SETTINGS)
            luigi("Evaluate", jobs=2, **project.flags)
    return project


@pytest.fixture
def project(evaluated, tmp_path):
    return Project(shutil.copytree(evaluated.root, tmp_path / "project"))
