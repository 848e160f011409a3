"""What earlier formats of `model.h5` leave unsaid. `rtm.migrations` does the same for the classifier in it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtm import RelevanceTopicModel

_UNKNOWN_CLIP_SECONDS = 120.0  # formats 1 and 2 do not tell, and a model of ready counts cannot
_PLAIN_WORDS: dict[str, Any] = {"candidates": 0, "gaussians": 0, "neighbours": 4}
# The values that models of format 1 were trained with, of the settings that they do not name.
_FORMAT_1_SETTINGS: dict[str, dict[str, Any]] = {
    "sift": _PLAIN_WORDS | {"crop_bars": False},
    "stip": _PLAIN_WORDS
    | {"scales_per_octave": 2, "smoothing_frames": 0.0}
    | dict.fromkeys(("crop_bars", "blend_repeats", "even_contrast", "stabilise", "mirror"), False),
    "mfcc": _PLAIN_WORDS | {"coefficients": 13, "steady_decibels": 0.0, "even_level": False},
    "pretrained": {"split_signs": True},
}


def stored_clip_seconds(file: Any) -> float:
    return float(file["clip_seconds"][()]) if "clip_seconds" in file else _UNKNOWN_CLIP_SECONDS


def migrate_features(tables: dict[str, Any]) -> dict[str, Any]:
    tables = tables | {name: _FORMAT_1_SETTINGS[name] | tables[name] for name in _FORMAT_1_SETTINGS.keys() & tables}
    tables = {"activity": {"follow": False}} | tables  # they described every frame of a long recording
    tables["activity"] = {"gait": False} | tables["activity"]
    for table in tables.values():
        if "runtime" in table:  # formats 1 and 2 name what ran their image network
            del table["runtime"]
    return tables


def migrate_classifier(classifier: RelevanceTopicModel, version: int, tables: dict[str, Any]) -> None:
    from rtm.migrations import make_dense

    if version == 1 and "pretrained" in tables:
        make_dense(classifier, tables["modalities"].index("pretrained"))
