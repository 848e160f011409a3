"""Every setting, with its type, its bounds and its default."""

import difflib
import tomllib
from itertools import filterfalse
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_validator,
)
from pydantic_core import PydanticKnownError

from pipeline.encoders.base import Encoder
from pipeline.errors import PipelineError
from pipeline.modalities.activity import Activity
from pipeline.modalities.base import Device, Modality, Section
from pipeline.modalities.mfcc import Mfcc
from pipeline.modalities.pretrained.image import Pretrained
from pipeline.modalities.pretrained.speech import Speech
from pipeline.modalities.pretrained.whisper import Whisper
from pipeline.modalities.pretrained.xclip import XClip
from pipeline.modalities.sift import Sift
from pipeline.modalities.stip import Stip
from pipeline.presets import PRESETS
from pipeline.storage.lookup import is_file
from pipeline.storage.text import read_text

SUBJECT = "_subject"  # ends the name of a modality that follows subjects
_SUBJECT_TRUST = 10.0  # times that of the frame, which mostly shows which camera it is


class BlockRecipe(NamedTuple):
    modality: str
    encoder: Encoder


def _kinds() -> dict[str, type[Modality]]:
    defaults = {name: field.default for name, field in Features.model_fields.items()}
    return {name: type(default) for name, default in defaults.items() if isinstance(default, Modality)}


def _from_table(table: Any) -> Modality:
    if not isinstance(table, dict) or "kind" not in table:
        raise PydanticKnownError("extra_forbidden")
    if table["kind"] not in list(_kinds()):
        raise ValueError(f"kind must be one of {', '.join(_kinds())}")
    return _kinds()[table["kind"]].model_validate({name: table[name] for name in table if name != "kind"})


def _to_table(modality: Modality) -> dict[str, Any]:
    return {"kind": next(name for name, kind in _kinds().items() if type(modality) is kind), **modality.model_dump()}


class Features(Section):
    """What turns a video into blocks. A field here registers a kind of modality under that name."""

    sift: Sift = Sift()
    stip: Stip = Stip()
    mfcc: Mfcc = Mfcc()
    pretrained: Pretrained = Pretrained()
    xclip: XClip = XClip()
    whisper: Whisper = Whisper()
    speech: Speech = Speech()
    activity: Activity = Activity()

    modalities: tuple[str, ...] = ("sift", "stip", "mfcc")

    # Any other table is a further modality of the `kind` that it names.
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Annotated[Modality, PlainValidator(_from_table), PlainSerializer(_to_table)]]

    @model_validator(mode="after")
    def _defined(self) -> Self:
        names, known = self.modalities, [*_kinds(), *self.__pydantic_extra__]
        for name in filterfalse(str.isidentifier, known):
            raise ValueError(f"[{name}]: name a modality with letters, digits and underscores")
        if not names or len(set(names)) < len(names) or set(names) - set(known):
            raise ValueError(f"modalities = {list(names)}: list one or more of {', '.join(known)}, each once")
        return self

    @property
    def active(self) -> dict[str, Modality]:
        tables = dict(self)
        return {name: tables[name] for name in self.modalities}

    @property
    def blocks(self) -> dict[str, BlockRecipe]:
        return {
            f"{name}.{key}" if index else name: BlockRecipe(name, encoder)
            for name, modality in self.active.items()
            for index, (key, encoder) in enumerate(modality.encoders.items())
        }

    @property
    def follows_subjects(self) -> bool:
        return "activity" in self.modalities and any(modality.subject for modality in self.active.values())

    @property
    def uses_activity(self) -> bool:
        may_skip = self.activity.follow and any(each.skips_stillness_from for each in self.active.values())
        return may_skip or "activity" in self.modalities or any(each.subject for each in self.active.values())

    def with_subjects(self) -> Self:
        """For fixed cameras: the activity too, and each modality of pictures once more, for what moves in them."""
        seeing = {name + SUBJECT: m.for_subjects() for name, m in self.active.items() if m.sees and not m.subject}
        if not seeing or self.follows_subjects:
            return self
        names = tuple(dict.fromkeys([*self.modalities, *seeing, "activity"]))
        return self.model_copy(update={**seeing, "modalities": names})

    def resolved(self) -> Self:
        return self.model_copy(update={name: modality.resolved() for name, modality in self.active.items()})

    def tables(self) -> dict[str, Any]:
        """The settings of the active modalities, as JSON values."""
        return self.model_dump(mode="json", include={"modalities", "activity", *self.modalities})


def trust_in(block: str) -> float:
    """How much a block counts at first. It goes by its name alone, which is all that ready counts have."""
    name = block.partition(".")[0]
    return _kinds().get(name.removesuffix(SUBJECT), Modality).trust * (_SUBJECT_TRUST if name.endswith(SUBJECT) else 1)


def title_of(block: str) -> str:
    """A block's name for people to read, such as "sound (mfcc)"."""
    name = block.partition(".")[0]
    kind, whose = _kinds().get(name.removesuffix(SUBJECT)), "the subject's " * name.endswith(SUBJECT)
    return f"{whose}{kind.title} ({block})" if kind and kind.title not in ("", block) else block


