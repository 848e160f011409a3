"""Follows docs/reference/modalities.md in a copy of the project."""

import re
import shutil
from pathlib import Path

from tests.support import luigi, read_counts

ROOT = Path(__file__).parents[2]


def test_the_documented_modality_needs_one_module_and_one_registration(evaluated, tmp_path):
    module, registration, config = re.findall(
        r"```\w+\n(.*?)```", (ROOT / "docs/reference/modalities.md").read_text(), re.DOTALL
    )[:3]
    shutil.copytree(ROOT / "pipeline", tmp_path / "pipeline")
    shutil.copytree(ROOT / "config", tmp_path / "config")
    (tmp_path / "pipeline/modalities/colour.py").write_text(module)
    settings = tmp_path / "pipeline/settings.py"
    settings.write_text(settings.read_text().replace("class Features(Section):\n", registration))
    (tmp_path / "colour.toml").write_text(config)

    flags = {"workdir": tmp_path / "work", "output_dir": tmp_path / "out", "config": tmp_path / "colour.toml"}
    luigi("Evaluate", env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}, jobs=1, **evaluated.flags | flags)
    counts = [video["colour"] for video in read_counts(tmp_path / "out/bow.h5").values()]
    assert {(len(words), words.any()) for words in counts} == {(32, True)}
