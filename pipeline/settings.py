"""Every setting, with its type, its bounds and its default."""

import difflib
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator

from pipeline.comparison.settings import Comparison
from pipeline.errors import PipelineError
from pipeline.modalities.base import Modality, Section
from pipeline.modalities.mfcc import Mfcc
from pipeline.modalities.pretrained import Pretrained
from pipeline.modalities.sift import Sift
from pipeline.modalities.stip import Stip
from pipeline.shipped import shipped_path
from pipeline.storage.text import read_text


class Features(Section):
    """What turns a video into counts. A field here registers a modality under that name."""

    sift: Sift = Sift()
    stip: Stip = Stip()
    mfcc: Mfcc = Mfcc()
    pretrained: Pretrained = Pretrained()

    modalities: tuple[str, ...] = ("sift", "stip", "mfcc")

    @field_validator("modalities")
    @classmethod
    def _registered(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        known = [name for name, field in cls.model_fields.items() if isinstance(field.default, Modality)]
        if not names or len(set(names)) < len(names) or set(names) - set(known):
            raise ValueError(f"list one or more of {', '.join(known)}, each once")
        return names

    @property
    def active(self) -> dict[str, Modality]:
        return {name: getattr(self, name) for name in self.modalities}


class Videos(Section):
    max_unreadable: float = Field(0.1, ge=0, le=1)
    time_limit_seconds: float = Field(120, gt=0)
    time_limit_per_second: float = Field(10, ge=0)


class Model(Section):
    topics: int | None = Field(None, ge=1, le=2000)
    preset: Literal["default", "paper"] = "default"
    seed: int = Field(0, ge=0, lt=2**32)


class Evaluation(Section):
    test_share: float = Field(0.3, gt=0, lt=1)
    folds: int = Field(1, ge=1, le=100)


class Retraining(Section):
    held_out_share: float = Field(0.2, gt=0, lt=1)
    min_held_out: int = Field(8, ge=2)
    significance: float = Field(0.01, ge=0.001, lt=1)
    margin: float = Field(0.05, ge=0, le=1)


class Settings(Features):
    seed: int = Field(0, ge=0, lt=2**32)
    videos: Videos = Videos()
    model: Model = Model()
    evaluation: Evaluation = Evaluation()
    retraining: Retraining = Retraining()
    comparison: Comparison = Comparison()


def load_settings(config: str | None) -> Settings:
    """The settings of a preset's name or a TOML file, or the defaults."""
    if config is None:
        return Settings()
    try:
        return Settings.model_validate(_read_tables(config))
    except ValidationError as error:
        raise PipelineError(f"{config}: {'; '.join(map(_explain, error.errors()))}") from None


def _read_tables(config: str) -> dict[str, Any]:
    presets = {file.stem: file for file in sorted(shipped_path("config").glob("*.toml"))}
    file = presets.get(config) or Path(config).expanduser()
    if not file.is_file():
        raise PipelineError(f"{config}: no such settings file; give a TOML file or one of {', '.join(presets)}")
    try:
        tables = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise PipelineError(f"{config}: not valid TOML: {error}") from None
    parent = tables.pop("extends", None)
    if parent is None:
        return tables
    if parent not in list(presets):
        raise PipelineError(f"{config}: extends = {parent!r} is not a preset; use one of {', '.join(presets)}")
    return _merge(_read_tables(parent), tables)


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {name: _merge(base.get(name), value) for name, value in changes.items()}
    return changes


def _explain(problem: Any) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{name} = {problem['input']!r}: {problem['msg'].removeprefix('Value error, ').lower()}"
    known = [
        full_name
        for table, value in Settings().model_dump().items()
        for full_name in [table, *(f"{table}.{key}" for key in (value if isinstance(value, dict) else ()))]
    ]
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"unknown setting {name}; " + (f"did you mean {close[0]}?" if close else "docs/settings.md lists them all")
