"""A collection of short sounds, which are quick to make and to decode, and ways to alter the program that reads it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from scipy.io import wavfile

from pipeline.workflows import demo
from tests.support import luigi, read_json
from tests.videos import tune

SETTINGS = """modalities = ["mfcc"]
evaluation.folds = 1
[mfcc]
words = 40
[model]
topics = 6
[retraining]
held_out_share = 0.5
"""


@dataclass(frozen=True)
class Sounds:
    root: Path

    @property
    def collection(self):
        return self.root / "videos"

    @property
    def registry(self):
        return self.root / "registry"

    @property
    def flags(self):
        return {"collection": self.collection, "workdir": self.root / "work", "config": self.root / "settings.toml"}

    def add(self, kind, seeds):
        for seed in seeds:
            path = self.collection / demo.CLASSES[kind] / f"{seed}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            # Unlike an encoder's, these bytes are the same everywhere, and so are the videos that are held out.
            wavfile.write(path, 16_000, (30_000 * tune(kind, seed, sample_rate=16_000, seconds=0.6)).astype("<i2"))

    def run(self, task, **flags):
        return luigi(task, **self.flags | {"output_dir": self.root / "out", "jobs": 1} | flags)

    def retrain(self, **flags):
        return self.run("Retrain", registry=self.registry, **flags)

    def current(self):
        """The version that current.h5 is."""
        version = read_json(self.registry / "registry.json")["promoted"][-1]
        assert (self.registry / "current.h5").read_bytes() == self.model(version).read_bytes()
        return version

    def model(self, version):
        return self.registry / f"versions/{version:04}/model.h5"

    def outcomes(self):
        return [json.loads(line)["outcome"] for line in (self.registry / "history.jsonl").read_text().splitlines()]

    def starting_with(self, code):
        """An environment in which the command, and each of its workers, first runs `code`."""
        (self.root / "site").mkdir(exist_ok=True)
        (self.root / "site/sitecustomize.py").write_text(code)
        paths = [str(self.root / "site"), os.environ.get("PYTHONPATH", "")]
        return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "PYTHONDONTWRITEBYTECODE": "1"}