class Videos(Section):
    find_near_copies: bool = True
    max_unreadable: float = Field(0.1, ge=0, le=1)
    time_limit_seconds: float = Field(120, gt=0)
    time_limit_per_second: float = Field(10, ge=0)
    wait_for_workers: float = Field(3600, ge=0)

    def time_limit(self, seconds_of_video: float) -> float:
        return self.time_limit_seconds + self.time_limit_per_second * seconds_of_video


def _as_pairs(table: Any) -> Any:
    if not isinstance(table, dict):
        raise ValueError('write a table, such as { archery = "shooting a bow" }')
    return tuple(table.items())


class Classes(Section):
    use_names: bool = True
    # As pairs, since settings are hashed.
    descriptions: Annotated[
        tuple[tuple[str, str], ...], BeforeValidator(_as_pairs), PlainSerializer(lambda pairs: dict(pairs))
    ] = ()


Topics = Annotated[int, Field(ge=2, le=2000)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Model(Section):
    topics: Topics | None = None
    preset: Literal["default", "paper"] = "default"
    seed: Seed = 0


class Evaluation(Section):
    test_share: float = Field(0.3, gt=0, lt=1)
    folds: int | None = Field(None, ge=1, le=100)


class PredictionSettings(Section):
    min_familiarity: float = Field(0.05, ge=0, le=1)


class Retraining(Section):
    held_out_share: float = Field(0.2, gt=0, lt=1)
    min_held_out: int = Field(8, ge=2)
    significance: float = Field(0.01, ge=0.001, lt=1)
    margin: float = Field(0.05, ge=0, le=1)
    max_loss: float = Field(0.25, ge=0, le=1)
    keep_rejected: int = Field(5, ge=0)


_RTMS, _SVMS = ("RTM", "RTM (labelled only)", "RTM (paper preset)"), ("Hellinger SVM", "chi-squared SVM")
_TABLE1 = (*_RTMS, "MedLDA", "gClassRBM", "RS+SVM", "LDA+SVM", *_SVMS)
_TABLE2 = (*_RTMS, "RS+SVM", "LDA+SVM", "Direct", *_SVMS, "SVM-UD+LR", "SLAS+LR")


def _known_methods(names: Any) -> Any:
    spellings = {name.casefold(): name for name in (*_TABLE1, *_TABLE2)}
    if not isinstance(names, list | tuple) or any(str(name).casefold() not in spellings for name in names):
        raise ValueError(f"choose from {', '.join(spellings.values())}")
    return [spellings[name.casefold()] for name in names]


class Comparison(Section):
    table1_topics: tuple[Topics, ...] = Field((20, 30, 40, 50, 60), min_length=1)
    table1_methods: Annotated[tuple[str, ...], BeforeValidator(_known_methods)] = _TABLE1
    table2_topics: tuple[Topics, ...] = Field((60, 90, 120, 150, 180), min_length=1)
    table2_methods: Annotated[tuple[str, ...], BeforeValidator(_known_methods)] = _TABLE2
    labels_per_class: tuple[Annotated[int, Field(ge=1)], ...] = Field((100, 10), min_length=1)
    draws: int = Field(5, ge=1, le=1000)

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not self.table1_methods + self.table2_methods:
            raise ValueError("list a method in table1_methods or table2_methods")
        return self


class Settings(Features):
    seed: Seed = 0
    device: Device = "auto"
    videos: Videos = Videos()
    classes: Classes = Classes()
    model: Model = Model()
    evaluation: Evaluation = Evaluation()
    prediction: PredictionSettings = PredictionSettings()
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
    file = PRESETS.get(config) or Path(config).expanduser()
    if not is_file(file):
        raise PipelineError(f"{config}: no such settings file; give a TOML file or one of {', '.join(PRESETS)}")
    try:
        tables = tomllib.loads(read_text(file, "utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise PipelineError(f"{config}: not valid TOML: {error}") from None
    parent = tables.pop("extends", None)
    if parent is None:
        return tables
    if parent not in list(PRESETS):
        raise PipelineError(f"{config}: extends = {parent!r} is not a preset; use one of {', '.join(PRESETS)}")
    return _merge(_read_tables(parent), tables)


def _merge(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {name: _merge(base.get(name), value) for name, value in changes.items()}
    return changes


def _explain(problem: Any) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        cause = problem["msg"].removeprefix("Value error, ").replace("Input", "input")
        return f"{name} = {problem['input']!r}: {cause}" if name else cause
    known = [
        full_name
        for table, value in Settings().model_dump().items()
        for full_name in [table, *(f"{table}.{key}" for key in (value if isinstance(value, dict) else ()))]
    ]
    if "." in name and (table := problem["loc"][0]) not in known:  # a modality of the user's own naming
        known = [f"{table}.{setting}" for kind in _kinds().values() for setting in kind.model_fields]
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"unknown setting {name}; did you mean {close[0]}?"
    is_table = isinstance(problem["input"], dict)
    return (
        f"unknown setting {name}; docs/reference/settings.md lists them all"
        + ", and a table of your own needs a kind" * is_table
    )
